// The folder that wick selftest --report leaves.
#pragma once

#include "wick/internal/options/options.h"

namespace wick::tool {

// The self-test writes this file itself, as soon as it has the device.
inline constexpr char kReportedProfile[] = "adapter.profile";

// As lines of "name: value". It holds nothing that names the machine or its users.
std::string DescribeHost(const CommonOptions& common);

}  // namespace wick::tool
