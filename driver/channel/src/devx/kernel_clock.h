// The adapter's real-time clock, by way of the kernel's PTP device.
#pragma once

#include <filesystem>

#include "absl/status/status.h"
#include "wick/fw/clock.h"

namespace wick::internal {

// `function` is the PCI function's folder in sysfs.
absl::Status AdjustKernelClock(const std::filesystem::path& function, const fw::Mtutc& change);

}  // namespace wick::internal
