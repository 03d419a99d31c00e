// InfiniBand's congestion control management class (annex A10).
#pragma once

#include "wick/mad_layouts.h"

namespace wick::internal::mad::cc {

inline constexpr u8 kClass = 0x21, kClassVersion = 2;
// The CC_Key lies where an M_Key does. Only the log starts at the earlier offset.
inline constexpr u32 kLogStart = 32, kDataStart = 64;
inline constexpr u16 kBadVersion = 0x04;  // A status.

enum Attribute : u16 {
  kInfo = 0x11,
  kKeyInfo = 0x12,
  kLog = 0x13,
  kSwitchSetting = 0x14,
  kSwitchPortSetting = 0x15,
  kAdapterSetting = 0x16,
  kControlTable = 0x17,
  kTimeStamp = 0x18,
};

// The bits of SwitchSetting::control_map, which say what a Set changes.
inline constexpr u32 kSetsVictims = 1, kSetsCreditMask = 2, kSetsThreshold = 4;
inline constexpr u32 kSetsStarvation = 8, kSetsMarkingRate = 16;
// A bit of AdapterSetting::port_control: all QPs of a service level share one index.
inline constexpr u16 kByServiceLevel = 1;
inline constexpr u8 kSwitchLog = 1, kAdapterLog = 2;
// As many ports as fit, which is what ibccquery expects.
inline constexpr u32 kBlockPorts = 48, kBlockDelays = 64;

// One big-endian number, whose lowest bit is port 0's.
using PortMask = ByteArray<32>;
inline bool HasPort(const PortMask& mask, u8 port) { return mask[31 - port / 8] >> port % 8 & 1; }
inline void AddPort(PortMask& mask, u8 port) { mask[31 - port / 8] |= 1 << port % 8; }

// clang-format off
WICK_LAYOUT(ClassInfo, 72,
  (u8, base_version,  0x00, 31, 24)
  (u8, class_version, 0x00, 23, 16)
  (u8, response_time, 0x04, 4, 0));

WICK_LAYOUT(Info, 4,
  (bool, has_credit_starvation, 0x00, 16)
  (u8,   table_blocks,          0x00, 15, 8));

WICK_LAYOUT(KeyInfo, 16,
  (u64,  key,           0x00)
  (bool, is_protected,  0x08, 31)
  (u16,  lease_seconds, 0x08, 15, 0)
  (u16,  violations,    0x0c, 31, 16));

// Times count 1.024 us.
WICK_LAYOUT(SwitchLog, 40,
  (u8,       type,   0x00, 31, 24)
  (u16,      events, 0x00, 15, 0)
  (u32,      now,    0x04)
  (PortMask, ports,  0x08));
WICK_LAYOUT(AdapterLog, 12,
  (u8,  type, 0x00, 31, 24)
  (u32, now,  0x08));
WICK_LAYOUT(TimeStamp, 4,
  (u32, now, 0x00));

WICK_LAYOUT(SwitchSetting, 76,
  (u32,      control_map,          0x00)
  (PortMask, victims,              0x04)
  (PortMask, credit_mask,          0x24)
  (u8,       threshold,            0x44, 31, 28)
  (u8,       packet_size,          0x44, 23, 16)
  (u8,       starvation_threshold, 0x44, 15, 12)
  (u16,      starvation_delay,     0x48, 31, 16)
  (u16,      marking_rate,         0x48, 15, 0));

WICK_LAYOUT(PortSetting, 4,
  (bool, is_valid,          0x00, 31)
  (bool, is_for_starvation, 0x00, 30)
  (u8,   threshold,         0x00, 27, 24)
  (u8,   packet_size,       0x00, 23, 16)
  (u16,  marking_rate,      0x00, 15, 0));
using PortSettings = std::array<PortSetting, kBlockPorts>;

WICK_LAYOUT(LevelSetting, 8,
  (u16, timer,             0x00, 31, 16)
  (u8,  increase,          0x00, 15, 8)
  (u8,  trigger_threshold, 0x00, 7, 0)
  (u8,  least_index,       0x04, 31, 24));
using LevelSettings = std::array<LevelSetting, 16>;
WICK_LAYOUT(AdapterSetting, 132,
  (u16,           port_control, 0x00, 31, 16)
  (u16,           control_map,  0x00, 15, 0)  // The service levels that a Set changes.
  (LevelSettings, levels,       0x04));

using Delays = std::array<u16, kBlockDelays>;  // Big-endian.
WICK_LAYOUT(ControlTable, 132,
  (u16,    last_index, 0x00, 31, 16)
  (Delays, delays,     0x04));
// clang-format on

}  // namespace wick::internal::mad::cc
