// Runs a trace's commands and work on a device, and compares the replies and completions.
#pragma once

#include <functional>

#include "wick/internal/workbench/comparison.h"
#include "wick/pci_function.h"

namespace wick::tool {

struct ReplayOptions {
  // Gives the function that is to play a node, freshly reset.
  std::function<absl::StatusOr<std::unique_ptr<PciFunction>>(uint16_t node)> open;
  // Keeps to the recorded times, which is free on a virtual clock.
  bool keeps_time = true;
  // Called for each difference. If it gives false, the replay ends.
  std::function<bool(const Difference&)> on_difference;
};

struct ReplayCounts {
  uint64_t commands = 0, requests = 0, completions = 0;
};

// Fails if it cannot go on, or at the end of what is whole in a damaged trace.
absl::Status Replay(const std::string& path, const ReplayOptions& options, ReplayCounts& counts);

}  // namespace wick::tool
