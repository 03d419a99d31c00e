// The registers that say how the PCIe link, the cable and the chip are doing.
#pragma once

#include "wick/fw/layout.h"

namespace wick::fw {

// Values of Pmaos::oper_status.
inline constexpr u8 kModulePlugged = 1, kModuleUnplugged = 2, kModuleInError = 3;
inline constexpr u32 kTemperatureStepsPerDegree = 8;

// clang-format off
WICK_LAYOUT(Mpein, 0x30,
  (u8,  link_width_enabled, 0x08, 23, 16)
  (u16, link_speed_enabled, 0x08, 15, 0)  // One bit for each generation, but for bit 3.
  (u8,  link_width_active,  0x0c, 23, 16)
  (u16, link_speed_active,  0x0c, 15, 0));

WICK_LAYOUT(Pplm, 0x50,
  (u8,  local_port,      0x00, 23, 16)
  (u32, fec_mode_active, 0x0c, 23, 0));

WICK_LAYOUT(Pmaos, 0x10,
  (u8, module,       0x00, 23, 16)
  (u8, admin_status, 0x00, 11, 8)
  (u8, oper_status,  0x00, 3, 0));

WICK_LAYOUT(Mtmp, 0x20,
  (u16, sensor_index, 0x00, 11, 0)
  (u16, temperature,  0x04, 15, 0));  // Signed.

// PPCNT's set of kPhysicalLayerGroup.
WICK_LAYOUT(PhysicalCounters, 0xf8,
  (u32, symbol_errors_high, 0x08)
  (u32, symbol_errors_low,  0x0c)
  (u32, link_down_events,   0xc0));
// clang-format on

inline constexpr u32 kPpcntSetOffset = 8;

}  // namespace wick::fw
