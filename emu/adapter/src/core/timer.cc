#include "core/timer.h"

namespace wick::emu::internal {

void TimerQueue::FireUpTo(Time now) {
  while (!entries_.empty() && entries_.begin()->first <= now) {
    const auto [time, timer] = *entries_.begin();
    const bool due = time == timer->deadline_;
    if (due) timer->Cancel();
    timer->Requeue();
    if (due) timer->action_();
  }
}

Time TimerQueue::NextDeadline() {
  while (!entries_.empty()) {
    const auto [time, timer] = *entries_.begin();
    if (time == timer->deadline_) return time;
    timer->Requeue();
  }
  return kNever;
}

Timer::Timer(TimerQueue& queue, std::function<void()> action)
    : queue_(queue),
      action_(std::move(action)),
      spare_(queue.entries_.extract(queue.entries_.emplace(kNever, this))) {}

Timer::~Timer() {
  if (queued_for_ != kNever) queue_.entries_.erase(entry_);
}

void Timer::Requeue() {
  if (queued_for_ != kNever) spare_ = queue_.entries_.extract(entry_);
  queued_for_ = deadline_;
  if (deadline_ == kNever) return;
  spare_.key() = deadline_;
  entry_ = queue_.entries_.insert(std::move(spare_));
}

}  // namespace wick::emu::internal
