#include "devx/kernel_clock.h"

#include <fcntl.h>
#include <sys/timex.h>

#include "absl/time/time.h"
#include "wick/unique_fd.h"

namespace wick::internal {
namespace {

int Apply(clockid_t clock, const fw::Mtutc& change) {
  if (change.operation() == fw::ClockOperation::kSet) {
    const timespec time = {change.utc_sec(), change.utc_nsec()};
    return clock_settime(clock, &time);
  }
  timex request{};
  if (change.operation() == fw::ClockOperation::kStep) {
    const timespec step =
        absl::ToTimespec(absl::Nanoseconds(static_cast<int32_t>(change.time_adjustment())));
    request.modes = ADJ_SETOFFSET | ADJ_NANO;
    request.time = {step.tv_sec, step.tv_nsec};
  } else {
    // The kernel takes parts per million, with 16 bits of fraction.
    request.modes = ADJ_FREQUENCY;
    request.freq = int64_t{static_cast<int32_t>(change.freq_adjustment())} * 65536 / 1000;
  }
  return clock_adjtime(clock, &request);
}

}  // namespace

absl::Status AdjustKernelClock(const std::filesystem::path& function, const fw::Mtutc& change) {
  std::error_code error;
  const std::filesystem::directory_iterator first(function / "ptp", error);
  if (first == std::filesystem::directory_iterator()) {
    return absl::UnimplementedError("the kernel has no PTP clock for the adapter");
  }
  const std::string path = "/dev" / first->path().filename();
  const UniqueFd device(open(path.c_str(), O_RDWR | O_CLOEXEC));
  // Linux makes a clock's id from its descriptor in this way.
  constexpr unsigned kIsDescriptor = 3;
  const auto clock =
      static_cast<clockid_t>(~static_cast<unsigned>(device.get()) << 3 | kIsDescriptor);
  if (device.valid() && Apply(clock, change) >= 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot adjust " + path);
}

}  // namespace wick::internal
