// The workbench's commands. Each prints for people unless `json` is set, and fills in `result`.
#pragma once

#include "options.h"
#include "workbench/comparison.h"

namespace wick::tool {

// With `json` it prints the start of the object itself, and says so in `json_is_open`.
absl::Status RunDecode(const DecodeOptions& options, bool json, bool& json_is_open);
absl::Status RunDiff(const CompareOptions& options, bool json, Json& result);
absl::Status RunReplay(const CommonOptions& common, const CompareOptions& options, Json& result);
// The self-test, and then all that it did again on the model.
absl::Status RunLockstep(const CommonOptions& common, const SelftestOptions& selftest,
                         const CompareOptions& options, Json& result);
absl::Status RunCmd(const CommonOptions& common, const PokeOptions& options, Json& result);
absl::Status RunReg(const CommonOptions& common, const PokeOptions& options, Json& result);

}  // namespace wick::tool
