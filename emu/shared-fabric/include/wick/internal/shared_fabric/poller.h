// Where a member's thread last polled, and whether it needs that core. Members read each other's,
// so that one with nothing to do can give way to one that has work.
#pragma once

#include <atomic>
#include <cstdint>

namespace wick::emu::internal {

struct Poller {
  enum State : uint8_t {
    kAbsent,   // No thread has polled.
    kRunning,  // Unless it has since been preempted, or has blocked.
    kYielded,  // It found nothing to do, and gave its core up.
    kCalled,   // Something has come for it since.
  };

  // For a sender, which needs a full fence between its packets and this call.
  void Call() {
    State expected = kYielded;
    if (state.load(std::memory_order_relaxed) == expected) {
      state.compare_exchange_strong(expected, kCalled);
    }
  }

  std::atomic<uint32_t> thread;  // Tells apart a peer and another adapter of the same thread.
  std::atomic<uint16_t> core;
  std::atomic<State> state;
};

}  // namespace wick::emu::internal
