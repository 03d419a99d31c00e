// The folder that stands in for sysfs and /dev, as far as the run's adapters go.
#pragma once

#include "description.h"

namespace wick::tool {

// Makes the tree in the fabric's folder, unless an earlier run has made one with the same settings.
absl::StatusOr<fs::path> MakeTree(const fs::path& fabric, const RunDescription& run);

}  // namespace wick::tool
