// Repeats a traced self-test on the model.
#pragma once

#include "wick/internal/options/options.h"
#include "wick/internal/workbench/comparison.h"

namespace wick::tool {

// Why no run on devx: can be repeated.
absl::Status RefuseDevx();

// Replays a run's trace on the model, and gives the first difference of each kind. `traced` are the
// options of that run.
absl::StatusOr<std::vector<Difference>> FindDifferences(const CommonOptions& traced,
                                                        const emu::Profile& model,
                                                        emu::LinkType link);

}  // namespace wick::tool
