// A rate limit: says when a sender may send its next packet.
#pragma once

#include <algorithm>
#include <utility>

#include "core/timer.h"

namespace wick::emu::internal {

class Pacer {
 public:
  // `resume` is called when a sender that was told to wait may go on.
  Pacer(TimerQueue& timers, std::function<void()> resume) : timer_(timers, std::move(resume)) {}

  // The lower of the two counts, and zero is no limit. The second is congestion control's.
  void set_rate(uint64_t bits_per_second) { Change(limited_, bits_per_second); }
  void set_throttle(uint64_t bits_per_second) { Change(throttled_, bits_per_second); }

  bool has_limit() const { return per_byte() != Exact::zero(); }
  // The link has held the sender back. To make up for that would add to the congestion.
  void OnHeld() { had_backlog_ &= throttled_ == Exact::zero(); }

  bool MaySend(Time now) {
    const Time due = std::chrono::ceil<Time>(exact_due());
    if (now < due) timer_.Arm(due);
    return now >= due;
  }

  // A sender with a backlog makes up for a late timer. One that has been idle has saved nothing.
  void Charge(Time now, uint64_t bytes, bool has_backlog) {
    const Time earliest = std::exchange(had_backlog_, has_backlog) ? now - kLatestTimer : now;
    last_start_ = std::max<Exact>(exact_due(), earliest);
    last_bytes_ = bytes;
  }

 private:
  // A double would lose the nanoseconds of a time that counts from 1970.
  using Exact = std::chrono::duration<long double, std::nano>;
  // Hosts on the real clock fire timers this late when no thread polls.
  static constexpr Time kLatestTimer = std::chrono::milliseconds(4);

  // The time spent waiting at the old rate must not pass for a late timer, and become a burst.
  void Change(Exact& limit, uint64_t bits_per_second) {
    limit = Exact(bits_per_second == 0 ? 0 : 8e9 / static_cast<double>(bits_per_second));
    had_backlog_ = false;
  }
  Exact per_byte() const { return std::max(limited_, throttled_); }
  // By the present rate, so that a rise ends a long wait.
  Exact exact_due() const { return last_start_ + per_byte() * last_bytes_; }

  Timer timer_;
  Exact limited_{}, throttled_{}, last_start_{};
  uint64_t last_bytes_ = 0;
  bool had_backlog_ = false;
};

}  // namespace wick::emu::internal
