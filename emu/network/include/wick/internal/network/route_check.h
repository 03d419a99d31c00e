// Finds unreachable pairs and credit loops in a subnet's tables, whoever wrote them.
#pragma once

#include "wick/internal/network/paths.h"

namespace wick::emu::internal {

// A lane of a link, by the port that sends on it.
struct LinkLane {
  u32 port;
  u8 lane;
};

struct RouteCheck {
  static constexpr size_t kMostExamples = 16;
  struct Pair {
    u32 from, to;
    u16 lid;
    std::string cause;
  };

  // Of the ports of adapters and routers. A port counts once for each of its LIDs as a target.
  u64 pairs = 0, unreachable = 0;
  std::vector<Pair> examples;
  // Pairs of which one is a switch itself. Some of OpenSM's engines leave such out by design.
  u64 unreachable_switches = 0;
  // Each channel waits for the next, and the last for the first. Empty if there is no loop.
  std::vector<LinkLane> loop;
};

// A loop is one of unicast paths between adapters and routers, within one subnet. With no `levels`,
// any path may have any service level for a loop, and must arrive on level 0.
RouteCheck CheckRoutes(const Subnet& subnet, const PathLevels* levels);

}  // namespace wick::emu::internal
