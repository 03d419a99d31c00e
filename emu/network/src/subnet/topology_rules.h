// What the topologies that are read and those that are generated have in common.
#pragma once

#include <optional>

#include "wick/emu/topology.h"
#include "wick/internal/net/link_rate.h"

namespace wick::emu::internal {

using wick::internal::mad::ParseRate;
using wick::internal::mad::RateName;

inline constexpr uint32_t kMaxNodePorts = 254, kMostPorts = 1 << 20;
inline constexpr char kGenerators[] =
    "star:N, fat-tree:N, leaf-spine:LEAVES,SPINES,HOSTS, torus:XxYxZ, hypercube:D, dragonfly:A,P,H";

// Gives nothing unless the text starts with a generator's name and a colon.
std::optional<absl::StatusOr<Topology>> Generate(const std::string& source);
// A dump shows a switch's aggregation node as an adapter.
bool IsAggregationNode(std::string_view description);

absl::Status CheckLidCount(uint64_t lids);
// Gives GUIDs to the nodes and ports that have none.
void AssignGuids(Topology& topology);

}  // namespace wick::emu::internal
