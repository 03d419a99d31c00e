// Picks the port and lane by which a unicast packet leaves a switch: by the table, by a hash of its
// flow, or by the length of the queues.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "timed/links.h"
#include "timed/shortest_ways.h"

namespace wick::emu::internal {

class SwitchSteering {
 public:
  SwitchSteering(const Subnet& subnet, const Switches::Setup& setup, const Links& links,
                 ShortestWays& ways)
      : subnet_(subnet),
        is_ethernet_(setup.link == LinkType::kRoce),
        is_adaptive_(setup.options.adaptive_routing),
        links_(links),
        ways_(ways),
        seed_(setup.seed) {}

  // A packet for the switch itself gets its port 0. One that is dropped gets kNoPort, and is
  // counted.
  Channel Choose(u32 in, Flight& flight);

 private:
  bool LeadsToDeadLink(u32 in, u16 lid) const;
  u32 Emptiest(std::span<const u32> ports, u32& turn) const;
  u8 LaneFor(u32 in, u32 out, const Flight& flight) const;

  const Subnet& subnet_;
  const bool is_ethernet_, is_adaptive_;
  const Links& links_;
  ShortestWays& ways_;
  const u64 seed_;
  // By switch and LID: which of its ways is next, if their queues are about as long.
  absl::flat_hash_map<std::pair<u32, u16>, u32> turns_;
};

}  // namespace wick::emu::internal
