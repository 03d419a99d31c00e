// Hears of munmap, mremap, MADV_DONTNEED and fixed remapping, through userfaultfd.
#pragma once

#include <array>
#include <map>
#include <mutex>
#include <semaphore>
#include <thread>

#include "wick/internal/os/waiting.h"

namespace wick::internal {

class PinCache;

// The remapping call goes on as soon as its event is read, and only the event names the range. So
// all entries are made absent first, and those outside the range come back afterwards.
//
// The caller may hold a lock that this needs, such as malloc's. So the thread that reads takes
// none, and waits only so long for the one that does the work.
class RemapTracker {
 public:
  // Fails, with the reason, if the host does not allow it.
  static absl::Status Probe();
  // `mutex` guards the cache.
  static absl::StatusOr<std::unique_ptr<RemapTracker>> Start(PinCache& cache,
                                                             std::recursive_mutex& mutex);
  // It may be called with the mutex held.
  ~RemapTracker();

  // Watches the mappings that have these pages. A file's cannot be watched. It needs the mutex.
  void Watch(uint64_t address, uint64_t size);

 private:
  struct Range {
    uint64_t first, end;
  };
  static constexpr size_t kMaxRanges = 256;

  RemapTracker(PinCache& cache, std::recursive_mutex& mutex, UniqueFd events, UniqueFd stop);
  void Read();
  void Work();
  void ApplyRanges();

  PinCache& cache_;
  std::recursive_mutex& mutex_;
  PrivateFd events_, stop_;
  std::map<uint64_t, uint64_t> seen_;  // Mappings that need no second look: their ends, by start.

  std::array<Range, kMaxRanges> ranges_{};
  std::atomic<uint64_t> ranges_read_ = 0;
  uint64_t ranges_applied_ = 0;
  std::counting_semaphore<> asked_{0}, suspended_{0}, read_{0};
  std::atomic<bool> stopping_ = false;
  std::thread reader_, worker_;
};

}  // namespace wick::internal
