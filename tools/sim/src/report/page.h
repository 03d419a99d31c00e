// The page of --report. It needs no other file, and has no script.
#pragma once

#include "run/outcome.h"

namespace wick::tool {

// `failure` is empty for a run that ended well.
std::string ReportPage(const Outcome& outcome, const std::string& failure);

}  // namespace wick::tool
