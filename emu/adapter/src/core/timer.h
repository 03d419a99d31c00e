// Timers that are cheap to push back or cancel, and that never allocate once made.
#pragma once

#include <functional>
#include <map>

#include "wick/emu/time.h"

namespace wick::emu::internal {

class Timer;

class TimerQueue {
 public:
  void FireUpTo(Time now);
  Time NextDeadline();

 private:
  friend class Timer;
  // An entry may be earlier than its timer's deadline. It is moved when it reaches the front.
  using Entries = std::multimap<Time, Timer*>;
  Entries entries_;
};

class Timer {
 public:
  Timer(TimerQueue& queue, std::function<void()> action);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

  void Arm(Time deadline) {
    deadline_ = deadline;
    if (deadline < queued_for_) [[unlikely]]
      Requeue();
  }
  void Cancel() { deadline_ = kNever; }
  bool armed() const { return deadline_ != kNever; }

 private:
  friend class TimerQueue;
  void Requeue();

  TimerQueue& queue_;
  std::function<void()> action_;
  Time deadline_ = kNever;
  Time queued_for_ = kNever;
  TimerQueue::Entries::iterator entry_;
  TimerQueue::Entries::node_type spare_;  // Holds the entry while it is out of the queue.
};

}  // namespace wick::emu::internal
