// Repeats a traced self-test on the model.
#pragma once

#include "wick/internal/options/options.h"
#include "wick/internal/workbench/comparison.h"

namespace wick::tool {

// Why no run on devx: can be repeated.
absl::Status RefuseDevx();

// The first of each kind. `traced` are the options of the run, with its trace.
absl::StatusOr<std::vector<Difference>> FindDifferences(const CommonOptions& traced,
                                                        const emu::Profile& model,
                                                        emu::LinkType link);

}  // namespace wick::tool
