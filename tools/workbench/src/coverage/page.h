#pragma once

#include "coverage/tally.h"

namespace wick::tool {

// One page of HTML, which needs no other file and runs no script.
std::string CoveragePage(const Tally& tally);

}  // namespace wick::tool
