// The folder that stands in for sysfs and /dev, as far as RDMA devices go.
#pragma once

#include "contract.h"
#include "fabric/shared_fabric.h"

namespace wick::tool {

// Makes it in the fabric's folder, unless an earlier run has made the same. A real adapter is
// opened for a moment, to learn what it is.
absl::StatusOr<fs::path> MakeTree(const SharedFabric& fabric, const CommonOptions& common,
                                  const std::vector<uint32_t>& nodes,
                                  const fs::path& kernel_library);

}  // namespace wick::tool
