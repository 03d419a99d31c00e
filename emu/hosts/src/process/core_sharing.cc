#include "wick/internal/hosts/core_sharing.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

namespace wick::emu::internal {
namespace {

// Leaves the line in its readers' caches if nothing changes.
template <class T>
void Update(std::atomic<T>& shared, T value) {
  if (shared.load(std::memory_order_relaxed) != value)
    shared.store(value, std::memory_order_relaxed);
}

}  // namespace

CoreSharing::CoreSharing(const Member& member)
    : member_(member),
      directory_(member.directory()),
      own_(directory_.PollerOf(member.id())),
      process_(getpid()) {}

// A peer that last polled on the caller's core is not running there now.
bool CoreSharing::IsCoreWanted(uint16_t core, uint32_t thread, bool has_waited_long) const {
  constexpr auto kOrder = std::memory_order_relaxed;
  const uint32_t seats = directory_.seats_in_use.load(kOrder);
  for (uint32_t seat = 0; seat < seats; ++seat) {
    const Poller& peer = directory_.pollers[seat];
    if (peer.core.load(kOrder) != core || peer.thread.load(kOrder) == thread) continue;
    const Poller::State state = peer.state.load(kOrder);
    if (state == Poller::kCalled || (state == Poller::kYielded && has_waited_long)) return true;
    // A helper falls asleep once its program has stopped polling, so that one has blocked.
    if (state == Poller::kRunning && directory_.seats[seat].attention.state() != Attention::kAsleep)
      return true;
  }
  return false;
}

void CoreSharing::GiveWayIfNeeded(bool has_waited_long) {
  const auto core = static_cast<uint16_t>(sched_getcpu());
  // The process id alone may repeat in another container, and the thread's address after a fork.
  const auto thread = static_cast<uint32_t>(pthread_self() / fw::kPageSize + process_);
  Update(own_.core, core);
  Update(own_.thread, thread);
  if (IsCoreWanted(core, thread, has_waited_long)) {
    // Either a sender sees this state, or this thread sees its packets.
    own_.state.exchange(Poller::kYielded);
    if (!member_.HasInput()) sched_yield();
  }
  Update(own_.state, Poller::kRunning);
}

}  // namespace wick::emu::internal
