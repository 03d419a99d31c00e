// The commands that look at a shared fabric, or play into one. Each prints for people unless `json`
// is set, and fills in `result` either way.
#pragma once

#include "wick/internal/options/options.h"

namespace wick::tool {

// Of one fabric, or else of all this user's.
absl::Status RunFabricStatus(const std::optional<std::string>& name, bool json, Json& result);
// Every port's state and counters, in Prometheus's text format.
absl::Status RunFabricMetrics(const std::optional<std::string>& name, bool json, Json& result);
// Prints it as a topology file, or for Graphviz.
absl::Status RunFabricTopology(const std::string& name, bool for_graphviz, bool json, Json& result);
absl::Status RunPlay(const std::string& fabric_name, const PlayOptions& options, bool json,
                     Json& result);

}  // namespace wick::tool
