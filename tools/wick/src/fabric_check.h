// wick fabric check.
#pragma once

#include "wick/internal/options/options.h"

namespace wick::tool {

// Checks the fabric of that name, or else the topology of `options`, as the built-in manager routes
// it or as OpenSM did when it wrote the folder `tables`. It fails if it finds a fault.
absl::Status RunFabricCheck(const std::optional<std::string>& name, const EmulatorOptions& options,
                            const std::optional<std::string>& tables, bool json, Json& result);

}  // namespace wick::tool
