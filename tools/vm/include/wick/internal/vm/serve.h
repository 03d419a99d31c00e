// Offers an emulated adapter to any VMM or driver that speaks vfio-user.
#pragma once

#include "wick/internal/vm/hosted_adapter.h"

namespace wick::tool {

// Serves until a signal asks it to stop.
absl::Status RunServe(const HostedAdapter& options, const std::string& socket_path);

}  // namespace wick::tool
