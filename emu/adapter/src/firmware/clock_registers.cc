#include "firmware/clock_registers.h"

namespace wick::emu::internal {
namespace {

void RequireSettableClock(const Firmware& firmware) {
  RequireOffer(firmware.caps.general.mcam_reg(), "mcam_reg");
}

}  // namespace

fw::Mcam ReadMcam(const Firmware& firmware, const fw::Mcam& asked) {
  RequireSettableClock(firmware);
  return fw::Mcam()
      .set_feature_group(asked.feature_group())
      .set_access_reg_group(asked.access_reg_group())
      .set_mtutc(asked.access_reg_group() == 0)
      .set_ptpcyc2realtime_modify(asked.feature_group() == 0);
}

fw::Mtutc AccessMtutc(Firmware& firmware, const fw::Mtutc& mtutc, bool write) {
  RequireSettableClock(firmware);
  if (!write) return {};
  Core& core = firmware.core;
  SteeredClock& clock = core.real_time_clock;
  const int64_t step = static_cast<int32_t>(mtutc.time_adjustment());
  const int64_t steering = static_cast<int32_t>(mtutc.freq_adjustment());
  switch (mtutc.operation()) {
    case fw::ClockOperation::kSet:
      RequireAtMost("utc_nsec", mtutc.utc_nsec(), 1'000'000'000);
      clock.Set(core.now, std::chrono::seconds(mtutc.utc_sec()) + Time(mtutc.utc_nsec()));
      break;
    case fw::ClockOperation::kStep:
      // The range is that of a signed number of 16 bits.
      RequireAtMost("the size of time_adjustment", step < 0 ? ~step : step,
                    fw::kLargestClockStepNanos);
      clock.Set(core.now, clock.Read(core.now) + Time(step));
      break;
    case fw::ClockOperation::kSteer:
      RequireAtMost("the size of freq_adjustment", std::abs(steering), fw::kLargestClockSteerPpb);
      clock.Steer(core.now, steering);
      break;
    default:
      Refuse(fw::CommandStatus::kBadParameter, "MTUTC has no operation %d",
             static_cast<int>(mtutc.operation()));
  }
  core.SetClock(core.now);
  return mtutc;
}

}  // namespace wick::emu::internal
