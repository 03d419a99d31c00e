// The registers that set and steer the real-time clock.
#pragma once

#include "wick/fw/layout.h"

namespace wick::fw {

enum class ClockOperation : u8 { kSet = 1, kStep = 2, kSteer = 3 };

// The limits that Linux assumes of an adapter that advertises no wider ones.
inline constexpr int64_t kLargestClockStepNanos = 32767, kLargestClockSteerPpb = 50'000'000;

// clang-format off
WICK_LAYOUT(Mtutc, 0x1c,
  (ClockOperation, operation,       0x00, 3, 0)
  (u32,            freq_adjustment, 0x04)  // Signed, in parts per billion.
  (u32,            utc_sec,         0x10)
  (u32,            utc_nsec,        0x14, 29, 0)
  (u32,            time_adjustment, 0x18));  // Signed, in nanoseconds.

// Which management registers and features there are. The bits are those of group zero.
WICK_LAYOUT(Mcam, 0x48,
  (u8,   feature_group,          0x00, 23, 16)
  (u8,   access_reg_group,       0x00, 7, 0)
  (bool, mtutc,                  0x0c, 21)
  (bool, ptpcyc2realtime_modify, 0x34, 20));
// clang-format on

}  // namespace wick::fw
