// Decides the fate of each packet, and holds those that are delayed.
#pragma once

#include <map>

#include "wick/emu/faults.h"
#include "wick/internal/adapter/random.h"

namespace wick::emu::internal {

class FaultInjector {
 public:
  struct Held {
    std::vector<uint8_t> frame;
    // The packet's route as it was sent, since corruption may have hit the frame's own.
    Packet as_sent;
    uint32_t source;
    bool until_next;
  };

  explicit FaultInjector(uint64_t seed) : random_(seed) {}

  size_t Add(PacketFault fault);
  // Handles stay valid.
  void Clear();
  uint64_t times_fired(size_t fault) const { return rules_.at(fault).fired; }

  // The first fault that fires on this packet, or null.
  const PacketFault* Choose(uint32_t source, const Packet& packet);
  // Flips a bit that the ICRC covers.
  void Corrupt(const Packet& packet, MutableBytes frame);

  void Hold(Time until, Held held) { held_.emplace(until, std::move(held)); }
  // Makes due the packets that were held until this sender's next one.
  void ReleaseOvertaken(uint32_t source, Time now);
  std::optional<Held> TakeDue(Time now);
  Time NextDeadline() const { return held_.empty() ? kNever : held_.begin()->first; }

 private:
  struct Rule {
    PacketFault fault;
    uint64_t fired = 0;
  };

  Random random_;
  std::vector<Rule> rules_;
  std::multimap<Time, Held> held_;
};

}  // namespace wick::emu::internal
