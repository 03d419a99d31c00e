// A mutex that Clang's thread-safety analysis can follow. docs/architecture.md has the order of
// the locks.
#pragma once

#include <mutex>

#include "absl/base/thread_annotations.h"

namespace wick::internal {

class ABSL_LOCKABLE Mutex : public std::mutex {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { std::mutex::lock(); }
  bool try_lock() ABSL_EXCLUSIVE_TRYLOCK_FUNCTION(true) { return std::mutex::try_lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { std::mutex::unlock(); }
  // Tells the analysis what it cannot see, in a callback that runs under the lock.
  void AssumeHeld() const ABSL_ASSERT_EXCLUSIVE_LOCK() {}
};

class ABSL_SCOPED_LOCKABLE Holding {
 public:
  explicit Holding(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : mutex_(mutex) {
    mutex.lock();
  }
  Holding(Mutex& mutex, std::adopt_lock_t) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) : mutex_(mutex) {}
  Holding(const Holding&) = delete;
  ~Holding() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

 private:
  Mutex& mutex_;
};

}  // namespace wick::internal
