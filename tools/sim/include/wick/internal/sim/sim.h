// wick sim: a pattern of traffic through real drivers and adapters, on the virtual clock.
#pragma once

#include "wick/internal/options/options.h"

namespace wick::tool {

struct SimOptions {
  // A cable that dies while the traffic runs.
  struct Cut {
    emu::Switches::Place place;
    emu::Time at;
  };

  std::string topology_name, pattern;
  std::optional<uint64_t> bytes;
  std::optional<uint32_t> senders;  // Of an incast.
  bool has_bystander = false;
  emu::SwitchOptions switches{.sweep_delay = std::chrono::milliseconds(10)};
  std::vector<Cut> cuts;
  std::optional<std::string> tables, report;
  uint32_t memory_gib = 8;
};

std::vector<std::string> PatternNames();
// Takes the likes of "leaf1:5@20us".
absl::StatusOr<SimOptions::Cut> ParseCut(const std::string& text);
// Finds the mistakes of usage, and a run that is beyond the limits, before anything is built.
absl::Status CheckSim(const EmulatorOptions& emulator, const SimOptions& options);
// Prints for people unless `json` is set, and fills in `result` either way.
absl::Status RunSim(const CommonOptions& common, const SimOptions& options, Json& result);

}  // namespace wick::tool
