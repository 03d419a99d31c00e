// How a topology's switches behave under load. Only those that take time have queues.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "wick/emu/profile.h"
#include "wick/emu/time.h"
#include "wick/emu/topology.h"

namespace wick::emu {

struct SwitchOptions {
  bool operator==(const SwitchOptions&) const = default;

  // Sends each request of a QP that takes any order by the shortest way with the shortest queue,
  // and steers all packets round a dead link.
  bool adaptive_routing = false;
  // On Ethernet, switches mark by ECN. On InfiniBand, the built-in manager sets up FECN and the
  // adapters' tables.
  bool congestion_control = false;
  // On InfiniBand, how long the built-in manager takes to route anew after a link has changed.
  Time sweep_delay{};
  uint8_t lmc = 0;  // That manager gives each port 2^lmc LIDs.

  // The rest is for Ethernet. One priority of one port may take an eighth of what is free of its
  // switch's buffer. Beyond that PFC pauses it, or without PFC its frames are dropped.
  bool pfc = true;
  uint64_t buffer_bytes = 32 << 20;
  // The chance of a mark rises from none to `ecn_probability` between these two lengths of a queue,
  // which count for each 25 Gb/s of its port. Beyond them, all is marked.
  uint32_t ecn_min_bytes = 2'000, ecn_max_bytes = 50'000;
  double ecn_probability = 0.01;
};

absl::Status CheckSwitches(const Topology& topology, LinkType link, const SwitchOptions& options);
// Gives a model the capabilities by which its QPs can take packets in any order.
void OfferAnyOrder(Profile& model);

}  // namespace wick::emu
