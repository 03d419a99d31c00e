// Asks the subnet administrators of a fabric for the service level of every path.
#pragma once

#include "wick/internal/network/paths.h"
#include "wick/internal/shared_fabric/launcher.h"

namespace wick::tool {

// It joins the fabric on a host of each subnet for that. The error says why it got no answer.
absl::StatusOr<emu::internal::PathLevels> AskForLevels(const emu::internal::SharedFabric& fabric,
                                                       const emu::internal::Subnet& subnet);

}  // namespace wick::tool
