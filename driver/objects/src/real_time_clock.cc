#include "wick/driver/real_time_clock.h"

#include "wick/internal/objects/state.h"

namespace wick {
namespace {

absl::Status AdjustClock(const Device& device, const fw::Mtutc& change) {
  const internal::Lock lock(StateOf(device)->mutex);
  return StateOf(device)->channel->AdjustClock(change);
}

}  // namespace

absl::StatusOr<RealTimeClock> RealTimeClock::Create(const Device& device) {
  if (StateOf(device)->caps.sq_ts_format() == fw::kOffersTicks) {
    return absl::UnimplementedError(
        "the adapter's real-time clock is off; turn it on with 'sudo mstconfig -d ADDRESS set "
        "REAL_TIME_CLOCK_ENABLE=1', or emulate the model cx6dx-real-time");
  }
  return RealTimeClock(device.Share());
}

absl::StatusOr<absl::Time> RealTimeClock::Read() const {
  internal::DeviceState& device = *StateOf(device_);
  const internal::Lock lock(device.mutex);
  WICK_ASSIGN_OR_RETURN(const uint64_t stamp, device.channel->ReadTimestamp(/*real_time=*/true));
  return absl::UnixEpoch() + absl::Seconds(stamp >> 32) + absl::Nanoseconds(stamp & UINT32_MAX);
}

absl::Status RealTimeClock::Set(absl::Time time) const {
  const timespec parts = absl::ToTimespec(time);
  if (parts.tv_sec < 0 || parts.tv_sec > UINT32_MAX) {
    return absl::InvalidArgumentError("the adapter's clock goes only from 1970 to 2106");
  }
  return AdjustClock(device_, fw::Mtutc()
                                  .set_operation(fw::ClockOperation::kSet)
                                  .set_utc_sec(parts.tv_sec)
                                  .set_utc_nsec(parts.tv_nsec));
}

absl::Status RealTimeClock::Step(absl::Duration change) const {
  if (absl::AbsDuration(change) > absl::Nanoseconds(fw::kLargestClockStepNanos)) {
    WICK_ASSIGN_OR_RETURN(const absl::Time now, Read());
    return Set(now + change);
  }
  return AdjustClock(device_, fw::Mtutc()
                                  .set_operation(fw::ClockOperation::kStep)
                                  .set_time_adjustment(absl::ToInt64Nanoseconds(change)));
}

absl::Status RealTimeClock::Steer(int64_t parts_per_billion) const {
  if (parts_per_billion < -fw::kLargestClockSteerPpb ||
      parts_per_billion > fw::kLargestClockSteerPpb) {
    return absl::InvalidArgumentError(
        "the clock can be steered by at most 50,000,000 parts per billion");
  }
  return AdjustClock(
      device_,
      fw::Mtutc().set_operation(fw::ClockOperation::kSteer).set_freq_adjustment(parts_per_billion));
}

}  // namespace wick
