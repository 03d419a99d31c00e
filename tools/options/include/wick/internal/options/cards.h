// The cards that a command gives its node, and which of their functions it uses.
#pragma once

#include <optional>
#include <vector>

#include "wick/bond.h"

namespace wick::tool {

// The ports of each card are in the profile.
struct CardOptions {
  bool is_plain() const { return count == 1 && !has_ports && virtual_functions == 0; }

  uint32_t count = 1;
  bool has_ports = false;  // They were asked for, and not left to the profile or the topology.
  std::optional<BondMode> bond;
  uint32_t virtual_functions = 0;  // Of each port.
  // The one of the first port's that is used in place of all other functions.
  std::optional<uint32_t> virtual_function;
  std::vector<int> numa_nodes;  // By card. Empty to spread them over the host's.
};

}  // namespace wick::tool
