// What members tell each other of their polling threads, so that one with nothing to do can give
// its core to one that has work.
#pragma once

#include <atomic>
#include <cstdint>

#include "wick/emu/time.h"

namespace wick::emu::internal {

// One for each member.
struct Poller {
  enum State : uint8_t {
    kBusy,     // Or not polling at all.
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

  std::atomic<uint16_t> core;  // The one that it gave up.
  std::atomic<State> state;
};

// One for each core, whose threads alone use it.
struct alignas(64) CoreUse {
  std::atomic<uint32_t> last_thread;
  std::atomic<Time> changed_hands_at;
};

}  // namespace wick::emu::internal
