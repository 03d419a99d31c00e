// The switches of one subnet, and the cables between them.
#pragma once

#include <vector>

#include "wick/internal/network/subnet.h"

namespace wick::emu::internal {

inline constexpr u32 kUnreached = UINT32_MAX;

struct SwitchGraph {
  struct Link {
    u32 peer;  // An index of `switches`.
    u8 port;
    u8 back;  // The index of the same cable among the peer's links.
    bool is_up;
  };
  struct Switch {
    u32 first_port;
    std::vector<Link> links{};  // In the order of their ports.
    std::vector<u32> ends{};    // The ports of adapters and routers that are cabled to it.
    u32 hosts = 0;              // How many of those are hosts'.
  };

  // Gives one for each subnet that routers part.
  static std::vector<SwitchGraph> AllOf(const Subnet& subnet);

  u32 size() const { return switches.size(); }
  const std::vector<Link>& LinksOf(u32 at) const { return switches[at].links; }

  std::vector<Switch> switches;
  bool has_cuts = false, has_parallel_links = false;
};

}  // namespace wick::emu::internal
