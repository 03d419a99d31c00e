#include "wick/internal/workbench/commands.h"

namespace wick::tool {

absl::Status RunCoverage(const CoverageOptions&, bool, Json&) {
  return absl::UnimplementedError("wick coverage is not built yet");
}

}  // namespace wick::tool
