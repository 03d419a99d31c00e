// What the topologies that are read and those that are generated have in common.
#pragma once

#include <optional>

#include "wick/emu/topology.h"
#include "wick/internal/net/link_rate.h"

namespace wick::emu::internal {

using wick::internal::mad::ParseRate;
using wick::internal::mad::RateName;

inline constexpr uint32_t kMaxNodePorts = 254;

absl::Status CheckLidCount(uint64_t lids);
// Gives GUIDs to the nodes and ports that have none.
void AssignGuids(Topology& topology);

}  // namespace wick::emu::internal
