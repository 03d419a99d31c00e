// The registers that say how the PCIe link, the cable and the chip are doing.
#pragma once

#include "wick/fw/layout.h"

namespace wick::fw {

// Values of Pmaos::oper_status.
inline constexpr u8 kModulePlugged = 1, kModuleUnplugged = 2, kModuleInError = 3;
// A value of Pmaos::error_type.
inline constexpr u8 kModuleTooHot = 6;
inline constexpr u32 kTemperatureStepsPerDegree = 8;
// Values of Pplm::fec_mode_active.
inline constexpr u32 kNoFec = 1 << 0, kFireCodeFec = 1 << 1, kRs528Fec = 1 << 2, kRs544Fec = 1 << 7;
// Values of Mcia::status.
inline constexpr u8 kModuleAnswered = 0, kModuleLacksEeprom = 1, kModuleNotConnected = 3;
inline constexpr u8 kModuleI2cAddress = 0x50;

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
  (u8, oper_status,  0x00, 3, 0)
  (u8, error_type,   0x04, 11, 8));

WICK_LAYOUT(Mtmp, 0x20,
  (u16, sensor_index, 0x00, 11, 0)
  (u16, temperature,  0x04, 15, 0));  // Signed.

// PPCNT's set of kPhysicalLayerGroup.
WICK_LAYOUT(PhysicalCounters, 0xf8,
  (u64, time_since_last_clear,             0x00)  // In milliseconds.
  (u32, symbol_errors_high,                0x08)
  (u32, symbol_errors_low,                 0x0c)
  (u64, fc_fec_corrected_blocks_lane0,     0x38)
  (u64, fc_fec_uncorrectable_blocks_lane0, 0x58)
  (u64, rs_fec_corrected_blocks,           0x78)
  (u64, rs_fec_uncorrectable_blocks,       0x80)
  (u64, rs_fec_corrected_symbols_total,    0x98)
  (u32, link_down_events,                  0xc0)
  (u32, successful_recovery_events,        0xc4));

// PPCNT's set of kPhysicalStatisticsGroup. A bit error rate is coef * 10^-magnitude. Raw errors are
// those before FEC, and effective ones those after it.
WICK_LAYOUT(PhysicalStatistics, 0xf8,
  (u64,           time_since_last_clear,     0x00)  // In milliseconds.
  (u64,           phy_received_bits,         0x08)
  (u64,           phy_symbol_errors,         0x10)
  (u64,           phy_corrected_bits,        0x18)
  (ByteArray<64>, phy_raw_errors,            0x20)  // 64 bits for each lane.
  (u8,            raw_ber_magnitude,         0x60, 15, 8)
  (u8,            raw_ber_coef,              0x60, 3, 0)
  (u8,            effective_ber_magnitude,   0x64, 15, 8)
  (u8,            effective_ber_coef,        0x64, 3, 0)
  (u8,            symbol_ber_magnitude,      0x68, 15, 8)
  (u8,            symbol_ber_coef,           0x68, 3, 0)
  (u32,           phy_effective_errors_high, 0x7c)
  (u32,           phy_effective_errors_low,  0x80));

// Which of the port's registers and counters the firmware has.
WICK_LAYOUT(Pcam, 0x50,
  (u8,   feature_group,           0x00, 23, 16)
  (u8,   access_reg_group,        0x00, 7, 0)
  (bool, pplm,                    0x10, 3)
  (bool, ppcnt,                   0x14, 8)
  (bool, ppcnt_statistical_group, 0x34, 0));

// Each lane's dword has the module in its lowest byte, and the module's lane in its highest.
WICK_LAYOUT(Pmlp, 0x40,
  (u8,  local_port,           0x00, 23, 16)
  (u8,  width,                0x00, 7, 0)
  (u32, lane0_module_mapping, 0x04));

// Reads a module's EEPROM. Newer headers make the data longer.
WICK_LAYOUT(Mcia, 0x40,
  (u8,            module,             0x00, 23, 16)
  (u8,            status,             0x00, 7, 0)
  (u8,            i2c_device_address, 0x04, 31, 24)
  (u8,            page_number,        0x04, 23, 16)
  (u16,           device_address,     0x04, 15, 0)
  (u16,           size,               0x08, 15, 0)
  (ByteArray<48>, data,               0x10));
// clang-format on

inline constexpr u32 kPpcntSetOffset = 8;
// A value of Ppcnt::grp that is only for clearing.
inline constexpr u8 kAllCounterGroups = 0x3f;

}  // namespace wick::fw
