// DCQCN's reaction point, after Zhu and others (SIGCOMM 2015), with the vendor's parameters. A CNP
// cuts the rate by a share that follows how often CNPs have come. Time and bytes without one raise
// it: first back towards the target, which is where it was, and then the target too.
#include <algorithm>
#include <cmath>

#include "congestion/algorithms.h"

namespace wick::emu::internal {
namespace {

constexpr double kMegabit = 1e6, kAlphaOne = 1024;

Time Period(u32 microseconds) { return std::chrono::microseconds(std::max(microseconds, 1U)); }

class Dcqcn final : public RateControl {
 public:
  Dcqcn(double line_rate, const DcqcnSettings& settings) : line_(line_rate), settings_(settings) {}

  void OnNotification(Time now) override {
    if (rise_at_ == kNever) return Start(now);
    FollowAlpha(now);
    if (now - cut_at_ >= Period(settings_.rp_rate_reduce_monitor_period)) Cut(now);
  }

  void OnSent(Time /*now*/, uint64_t bytes) override {
    bytes_ += bytes;
    if (settings_.rp_byte_reset == 0 || bytes_ < u64{settings_.rp_byte_reset} * 64) return;
    bytes_ = 0;
    ++rises_by_bytes_;
    Rise();
  }

  void OnDeadline(Time now) override {
    rise_at_ = now + Period(settings_.rp_time_reset);
    ++rises_by_time_;
    Rise();
  }

  double bits_per_second() const override { return rate_; }
  Time deadline() const override { return rise_at_; }

 private:
  double ceiling() const {
    return settings_.rp_max_rate != 0 ? std::min(line_, settings_.rp_max_rate * kMegabit) : line_;
  }

  void Start(Time now) {
    alpha_ = settings_.rp_initial_alpha_value / kAlphaOne;
    period_start_ = now;
    const double first = settings_.rp_rate_to_set_on_first_cnp * kMegabit;
    rate_ = target_ = first != 0 ? std::min(first, ceiling()) : ceiling();
    first != 0 ? RestartRises(now) : Cut(now);
  }

  // Alpha moves once in each period, which is worked out only at a CNP. The period of the last CNP
  // raises it, and those since then lower it.
  void FollowAlpha(Time now) {
    const Time period = Period(settings_.rp_dce_tcp_rtt);
    const int64_t periods = (now - period_start_) / period;
    if (periods == 0) return;
    const double kept = settings_.rp_dce_tcp_g / kAlphaOne;
    alpha_ = (alpha_ * kept + 1 - kept) * std::pow(kept, periods - 1);
    period_start_ += periods * period;
  }

  void Cut(Time now) {
    if (settings_.rp_clamp_tgt_rate != 0 || rises_by_bytes_ != 0 ||
        (settings_.rp_clamp_tgt_rate_ati != 0 && rises_by_time_ != 0)) {
      target_ = rate_;
    }
    const double left = 1 - alpha_ * kAlphaOne / std::exp2(settings_.rp_gd);
    rate_ = std::max(rate_ * std::max(left, settings_.rp_min_dec_fac / 100.0),
                     settings_.rp_min_rate * kMegabit);
    RestartRises(now);
  }

  void RestartRises(Time now) {
    cut_at_ = now;
    rise_at_ = now + Period(settings_.rp_time_reset);
    bytes_ = rises_by_bytes_ = rises_by_time_ = 0;
  }

  void Rise() {
    const auto [fewer, more] = std::minmax(rises_by_bytes_, rises_by_time_);
    if (more > settings_.rp_threshold) {
      const u32 step =
          fewer > settings_.rp_threshold ? settings_.rp_hai_rate : settings_.rp_ai_rate;
      target_ = std::min(target_ + step * kMegabit, ceiling());
    }
    rate_ = (rate_ + target_) / 2;
    if (rate_ < ceiling() - kMegabit) return;
    rate_ = line_;
    rise_at_ = kNever;
  }

  const double line_;
  const DcqcnSettings& settings_;
  double rate_ = line_, target_ = line_, alpha_ = 1;
  Time rise_at_ = kNever;  // Never, while the QP is not held back.
  Time cut_at_{}, period_start_{};
  u64 bytes_ = 0, rises_by_bytes_ = 0, rises_by_time_ = 0;  // Since the last cut.
};

}  // namespace

std::unique_ptr<RateControl> MakeDcqcn(const RateControl::Flow& flow,
                                       const DcqcnSettings& settings) {
  return std::make_unique<Dcqcn>(flow.line_bits_per_second, settings);
}

}  // namespace wick::emu::internal
