// A meter's two buckets, as in RFC 2697.
#pragma once

#include "wick/emu/time.h"
#include "wick/fw/flow_actions.h"
#include "wick/internal/wire/frame_headers.h"

namespace wick::emu::internal {

class TokenBuckets {
 public:
  // The buckets start full.
  TokenBuckets() = default;
  TokenBuckets(const fw::MeterParameters& parameters, Time now);

  // A bucket that is not in debt pays for a whole frame, so a burst of zero still lets the rate
  // through.
  fw::MeterColor Charge(Bytes frame, const FrameHeaders& headers, Time now);

 private:
  void Refill(Time now);

  fw::MeterParameters parameters_;
  Time filled_at_{};
  double committed_ = 0, excess_ = 0;  // In bytes.
};

}  // namespace wick::emu::internal
