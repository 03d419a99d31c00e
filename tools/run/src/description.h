// What a run's adapters are, as the launcher finds out before the command starts.
#pragma once

#include "wick/internal/contract/contract.h"
#include "wick/internal/run/run.h"
#include "wick/internal/shared_fabric/launcher.h"
#include "wick/mad.h"

namespace wick::tool {

// What sysfs says of an adapter beyond the settings.
struct AdapterFacts {
  uint16_t device_id;
  std::string node_description;
  PortInfo port;
  internal::mad::LinkRate rate;
};

struct RunDescription {
  shim::Settings settings;
  emu::Profile profile;
  std::vector<AdapterFacts> adapters;
};

// A real adapter is opened for a moment, to learn what it is.
absl::StatusOr<RunDescription> DescribeRun(const SharedFabric& fabric, const CommonOptions& common,
                                           const RunOptions& options,
                                           const fs::path& kernel_library);

}  // namespace wick::tool
