// What a run is to be, checked against the limits.
#pragma once

#include "run/workload.h"

namespace wick::tool {

struct SimPlan {
  static absl::StatusOr<SimPlan> Make(const EmulatorOptions& emulator, const SimOptions& options);

  const Pattern* pattern;
  PatternOrder order;
  PatternSize size;
};

}  // namespace wick::tool
