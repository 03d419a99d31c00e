// Finds the doorbells of programs that write them without libibverbs' calls. A thread that polls
// finds them at once, by wick_progress, and the helper thread finds the rest.
#pragma once

#include "wick/internal/uverbs/doorbells.h"

namespace wick::shim {

// One for each open adapter. It is never destroyed.
class DoorbellWatcher {
 public:
  explicit DoorbellWatcher(const Hca& hca);
  DoorbellWatcher(const DoorbellWatcher&) = delete;

  // For any thread, without the kernel's lock: relays each adapter's doorbells, and lets it work.
  // True if completions may have come.
  static bool PollAll();
  // Relays doorbells as PollAll does, but waits for another thread's scan, so that none is left
  // behind. Each adapter then works until it is idle, for a bounded number of turns.
  static void SettleAll();
  // In a forked child, the adapters are the parent's.
  static void ForgetInherited();

  void Add(RelayedPage& page) ABSL_LOCKS_EXCLUDED(mutex);
  void Remove(RelayedPage& page) ABSL_LOCKS_EXCLUDED(mutex);
  // While there are no queues, nothing can be rung.
  void AddQueue();
  void RemoveQueue() { --queues_; }

  // For the helper. Gives how long its next scan may wait.
  absl::Duration Scan(absl::Time now);
  // Whether a packet that comes should bring the next scan forward, since it may be answered.
  bool expects_answers() const { return due_ < alert_until_; }

  // Guards the pages, and their lists of bells.
  internal::Mutex mutex;

 private:
  bool Poll();
  void Settle() ABSL_LOCKS_EXCLUDED(mutex);
  // Finds nothing while another thread scans.
  RelayedPage::Finds TryScan() ABSL_LOCKS_EXCLUDED(mutex);

  Backend& backend_;
  DataPathObserver* const observer_;
  std::vector<RelayedPage*> pages_ ABSL_GUARDED_BY(mutex);
  std::atomic<size_t> queues_ = 0;
  std::atomic<bool> was_polled_ = false;  // Since the helper's last scan.

  // Only the helper uses these.
  bool has_found_any_ = false;
  absl::Duration interval_;
  absl::Time due_, alert_until_;
};

}  // namespace wick::shim
