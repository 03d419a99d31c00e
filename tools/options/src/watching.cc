#include "wick/internal/options/watching.h"

#include "absl/strings/str_format.h"

namespace wick::tool {

FaultCounts CountFaults(const emu::FaultSet& faults) {
  FaultCounts counts;
  for (size_t i = 0; i < faults.size(); ++i) counts[faults.text(i)] += faults.times_fired(i);
  return counts;
}

std::string DescribeFaults(uint64_t seed, const FaultCounts& counts) {
  std::string text = absl::StrFormat("seed %d", seed);
  for (const auto& [fault, count] : counts)
    absl::StrAppendFormat(&text, "; %s fired %d time%s", fault, count, count == 1 ? "" : "s");
  return text;
}

absl::Status JudgeViolations(Checking check, uint64_t count) {
  if (check != Checking::kFatal || count == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrFormat("--check=fatal: a rule was broken %d time%s", count, count == 1 ? "" : "s"));
}

}  // namespace wick::tool
