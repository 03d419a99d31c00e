// The adapter's two clocks: one counts ticks, and the other, where it is on, keeps real time.
#pragma once

#include <utility>

#include "wick/internal/channel/control_channel.h"

namespace wick::internal {

// The ts_format of each kind of queue. All count ticks, unless one kind cannot or real time is
// preferred.
struct TimestampFormats {
  uint8_t qp = 0, send_queue = 0, receive_queue = 0;
  bool is_real_time = false;
  bool is_mixed = false;  // No one clock serves all kinds.
};

absl::StatusOr<TimestampFormats> QueryTimestampFormats(ControlChannel& channel,
                                                       const fw::GeneralCaps& caps,
                                                       bool prefers_real_time = false);

// Reads a clock from its two registers. `read` takes 0 for the upper one, and 4 for the lower.
template <class Read>
uint64_t ReadInHalves(Read read) {
  for (uint32_t high = read(0);;) {
    const uint32_t low = read(sizeof(uint32_t));
    // The low half may have wrapped in between.
    const uint32_t before = std::exchange(high, read(0));
    if (before == high) return uint64_t{high} << 32 | low;
  }
}

}  // namespace wick::internal
