// How two self-tests swap their addresses.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "wick/fw/layout.h"

namespace wick::tool {

// `place` is [HOST:]PORT, or else the path of a file that both sides can reach. Both sides'
// messages have the same size.
absl::Status Swap(const std::string& place, bool listens, Bytes mine, MutableBytes theirs);

}  // namespace wick::tool
