// Hears of munmap, mremap, brk, MADV_DONTNEED and fixed remapping, through userfaultfd.
#pragma once

#include <array>
#include <map>
#include <mutex>
#include <thread>

#include "absl/functional/function_ref.h"
#include "wick/internal/os/waiting.h"

namespace wick::internal {

// A process has one, since a mapping can be registered with only one userfaultfd. It logs the
// ranges, and each user reads the log at its own pace. Any thread may call it.
//
// A remapping call waits until its event is read, and its caller may hold a lock, such as malloc's.
// So the thread that reads never allocates, and takes no lock under which memory is freed.
class RemapTracker {
 public:
  struct Range {
    uint64_t first, end;
    bool stays_mapped = false;  // Only its pages were dropped.
  };

  // For one who must act before a remapping call goes on. Both run on the thread that reads.
  class Listener {
   public:
    virtual void BeforeReading() = 0;
    virtual void AfterReading() = 0;

   protected:
    ~Listener() = default;

   private:
    friend class RemapTracker;
    Listener* next_ = nullptr;
  };

  // Fails, with the reason, if the host does not allow tracking.
  static absl::Status Probe();
  // Gives the process's tracker, which runs for as long as it has a user.
  static absl::StatusOr<std::shared_ptr<RemapTracker>> Share();

  // Changes before any watched remapping call returns, and in a forked child.
  static const std::atomic<uint64_t>& epoch();
  // Differs between a process and its forked child, which must leave its parent's tracker alone.
  static uint64_t CountForks();

  // Watches the mappings that have these pages, where it can. True if it will hear of every change
  // to them: a file's pages can also go by truncation, or by another process's doing.
  bool Watch(uint64_t address, uint64_t size);

  // Where the log ends now.
  uint64_t cursor() const { return logged_; }
  // Gives the ranges from `cursor` on, and moves that. They include those of every call that has
  // returned, and of every epoch so far.
  void CatchUp(uint64_t& cursor, absl::FunctionRef<void(const Range&)> apply) const;

  // For IsRemappingQuiet.
  int fd() const { return events_.get(); }

  void Add(Listener& listener);
  void Remove(Listener& listener);

 private:
  struct Registry;
  struct LoggedRange {
    std::atomic<uint64_t> first, end;
    std::atomic<bool> stays_mapped;
  };
  struct Watched {
    uint64_t end;
    bool is_private_anonymous;
  };
  static constexpr size_t kLogSize = 1024;

  static Registry*& registry();
  static void AfterForkInChild();

  RemapTracker(UniqueFd events, UniqueFd stop);
  ~RemapTracker();

  void Read();
  void LogEvents();
  // As Watch's result, or nothing if a part is not known to be watched.
  std::optional<bool> FindWatched(uint64_t first, uint64_t end) const;
  void ForgetWatched(uint64_t first, uint64_t end);

  PrivateFd events_, stop_;

  std::mutex watched_mutex_;
  std::map<uint64_t, Watched> watched_;  // Mappings that need no second look, by their starts.
  uint64_t watched_cursor_ = 0;

  std::mutex listeners_mutex_;
  Listener* listeners_ = nullptr;

  std::array<LoggedRange, kLogSize> log_{};
  std::atomic<uint64_t> logged_ = 0, readings_begun_ = 0, readings_ended_ = 0;
  std::atomic<bool> is_running_ = false;
  std::thread reader_;
};

// Waits for another thread's short step. False if that has not come after about `most_naps` × 20
// µs.
bool AwaitBriefly(absl::FunctionRef<bool()> is_done, uint64_t most_naps = UINT64_MAX);

}  // namespace wick::internal
