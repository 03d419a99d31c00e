// The subnet of hosts that have several ports, where no topology is given.
#pragma once

#include "wick/emu/topology.h"

namespace wick::emu::internal {

// Port N of every host leads to the switch "railN", and the switch "spine1" joins those.
Topology Rails(uint32_t ports_of_host);

}  // namespace wick::emu::internal
