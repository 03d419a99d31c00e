// Decides which packets leave a switch with a mark of congestion.
#pragma once

#include "timed/flight.h"
#include "wick/emu/switch_options.h"
#include "wick/internal/adapter/random.h"

namespace wick::emu::internal {

// An InfiniBand port has this much buffer for each lane.
inline constexpr u32 kLaneBufferBytes = 64 << 10;

class Marker {
 public:
  Marker(const Subnet& subnet, const SwitchOptions& options, u64 seed)
      : subnet_(subnet), options_(options), random_(seed) {}

  // `queued` is what waits behind the packet. A victim's queue is held back by the next switch.
  void Consider(u32 port, u64 queued, bool is_victim, Packet& packet);

 private:
  double ChanceOfEcn(const SubnetPort& port, u64 queued) const;

  const Subnet& subnet_;
  const SwitchOptions& options_;
  Random random_;
};

// What the built-in manager writes to switch InfiniBand's congestion control on.
void EnableCongestionControl(const Subnet& subnet);

}  // namespace wick::emu::internal
