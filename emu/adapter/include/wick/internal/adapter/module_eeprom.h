// The memory of the module at a cable's end: an active copper QSFP28, laid out as SFF-8636 says.
#pragma once

#include <array>

#include "wick/internal/adapter/physical_layer.h"

namespace wick::emu::internal {

inline constexpr uint32_t kModulePageBytes = 128, kModulePages = 4;
// The lower half, and then each page of the upper half, as ethtool has them.
using ModuleEeprom = std::array<uint8_t, (1 + kModulePages) * kModulePageBytes>;

// The serial number is made of the GUID of the module's port.
ModuleEeprom ReadModuleEeprom(const PhysicalLayer& cable, uint64_t guid);

}  // namespace wick::emu::internal
