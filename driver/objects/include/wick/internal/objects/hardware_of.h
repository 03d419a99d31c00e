// For those who make objects of their own on a device that the driver has opened.
#pragma once

#include "wick/driver/device.h"
#include "wick/internal/hw/contexts.h"

namespace wick::internal {

Hardware& HardwareOf(const Device& device);
// Makes the stand-ins, or shares those that exist. The caller must hold the device's lock.
absl::StatusOr<std::shared_ptr<const XrcStandIns>> HoldXrcStandIns(const Device& device);

}  // namespace wick::internal
