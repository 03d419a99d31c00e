// How a run's options get into its trace, and out again for a replay.
#pragma once

#include "wick/internal/options/options.h"
#include "wick/trace.h"

namespace wick::tool {

// Null if none was asked for. The link is the one in use, which a shared fabric may have decided.
absl::StatusOr<std::shared_ptr<trace::Writer>> StartTrace(const CommonOptions& options,
                                                          emu::LinkType link);
// A model that the user has given stays.
absl::Status AdoptSettings(trace::Settings settings, EmulatorOptions& options);

}  // namespace wick::tool
