// The protocol by which a member's helper thread sleeps and is woken. It is one word of shared
// memory, on which the helper waits by futex. docs/architecture.md has its table, and
// tests/emu/wake_up.pml is a model of it: change all three together.
#pragma once

#include <atomic>

#include "absl/functional/function_ref.h"
#include "wick/emu/time.h"

namespace wick::emu::internal {

class Attention {
 public:
  enum State : uint32_t {
    kPolled,  // A thread will find input by itself.
    kAsleep,  // The helper must be told of input.
    kWoken,   // The helper has been told.
  };

  State state() const { return word_.load(std::memory_order_relaxed); }

  // For anybody who has left input or work. The first leaves it to a thread that polls, if there is
  // one. A sender needs a full fence between its packets and this call.
  void WakeIfAsleep() {
    if (state() == kAsleep) Wake();
  }
  void Wake();

  // For the program's threads. One that has armed a CQ is about to stop polling.
  void OnPoll() { Change(kAsleep, kPolled); }
  void OnArm() { Change(kPolled, kAsleep); }

  // For the helper, before it looks for input. A needless store would take the line from senders.
  void OnRound() {
    if (word_.load() != kPolled) word_.store(kPolled);
  }
  // Waits while other threads poll, so that senders need not wake anybody.
  void Nap(Time limit) { Wait(kPolled, limit); }
  // Waits until it is woken. `has_input` is its last look, which it takes once senders can see that
  // it sleeps.
  void Sleep(Time limit, absl::FunctionRef<bool()> has_input);

 private:
  // Gives the state that it found.
  State Change(State from, State to) {
    word_.compare_exchange_strong(from, to);
    return from;
  }
  // Returns at once unless the state is still `expected`.
  void Wait(State expected, Time limit);

  std::atomic<State> word_;
};

}  // namespace wick::emu::internal
