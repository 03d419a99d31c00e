// The ports by which a switch can come a step closer to another, over the links that work now.
#pragma once

#include <vector>

#include "wick/internal/network/subnet.h"

namespace wick::emu::internal {

class ShortestWays {
 public:
  static constexpr u16 kUnreached = UINT16_MAX;

  explicit ShortestWays(const Subnet& subnet) : subnet_(subnet) {}

  // Switches go by their indexes among the nodes. Each result is good until the next call.
  std::span<const u32> Between(u32 from, u32 to);
  // The hops to a switch, by node.
  const std::vector<u16>& DistancesTo(u32 to);
  // The switch that has the LID, or that the port with it is cabled to.
  std::optional<u32> LastSwitchOf(u16 lid);

 private:
  struct Step {
    u32 port, node;
  };

  void FollowSubnet();

  const Subnet& subnet_;
  u32 generation_ = 0;
  std::vector<std::vector<Step>> steps_;           // By node.
  std::vector<std::vector<u16>> distances_;        // By target. Each is empty until it is needed.
  std::vector<std::optional<u32>> last_switches_;  // By LID.
  std::vector<u32> ways_;
};

}  // namespace wick::emu::internal
