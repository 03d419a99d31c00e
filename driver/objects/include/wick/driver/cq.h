#pragma once

#include "wick/driver/device.h"
#include "wick/driver/internal/completion_ring.h"

namespace wick {

struct CqOptions {
  // At least as many as can be outstanding on its QPs: an overrun is fatal to the CQ.
  uint32_t depth = 1024;
  // Lets the adapter save writes across PCIe when completions come in bursts. Those of a burst then
  // share one timestamp.
  bool compressed = false;
};

// A completion queue. One thread at a time may use it, together with the QPs and SRQs that
// complete on it. Destroying or resetting one of those is such a use, as it edits this queue.
class Cq : public internal::Handle<internal::CqState> {
 public:
  static absl::StatusOr<Cq> Create(const Device& device, const CqOptions& options = {});

  // No form of Poll makes an allocation, lock or system call, but for the lock that it takes to
  // tell a BlockKey of an error. The first form is the fastest.
  [[nodiscard]] WICK_INLINE bool Poll(Completion& completion) { return ring_->Poll(completion); }
  WICK_INLINE std::optional<Completion> Poll() {
    Completion completion;
    return Poll(completion) ? std::optional(completion) : std::nullopt;
  }
  // Gives how many it stored.
  WICK_INLINE size_t Poll(std::span<Completion> completions) {
    size_t count = 0;
    while (count < completions.size() && Poll(completions[count])) ++count;
    return count;
  }

  // Sleeps until there is a completion, failed or not. Fails if the time runs out, or if the CQ
  // or the device does.
  absl::StatusOr<Completion> Wait(absl::Duration timeout);

  // For an event loop: Arm, wait for event_fd, TakeEvent, poll until empty, and again.
  // Arming asks for one event, which comes at once if a completion is waiting already.
  void Arm(bool solicited_only = false);
  absl::StatusOr<int> event_fd();
  // False if the descriptor woke for another queue's sake. Fails as Wait does.
  absl::StatusOr<bool> TakeEvent();

  uint32_t number() const;

 private:
  using Handle::Handle;

  internal::CompletionRing* ring_ = nullptr;
};

}  // namespace wick
