#pragma once

#include "wick/driver/device.h"

namespace wick {

// The adapter's own clock in seconds and nanoseconds, for a program that keeps it in step with a
// grandmaster. Any thread may use it. On devx: it needs the right to write the adapter's /dev/ptpN.
class RealTimeClock {
 public:
  // It fails on an adapter whose real-time clock is off.
  static absl::StatusOr<RealTimeClock> Create(const Device& device);

  absl::StatusOr<absl::Time> Read() const;
  absl::Status Set(absl::Time time) const;
  // A step of more than 32 us reads the clock and sets it, and so loses the time that that takes.
  absl::Status Step(absl::Duration change) const;
  // From now on it runs this much faster than it would by itself.
  absl::Status Steer(int64_t parts_per_billion) const;

 private:
  explicit RealTimeClock(Device device) : device_(std::move(device)) {}

  Device device_;
};

}  // namespace wick
