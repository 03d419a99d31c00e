// The memory of the module at a cable's end: an active copper QSFP28, laid out as SFF-8636 says.
#pragma once

#include <array>

#include "wick/internal/adapter/physical_layer.h"

namespace wick::emu::internal {

inline constexpr uint32_t kModulePageBytes = 128, kModulePages = 4;
// The lower half, and then each page of the upper half, as ethtool has them.
using ModuleEeprom = std::array<uint8_t, (1 + kModulePages) * kModulePageBytes>;

namespace sff {

// Offsets in the lower half and in page 0.
enum : uint32_t {
  kIdentifier = 0,
  kRevision = 1,
  kTemperatureFlags = 6,
  kTemperature = 22,
  kVoltage = 26,
  kUpperIdentifier = 128,
  kConnector = 130,
  kCompliance = 131,
  kEncoding = 139,
  kSignalRate = 140,
  kMetres = 146,
  kTechnology = 147,
  kVendorName = 148,
  kPartNumber = 168,
  kPartRevision = 184,
  kHottestCase = 190,
  kBaseChecksum = 191,
  kExtendedCompliance = 192,
  kSerialNumber = 196,
  kDate = 212,
  kMonitors = 220,
  kExtendedSignalRate = 222,
  kExtendedChecksum = 223,
};
// In page 3. Each has a high alarm, a low alarm, a high warning and a low warning.
inline constexpr uint32_t kTemperatureLimits = 4 * kModulePageBytes,
                          kVoltageLimits = kTemperatureLimits + 16;

// The bits at kTemperatureFlags.
inline constexpr uint8_t kHighAlarm = 0x80, kLowAlarm = 0x40, kHighWarning = 0x20,
                         kLowWarning = 0x10;

}  // namespace sff

// The serial number is made of the GUID of the module's port.
ModuleEeprom ReadModuleEeprom(const PhysicalLayer& cable, uint64_t guid);

}  // namespace wick::emu::internal
