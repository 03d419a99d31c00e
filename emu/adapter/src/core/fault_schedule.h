// The faults that an adapter has been given, and when each is to strike. A reset leaves them.
#pragma once

#include <deque>

#include "core/timer.h"
#include "wick/emu/faults.h"
#include "wick/internal/adapter/random.h"

namespace wick::emu::internal {

class FaultSchedule {
 public:
  FaultSchedule(TimerQueue& timers, uint64_t seed) : timers_(timers), random_(seed) {}

  // A fault on commands waits for them. Any other is passed to `strike`: at once, or at its time,
  // and a flap once more at its end.
  size_t Add(const DeviceFault& fault, Time now, std::function<void(bool is_over)> strike);
  // The fault that strikes this command, or null. Each call counts towards the faults' skips.
  const DeviceFault* ForCommand(uint16_t opcode);
  // The faults that have yet to strike count their time from `start`.
  void Restart(Time start);
  // Ends the faults that have yet to strike. A link flap that has begun still comes to its end.
  void Clear();
  uint64_t times_fired(size_t fault) const { return rules_.at(fault).fired; }

 private:
  struct Rule {
    DeviceFault fault;
    uint64_t fired = 0;
    Time due{};
    std::optional<Timer> timer{};
  };

  TimerQueue& timers_;
  Random random_;
  std::deque<Rule> rules_;
};

}  // namespace wick::emu::internal
