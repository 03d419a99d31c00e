// The adapter's clock in seconds and nanoseconds, which software sets and steers.
#pragma once

#include <cmath>

#include "wick/emu/time.h"

namespace wick::emu::internal {

// It starts out equal to the host's clock. `now` is always the host's time.
class SteeredClock {
 public:
  explicit SteeredClock(double drift_ppm) : drift_(drift_ppm / 1e6), excess_(drift_) {}

  Time Read(Time now) const {
    const Time elapsed = now - changed_at_;
    const Time gained(
        excess_ != 0 ? std::llround(static_cast<long double>(elapsed.count()) * excess_) : 0);
    return std::max(value_then_ + elapsed + gained, Time::zero());
  }
  void Set(Time now, Time value) {
    changed_at_ = now;
    value_then_ = value;
  }
  // Changes the clock's speed, in place of any earlier steering.
  void Steer(Time now, int64_t parts_per_billion) {
    Set(now, Read(now));
    excess_ = drift_ + static_cast<double>(parts_per_billion) / 1e9;
  }

 private:
  double drift_, excess_;  // How much faster it runs than the host's: left alone, and as steered.
  Time changed_at_{}, value_then_{};
};

}  // namespace wick::emu::internal
