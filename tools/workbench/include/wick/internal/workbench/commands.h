// The workbench's commands. Each prints for people unless `json` is set, and fills in `result`.
#pragma once

#include "wick/internal/options/options.h"
#include "wick/internal/workbench/comparison.h"

namespace wick::tool {

absl::Status RunInfo(const CommonOptions& common, const InfoOptions& options, Json& result);
absl::Status RunSelftest(const CommonOptions& common, const SelftestOptions& options, Json& result);
// With `json` it prints the start of the object itself, and says so in `json_is_open`.
absl::Status RunDecode(const DecodeOptions& options, bool json, bool& json_is_open);
absl::Status RunCoverage(const CoverageOptions& options, bool json, Json& result);
absl::Status RunDiff(const CompareOptions& options, bool json, Json& result);
absl::Status RunReplay(const CommonOptions& common, const CompareOptions& options, Json& result);
// The self-test, and then all that it did again on the model.
absl::Status RunLockstep(const CommonOptions& common, const SelftestOptions& selftest,
                         const CompareOptions& options, Json& result);
// The self-test, leaving a folder for a bug report.
absl::Status RunReport(const CommonOptions& common, const SelftestOptions& selftest, Json& result);
// Finds the mistakes of usage in cmd or reg, before any device is opened.
absl::Status CheckPoke(const PokeOptions& options, bool is_register);
absl::Status RunCmd(const CommonOptions& common, const PokeOptions& options, Json& result);
absl::Status RunReg(const CommonOptions& common, const PokeOptions& options, Json& result);

}  // namespace wick::tool
