// Measures the processor time that a program's threads spend outside the emulator.
#pragma once

#include <ctime>
#include <map>
#include <thread>

#include "absl/time/time.h"
#include "wick/emu/virtual_host.h"

namespace wick::emu {

class VirtualHost::Meter {
 public:
  // What the calling thread has spent since its last OnLeaving.
  Time OnEntering() const {
    const auto found = left_at_.find(std::this_thread::get_id());
    // A new thread may have the id of one that has ended.
    return found != left_at_.end() ? std::max(ThreadTime() - found->second, Time::zero())
                                   : Time::zero();
  }
  void OnLeaving() {
    Time& left_at = left_at_[std::this_thread::get_id()];
    left_at = ThreadTime();
  }

 private:
  static Time ThreadTime() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return absl::ToChronoNanoseconds(absl::DurationFromTimespec(time));
  }

  std::map<std::thread::id, Time> left_at_;
};

}  // namespace wick::emu
