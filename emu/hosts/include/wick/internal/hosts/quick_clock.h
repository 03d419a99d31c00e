// The fabric's clock at a third of the cost. Within a short while of a true reading, it counts on
// by the processor's own counter.
#pragma once

#include "wick/internal/shared_fabric/directory.h"

namespace wick::emu::internal {

// One thread at a time may use it.
class QuickClock {
 public:
  explicit QuickClock(const Directory& directory)
      : directory_(directory), first_(Read()), latest_(first_) {}

  WICK_INLINE Time Now() {
    // The difference is unsigned. So a counter that has gone back, as it may on another core, looks
    // far ahead, and the clock is corrected.
    const uint64_t ticks = Ticks() - latest_.ticks;
    if (ticks >= trusted_ticks_) [[unlikely]]
      return Correct();
    return latest_.time + Time(ticks * scale_ >> kScaleShift);
  }

 private:
  static constexpr uint32_t kScaleShift = 20;
  static constexpr Time kTrusted = std::chrono::microseconds(50);
  static constexpr Time kLeastBaseline = std::chrono::milliseconds(10);

  struct Reading {
    Time time;
    uint64_t ticks;
  };

  // Where there is no cheaper counter, this stands still and is never trusted.
  WICK_INLINE static uint64_t Ticks() {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
  }
  Reading Read() const { return {directory_.Now(), Ticks()}; }

  [[gnu::noinline]] Time Correct() {
    latest_ = Read();
    const Time elapsed = latest_.time - first_.time;
    if (elapsed >= kLeastBaseline && latest_.ticks > first_.ticks) {
      const double nanos_per_tick =
          static_cast<double>(elapsed.count()) / static_cast<double>(latest_.ticks - first_.ticks);
      scale_ = static_cast<uint64_t>(nanos_per_tick * (1 << kScaleShift));
      trusted_ticks_ = static_cast<uint64_t>(kTrusted.count() / nanos_per_tick);
    }
    return latest_.time;
  }

  const Directory& directory_;
  const Reading first_;
  Reading latest_;
  uint64_t scale_ = 0, trusted_ticks_ = 0;
};

}  // namespace wick::emu::internal
