// Opens the PCI functions that are neither the emulator's nor a kernel's.
#pragma once

#include "wick/devices.h"

namespace wick::internal {

bool IsRegistered(std::string_view name);
// For a device of the kinds kVfioUser and kRegistered. A failure is told as one of the first stage.
absl::StatusOr<std::unique_ptr<PciFunction>> OpenNamedFunction(const DeviceName& name,
                                                               const DeviceOptions& options);

}  // namespace wick::internal
