// Takes remapped pages from one device's on-demand regions.
#pragma once

#include <semaphore>

#include "wick/internal/hw/remap_tracker.h"

namespace wick::internal {

class PinCache;

// The remapping call goes on as soon as its event is read, and only the event names the range. So
// all entries are made absent first, and those outside the range come back afterwards.
//
// Changing the entries needs locks that the remapping thread may hold. So the follower has a thread
// of its own, for which the tracker waits only so long.
class RemapFollower final : RemapTracker::Listener {
 public:
  // `mutex` guards the cache.
  RemapFollower(std::shared_ptr<RemapTracker> tracker, PinCache& cache,
                std::recursive_mutex& mutex);
  // It may be called with the mutex held.
  ~RemapFollower();

 private:
  void BeforeReading() override;
  void AfterReading() override { read_.release(); }
  void Work();

  const std::shared_ptr<RemapTracker> tracker_;
  PinCache& cache_;
  std::recursive_mutex& mutex_;
  uint64_t cursor_;
  std::counting_semaphore<> asked_{0}, suspended_{0}, read_{0};
  std::atomic<bool> stopping_ = false;
  std::thread worker_;
};

}  // namespace wick::internal
