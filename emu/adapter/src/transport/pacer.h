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

  // Zero is no limit.
  void set_rate(uint64_t bits_per_second) {
    per_byte_ = Exact(bits_per_second == 0 ? 0 : 8e9 / static_cast<double>(bits_per_second));
  }

  bool has_limit() const { return per_byte_ != Exact::zero(); }

  bool MaySend(Time now) {
    const Time due = std::chrono::ceil<Time>(due_);
    if (now < due) timer_.Arm(due);
    return now >= due;
  }

  // A sender with a backlog makes up for a late timer. One that has been idle has saved nothing.
  void Charge(Time now, uint64_t bytes, bool has_backlog) {
    const Time earliest = std::exchange(had_backlog_, has_backlog) ? now - kLatestTimer : now;
    due_ = std::max<Exact>(due_, earliest) + per_byte_ * bytes;
  }

 private:
  // A double would lose the nanoseconds of a time that counts from 1970.
  using Exact = std::chrono::duration<long double, std::nano>;
  // Hosts on the real clock fire timers this late when no thread polls.
  static constexpr Time kLatestTimer = std::chrono::milliseconds(4);

  Timer timer_;
  Exact per_byte_{}, due_{};
  bool had_backlog_ = false;
};

}  // namespace wick::emu::internal
