#include "wick/internal/hosts/core_sharing.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

namespace wick::emu::internal {

CoreSharing::CoreSharing(const Member& member)
    : member_(member),
      directory_(member.directory()),
      own_(directory_.PollerOf(member.id())),
      process_(getpid()) {}

bool CoreSharing::IsSharedWithPollers(uint16_t core) const {
  // How long a core counts as shared after another poller has used it. It must outlast a time
  // slice, but not by much, since a yield may also go to some other program.
  constexpr Time kMemory = std::chrono::milliseconds(8);
  CoreUse& use = directory_.cores[core % directory_.cores.size()];
  // The process id alone may repeat in another container, and the thread's address after a fork.
  const auto thread = static_cast<uint32_t>(pthread_self() / fw::kPageSize + process_);
  const Time now = directory_.Now();
  if (use.last_thread.exchange(thread) != thread) use.changed_hands_at = now;
  return now - use.changed_hands_at.load() < kMemory;
}

bool CoreSharing::HasCalledPeer(uint16_t core) const {
  return std::ranges::any_of(
      std::span(directory_.pollers).first(directory_.seats_in_use),
      [core](const Poller& peer) { return peer.state == Poller::kCalled && peer.core == core; });
}

void CoreSharing::GiveWayIfNeeded(bool has_waited_long) {
  const auto core = static_cast<uint16_t>(sched_getcpu());
  const bool has_called_peer = HasCalledPeer(core);
  if (!has_called_peer && !has_waited_long) return;
  // Asked in either case, since the asking tells other pollers of this one.
  const bool is_shared = IsSharedWithPollers(core);
  if (!has_called_peer && !is_shared) return;
  own_.core = core;
  // Either a sender sees this state, or this thread sees its packets.
  own_.state = Poller::kYielded;
  if (!member_.HasInput()) sched_yield();
  own_.state = Poller::kBusy;
}

}  // namespace wick::emu::internal
