// Wakes a program's own event loop when the emulator has work, since no other thread would do it.
#pragma once

#include <sys/timerfd.h>

#include "wick/emu/virtual_host.h"
#include "wick/internal/os/waiting.h"

namespace wick::emu {

class VirtualHost::Alarm {
 public:
  static constexpr Time kAtOnce{1};

  // `tap` may be -1. Without descriptors to spare, `fd` is -1 too.
  explicit Alarm(int tap)
      : timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)), has_tap_(tap >= 0) {
    if (has_tap_)
      either_ = wick::internal::AnyOf({timer_.get(), tap}).value_or(wick::internal::UniqueFd());
  }

  int fd() const { return has_tap_ ? either_.get() : timer_.get(); }

  // It is readable from this time of the steady clock on, until it is set again.
  void Set(Time time) {
    if (std::exchange(set_for_, time) == time) return;
    const itimerspec wanted = {
        {}, absl::ToTimespec(absl::FromChrono(time == kNever ? Time::zero() : time))};
    timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &wanted, nullptr);
  }

 private:
  wick::internal::UniqueFd timer_, either_;
  const bool has_tap_;
  Time set_for_ = kNever;
};

}  // namespace wick::emu
