// Keeps a run's sysfs in step with the cards that are in their slots.
#pragma once

#include "wick/internal/contract/contract.h"
#include "wick/internal/os/files.h"

namespace wick::tool {

absl::Status ShowPresentCards(const fs::path& tree, const shim::Settings& settings);

}  // namespace wick::tool
