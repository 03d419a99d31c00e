#include "wick/driver/clock.h"

#include <cmath>

#include "wick/internal/objects/state.h"

namespace wick {
namespace {

// Ten times what an Ethernet oscillator may be off by.
constexpr double kLargestDrift = 1e-3;
// A rate is trusted for as long as it was measured, within these limits.
constexpr int64_t kLeastTrustNanos = 2'000'000, kMostTrustNanos = 100'000'000;
constexpr int64_t kBaselineNanos = 1'000'000'000;

}  // namespace

absl::StatusOr<Clock> Clock::Create(const Device& device) {
  const internal::TimestampFormats& stamps = StateOf(device)->stamps;
  WICK_RETURN_IF_ERROR(
      internal::CheckOffered(device.info().clock_khz != 0 || stamps.is_real_time, "a clock"));
  WICK_RETURN_IF_ERROR(internal::CheckOffered(
      !stamps.is_mixed,
      "one clock for all queues: some stamp only in ticks, and some in real time"));
  Clock clock(device.Share());
  WICK_ASSIGN_OR_RETURN(clock.latest_, clock.TakeSample());
  clock.oldest_ = clock.older_ = clock.latest_;
  clock.nanos_per_tick_ = clock.NominalNanosPerTick();
  clock.trusted_ticks_ = static_cast<int64_t>(kLeastTrustNanos / clock.nanos_per_tick_);
  return clock;
}

double Clock::NominalNanosPerTick() const {
  return is_real_time_ ? 1 : 1e6 / device_.info().clock_khz;
}

int64_t Clock::NowNanos() const {
  if (!StateOf(device_)->channel->has_own_calendar()) return absl::ToUnixNanos(device_.Now());
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return absl::ToUnixNanos(absl::TimeFromTimespec(now));
}

// The reading that took the least time is the least likely to have been interrupted.
absl::StatusOr<Clock::Sample> Clock::TakeSample() const {
  internal::DeviceState& device = *StateOf(device_);
  const internal::Lock lock(device.mutex);
  Sample best;
  int64_t shortest = INT64_MAX;
  for (int tries = 0; tries < 3; ++tries) {
    const int64_t before = absl::ToUnixNanos(device_.Now());
    WICK_ASSIGN_OR_RETURN(const uint64_t stamp, device.channel->ReadTimestamp(is_real_time_));
    const int64_t taken = absl::ToUnixNanos(device_.Now()) - before;
    const int64_t wall = NowNanos();
    if (taken >= shortest) continue;
    shortest = taken;
    best = {TicksOf(stamp), before + taken / 2, wall - taken / 2};
  }
  return best;
}

void Clock::Sync() {
  const absl::StatusOr<Sample> sample = TakeSample();
  if (!sample.ok()) return;  // The last rate serves, and Device::Progress tells of the failure.
  latest_ = *sample;
  int64_t baseline = latest_.steady_nanos - oldest_.steady_nanos;
  if (baseline >= kLeastTrustNanos / 2) {
    const auto ticks = static_cast<int64_t>(latest_.ticks - oldest_.ticks);
    const double nominal = NominalNanosPerTick();
    const double excess = static_cast<double>(ticks) * nominal / static_cast<double>(baseline) - 1;
    if (is_real_time_ && std::abs(excess) > kLargestDrift) {
      // Somebody has set the clock, so the older samples say nothing of its rate.
      oldest_ = older_ = latest_;
      baseline = 0;
    } else if (ticks > 0) {
      nanos_per_tick_ = nominal / (1 + std::clamp(excess, -kLargestDrift, kLargestDrift));
    }
  }
  const int64_t trusted = std::clamp(baseline, kLeastTrustNanos, kMostTrustNanos);
  trusted_ticks_ = static_cast<int64_t>(static_cast<double>(trusted) / nanos_per_tick_);
  if (latest_.steady_nanos - older_.steady_nanos >= kBaselineNanos) {
    oldest_ = std::exchange(older_, latest_);
  }
}

}  // namespace wick
