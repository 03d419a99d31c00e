#pragma once

#include <filesystem>

#include "wick/internal/network/paths.h"

namespace wick::emu::internal {

// The service levels that go with the tables of that folder, which the subnet has been given.
// `ends` are the end ports that those cover.
absl::StatusOr<PathLevels> FindDumpedLevels(const Subnet& subnet, const std::vector<u32>& ends,
                                            const std::filesystem::path& folder,
                                            bool has_lane_maps);

}  // namespace wick::emu::internal
