// The fabric as SVG, with each cable in the colour of its load.
#pragma once

#include "run/outcome.h"

namespace wick::tool {

std::string DrawFabric(const Outcome& outcome);

}  // namespace wick::tool
