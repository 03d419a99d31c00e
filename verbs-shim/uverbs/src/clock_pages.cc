#include "wick/internal/uverbs/clock_pages.h"

#include <chrono>

#include "wick/driver/internal/barriers.h"

namespace wick::shim {

void ClockPages::Add(const Pages& pages) {
  pages_.push_back(pages);
  Update();
}

void ClockPages::Update() {
  constexpr uint32_t kShift = 23, kCounterBits = 41;
  if (pages_.empty() || hca_.info().clock_khz == 0) return;
  const uint64_t cycles = hca_.channel.ReadClock();
  const uint64_t real_time = hca_.info().real_time_stamps ? hca_.channel.ReadClock(true) : 0;
  const uint64_t nanos = std::chrono::system_clock::now().time_since_epoch().count();
  for (const Pages& pages : pages_) {
    internal::StoreOnce(pages.counter, fw::Be64(cycles));
    internal::StoreOnce(pages.counter + (fw::reg::kRealTimeSeconds - fw::reg::kClockHigh),
                        fw::Be64(real_time));
    // Readers try again while the sign is odd, or if it has changed.
    std::atomic_ref sign(pages.info->sign);
    sign += MLX5_IB_CLOCK_INFO_KERNEL_UPDATING;
    pages.info->nsec = nanos;
    pages.info->cycles = cycles;
    pages.info->shift = kShift;
    pages.info->mult = (uint64_t{1'000'000} << kShift) / hca_.info().clock_khz;
    pages.info->mask = (uint64_t{1} << kCounterBits) - 1;
    pages.info->overflow_period = std::chrono::nanoseconds(std::chrono::minutes(1)).count();
    sign += MLX5_IB_CLOCK_INFO_KERNEL_UPDATING;
  }
}

}  // namespace wick::shim
