#include "ethernet/token_buckets.h"

#include <cmath>

#include "wick/internet.h"

namespace wick::emu::internal {
namespace {

double CommittedBurst(const fw::MeterParameters& meter) {
  return std::ldexp(meter.cbs_mantissa(), meter.cbs_exponent());
}
double ExcessBurst(const fw::MeterParameters& meter) {
  return std::ldexp(meter.ebs_mantissa(), meter.ebs_exponent());
}

size_t MeteredBytes(fw::MeterMode mode, Bytes frame, const FrameHeaders& headers) {
  constexpr u32 kPreambleAndGap = 20;
  switch (mode) {
    case fw::MeterMode::kIpBytes: return frame.size() - headers.network;
    case fw::MeterMode::kFrameBytes: return frame.size() + wick::internal::kFcsBytes;
    case fw::MeterMode::kWireBytes:
      return frame.size() + wick::internal::kFcsBytes + kPreambleAndGap;
    case fw::MeterMode::kPackets: break;
  }
  return fw::kBytesPerMeteredPacket;
}

}  // namespace

TokenBuckets::TokenBuckets(const fw::MeterParameters& parameters, Time now)
    : parameters_(parameters),
      filled_at_(now),
      committed_(CommittedBurst(parameters)),
      excess_(ExcessBurst(parameters)) {}

void TokenBuckets::Refill(Time now) {
  if (now <= filled_at_) return;
  const auto nanos = static_cast<double>((now - std::exchange(filled_at_, now)).count());
  committed_ += std::ldexp(nanos * parameters_.cir_mantissa(), -parameters_.cir_exponent());
  excess_ += std::ldexp(nanos * parameters_.eir_mantissa(), -parameters_.eir_exponent());
  const double spilled = std::max(committed_ - CommittedBurst(parameters_), 0.0);
  committed_ = std::min(committed_, CommittedBurst(parameters_));
  excess_ =
      std::min(excess_ + (parameters_.bucket_overflow() ? spilled : 0), ExcessBurst(parameters_));
}

fw::MeterColor TokenBuckets::Charge(Bytes frame, const FrameHeaders& headers, Time now) {
  using enum fw::MeterColor;
  Refill(now);
  const auto cost = static_cast<double>(MeteredBytes(parameters_.meter_mode(), frame, headers));
  const bool has_excess = ExcessBurst(parameters_) != 0 && excess_ >= 0;
  if (parameters_.start_color() == kGreen && committed_ >= 0) {
    committed_ -= cost;
    if (parameters_.both_buckets_on_green() && has_excess) excess_ -= cost;
    return kGreen;
  }
  if (parameters_.start_color() == kRed || !has_excess) return kRed;
  excess_ -= cost;
  return kYellow;
}

}  // namespace wick::emu::internal
