#pragma once

#include "wick/internal/objects/state.h"

namespace wick::internal {

// Decides whether the device copies requests through BlueFlame, and says why in its info.
// A mapping can be uncached although it was asked to be write-combining, so this tests it.
absl::Status ChooseDoorbells(const std::shared_ptr<DeviceState>& device);

}  // namespace wick::internal
