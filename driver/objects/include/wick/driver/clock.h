#pragma once

#include "wick/driver/device.h"

namespace wick {

// Turns the adapter's timestamps into nanoseconds of the host's clock: CLOCK_REALTIME, or the
// emulator's own. It follows the adapter's drift. One thread at a time may use it.
class Clock {
 public:
  static absl::StatusOr<Clock> Create(const Device& device);

  // For a recent timestamp. It calls Sync when the last one is too old, at most 100 ms.
  WICK_INLINE int64_t ToNanos(uint64_t timestamp) {
    const uint64_t ticks = TicksOf(timestamp);
    if (static_cast<int64_t>(ticks - latest_.ticks) > trusted_ticks_) [[unlikely]]
      Sync();
    const auto elapsed = static_cast<double>(static_cast<int64_t>(ticks - latest_.ticks));
    return latest_.wall_nanos + static_cast<int64_t>(elapsed * nanos_per_tick_);
  }

  // Compares the two clocks, which takes a few reads of the adapter's registers. Call it after the
  // adapter's clock has been set or stepped.
  void Sync();
  // The host's clock.
  int64_t NowNanos() const;

 private:
  struct Sample {
    uint64_t ticks = 0;
    int64_t steady_nanos = 0, wall_nanos = 0;
  };

  explicit Clock(Device device) : device_(std::move(device)) {}
  absl::StatusOr<Sample> TakeSample() const;
  // The real-time clock's ticks are nanoseconds.
  WICK_INLINE uint64_t TicksOf(uint64_t timestamp) const {
    return is_real_time_ ? (timestamp >> 32) * 1'000'000'000 + (timestamp & UINT32_MAX) : timestamp;
  }
  double NominalNanosPerTick() const;

  Device device_;
  // The clock's rate is measured from the oldest sample to the latest.
  Sample latest_, older_, oldest_;
  double nanos_per_tick_ = 0;
  int64_t trusted_ticks_ = 0;
  bool is_real_time_ = device_.info().real_time_stamps;
};

}  // namespace wick
