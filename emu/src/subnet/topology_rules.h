// What the topologies that are read and those that are generated have in common.
#pragma once

#include <optional>

#include "wick/emu/topology.h"

namespace wick::emu::internal {

inline constexpr uint32_t kMaxNodePorts = 254;

// Takes the likes of "4xHDR", in any case.
std::optional<LinkRate> ParseRate(std::string_view word);
std::string RateName(LinkRate rate);
absl::Status CheckLidCount(uint64_t lids);
// Gives GUIDs to the nodes and ports that have none.
void AssignGuids(Topology& topology);

}  // namespace wick::emu::internal
