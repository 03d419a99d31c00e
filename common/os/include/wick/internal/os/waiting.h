// Waiting for descriptors and for time, and waking those who wait.
#pragma once

#include <poll.h>

#include <initializer_list>
#include <span>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "wick/private_fd.h"

namespace wick::internal {

absl::StatusOr<UniqueFd> MakeEventFd();
// A descriptor that is readable while any of these is.
absl::StatusOr<UniqueFd> AnyOf(std::initializer_list<int> fds);

// A descriptor that is readable after Signal, and also whenever `source` is.
class Waker {
 public:
  static absl::StatusOr<Waker> Create(int source);

  int fd() const { return any_.get(); }
  void Signal() const;
  void Clear() const;

 private:
  PrivateFd own_, any_;
};

// Time that never jumps, for hosts whose clock is real.
absl::Time MonotonicNow();
// Waits as poll does. A signal may end it early.
void WaitFor(std::span<pollfd> wanted, absl::Duration timeout);
// Waits until either is readable. A descriptor of -1 is ignored.
void WaitReadable(std::pair<int, int> fds, absl::Duration timeout);

}  // namespace wick::internal
