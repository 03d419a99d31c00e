#include "wick/internal/channel/health.h"

#include "absl/strings/str_format.h"
#include "wick/fw/bar.h"
#include "wick/internal/channel/remote_function.h"
#include "wick/status_macros.h"

namespace wick::internal {
namespace {

constexpr absl::Duration kInterval = absl::Milliseconds(100);
// Linux reports a counter that stands still for three polls, two seconds apart.
constexpr absl::Duration kStallTime = absl::Seconds(6);
constexpr int kStallChecks = 3;

}  // namespace

absl::Status HealthMonitor::CheckIfDue() {
  return function_.Now() < next_check_ ? FailureOf(function_) : Check();
}

absl::Status HealthMonitor::Check() {
  const absl::Time now = function_.Now();
  next_check_ = now + kInterval;
  fw::HealthBuffer health;
  constexpr uint32_t kFirstUsed = 0x30 / 4;
  for (uint32_t i = kFirstUsed; i < std::size(health.w); ++i) {
    health.w[i] = fw::Be32(function_.ReadRegister(fw::reg::kHealthBuffer + i * 4));
  }
  WICK_RETURN_IF_ERROR(FailureOf(function_));
  if (health.fw_ver() == ~0U) {
    return absl::UnavailableError(
        "the device has vanished from the bus: its registers read as all ones; check 'dmesg' and "
        "'lspci'");
  }
  if (health.reset_required() && health.synd() != fw::HealthSyndrome::kNone) {
    const auto [name, hint] = fw::Explain(health.synd());
    return absl::UnavailableError(absl::StrFormat(
        "the health buffer shows a fatal error: %s (syndrome %#x, extended %#x); %s", name,
        static_cast<uint8_t>(health.synd()), health.ext_synd(), hint));
  }
  if (!watches_counter_) return absl::OkStatus();

  const auto state = ReadAs<fw::CommandQueueLow>(function_, fw::reg::kCommandQueueLow).state();
  if (state == fw::InterfaceState::kDisabled || state == fw::InterfaceState::kSoftwareReset) {
    return absl::UnavailableError("the firmware has been disabled or reset by another function");
  }
  const uint32_t counter = function_.ReadRegister(fw::reg::kHealthCounter);
  if (std::exchange(counter_, counter) != counter || counter_moved_ > now) {
    counter_moved_ = now;
    checks_since_move_ = 0;
  } else if (++checks_since_move_ >= kStallChecks && now - counter_moved_ >= kStallTime) {
    return absl::UnavailableError(absl::StrFormat(
        "the firmware has stalled: its health counter has stood still for %s; reopen the device",
        absl::FormatDuration(absl::Trunc(now - counter_moved_, absl::Seconds(1)))));
  }
  return absl::OkStatus();
}

}  // namespace wick::internal
