// Blocking signals for a while.
#pragma once

#include <concepts>
#include <csignal>

namespace wick::internal {

// Blocks all signals in the calling thread, but for those that are spared. A thread that starts
// meanwhile keeps that mask, so none of the program's handlers will run on it.
class SignalsBlocked {
 public:
  explicit SignalsBlocked(std::same_as<int> auto... spared) {
    sigset_t blocked;
    sigfillset(&blocked);
    (sigdelset(&blocked, spared), ...);
    pthread_sigmask(SIG_SETMASK, &blocked, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

}  // namespace wick::internal
