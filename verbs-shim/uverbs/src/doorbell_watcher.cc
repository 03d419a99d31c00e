#include "wick/internal/uverbs/doorbell_watcher.h"

namespace wick::shim {
namespace {

constexpr absl::Duration kShortestScan = absl::Microseconds(8),
                         kLongestScan = absl::Milliseconds(1);
// For a program whose doorbells the helper has never had to relay.
constexpr absl::Duration kLongestIdleScan = absl::Milliseconds(4);
constexpr absl::Duration kAlertTime = absl::Seconds(1);

// In the order of opening. The first null ends the list.
std::array<std::atomic<DoorbellWatcher*>, kMaxAdapters + 1> open_watchers;

}  // namespace

DoorbellWatcher::DoorbellWatcher(const Hca& hca)
    : backend_(hca.backend()), observer_(hca.channel.observer()) {}

bool DoorbellWatcher::PollAll() {
  bool has_worked = false;
  for (size_t i = 0; DoorbellWatcher* each = open_watchers[i].load(std::memory_order_acquire);
       ++i) {
    has_worked |= each->Poll();
  }
  return has_worked;
}

void DoorbellWatcher::SettleAll() {
  for (size_t i = 0; DoorbellWatcher* each = open_watchers[i].load(std::memory_order_acquire);
       ++i) {
    each->Settle();
  }
}

void DoorbellWatcher::Settle() {
  {
    const internal::Holding lock(mutex);
    RelayedPage::Finds finds;
    for (RelayedPage* page : pages_) page->Scan(finds);
  }
  // A stream of packets could keep the adapter busy for ever.
  constexpr int kMostTurns = 64;
  for (int turn = 0; observer_ != nullptr && turn < kMostTurns; ++turn) {
    if (!observer_->OnEmptyPoll()) break;
  }
}

void DoorbellWatcher::ForgetInherited() { std::ranges::fill(open_watchers, nullptr); }

void DoorbellWatcher::Add(RelayedPage& page) {
  const internal::Holding lock(mutex);
  pages_.push_back(&page);
}

void DoorbellWatcher::Remove(RelayedPage& page) {
  const internal::Holding lock(mutex);
  std::erase(pages_, &page);
}

// The helper must now look in often, also on behalf of a thread that stops polling.
void DoorbellWatcher::AddQueue() {
  if (queues_++ != 0) return;
  *std::ranges::find_if(open_watchers, [this](const DoorbellWatcher* each) {
    return each == this || each == nullptr;
  }) = this;
  backend_.Wake();
}

RelayedPage::Finds DoorbellWatcher::TryScan() {
  RelayedPage::Finds finds;
  if (!mutex.try_lock()) return finds;
  const internal::Holding lock(mutex, std::adopt_lock);
  for (RelayedPage* page : pages_) page->Scan(finds);
  return finds;
}

bool DoorbellWatcher::Poll() {
  if (queues_.load(std::memory_order_relaxed) == 0) return false;
  was_polled_.store(true, std::memory_order_relaxed);
  const bool has_rung = TryScan().any;
  return (observer_ != nullptr && observer_->OnEmptyPoll()) || has_rung;
}

absl::Duration DoorbellWatcher::Scan(absl::Time now) {
  if (queues_ == 0) return absl::InfiniteDuration();
  const RelayedPage::Finds finds = TryScan();
  has_found_any_ |= finds.any;
  // A thread that polls would have found the doorbell in a moment, and a helper that hurried would
  // only take its core. But a thread that arms a CQ is about to sleep.
  const bool is_left_to_pollers = was_polled_.exchange(false) && !finds.arming;
  const bool was_needed = finds.any && !is_left_to_pollers;
  if (was_needed) alert_until_ = now + kAlertTime;
  const bool is_busy = was_needed || (now < due_ && expects_answers() && !is_left_to_pollers);
  const absl::Duration longest = has_found_any_ ? kLongestScan : kLongestIdleScan;
  interval_ = is_busy ? kShortestScan : std::clamp(interval_ * 2, kShortestScan, longest);
  due_ = now + interval_;
  return interval_;
}

}  // namespace wick::shim
