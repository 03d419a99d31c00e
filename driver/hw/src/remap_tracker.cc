#include "wick/internal/hw/remap_tracker.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "wick/driver/internal/remap_probe.h"
#include "wick/internal/os/memory_areas.h"
#include "wick/internal/os/signals.h"
#include "wick/status_macros.h"

namespace wick::internal {
namespace {

// A registration cache reads the epoch at each hit, so nothing that changes often may share its
// line.
struct alignas(64) {
  std::atomic<uint64_t> epoch = 0, forks = 0;
} process_counts;

absl::StatusOr<UniqueFd> OpenEvents() {
  // Asking for a userfaultfd would make Valgrind print a warning at every opening of a device.
  if (const char* loaded = getenv("LD_PRELOAD"); loaded != nullptr && strstr(loaded, "vgpreload")) {
    return absl::UnimplementedError("Valgrind has no userfaultfd");
  }
  UniqueFd fd(
      static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY)));
  uffdio_api api = {UFFD_API,
                    UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
                        UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_PAGEFAULT_FLAG_WP,
                    0};
  if (fd.valid() && ioctl(fd.get(), UFFDIO_API, &api) == 0) return fd;
  return absl::ErrnoToStatus(errno, "the host refuses userfaultfd");
}

std::pair<dev_t, ino_t> IdentityOf(int fd) {
  struct stat file = {};
  fstat(fd, &file);
  return {file.st_dev, file.st_ino};
}

}  // namespace

static_assert(kRemapProbe == UFFDIO_WRITEPROTECT &&
              sizeof(kRemapProbeArgument) == sizeof(uffdio_writeprotect));

#ifndef __x86_64__
bool IsRemappingQuiet(int events) {
  return syscall(SYS_ioctl, events, kRemapProbe, kRemapProbeArgument) != 0 && errno == EINVAL;
}
#endif

bool AwaitBriefly(absl::FunctionRef<bool()> is_done, uint64_t most_naps) {
  constexpr int kYields = 16;
  for (int i = 0; i < kYields; ++i) {
    if (is_done()) return true;
    std::this_thread::yield();
  }
  // A yield does not let a thread of a lower priority run.
  for (; most_naps != 0; --most_naps) {
    if (is_done()) return true;
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  return false;
}

struct RemapTracker::Registry {
  std::mutex mutex;
  RemapTracker* tracker = nullptr;
  size_t users = 0;
  // For a forked child, which may have been made at any point of a change to the others.
  std::atomic<int> fd = -1;
  std::pair<dev_t, ino_t> identity;
  Registry* parents = nullptr;  // Keeps it from being reported as a leak.
};

RemapTracker::Registry*& RemapTracker::registry() {
  static Registry* current = [] {
    pthread_atfork(nullptr, nullptr, AfterForkInChild);
    return new Registry;
  }();
  return current;
}

void RemapTracker::AfterForkInChild() {
  ++process_counts.forks;
  ++process_counts.epoch;
  Registry* parents = registry();
  // While the child held the userfaultfd, the parent's mappings would stay registered, even with
  // nobody to read. The shim has closed its own already.
  if (parents->fd >= 0 && IdentityOf(parents->fd) == parents->identity) close(parents->fd);
  registry() = new Registry;
  registry()->parents = parents;
}

const std::atomic<uint64_t>& RemapTracker::epoch() { return process_counts.epoch; }

uint64_t RemapTracker::CountForks() {
  registry();
  return process_counts.forks;
}

absl::Status RemapTracker::Probe() { return OpenEvents().status(); }

// The last user stops the tracker under the lock, so that no second one starts while it has the
// mappings.
absl::StatusOr<std::shared_ptr<RemapTracker>> RemapTracker::Share() {
  Registry& shared = *registry();
  std::unique_lock lock(shared.mutex);
  if (shared.users == 0) {
    WICK_ASSIGN_OR_RETURN(UniqueFd events, OpenEvents());
    WICK_ASSIGN_OR_RETURN(UniqueFd stop, MakeEventFd());
    shared.identity = IdentityOf(events.get());
    shared.tracker = new RemapTracker(std::move(events), std::move(stop));
    shared.fd = shared.tracker->events_.get();
  }
  ++shared.users;
  RemapTracker* tracker = shared.tracker;
  lock.unlock();
  return std::shared_ptr<RemapTracker>(tracker, [&shared](RemapTracker* unused) {
    if (&shared != registry()) return;
    const std::lock_guard guard(shared.mutex);
    if (--shared.users != 0) return;
    delete unused;
    shared.fd = -1;
  });
}

RemapTracker::RemapTracker(UniqueFd events, UniqueFd stop)
    : events_(std::move(events)), stop_(std::move(stop)) {
  // A handler that ran on the reader could remap, and then wait for itself.
  const SignalsBlocked blocked;
  reader_ = std::thread(&RemapTracker::Read, this);
  pthread_setname_np(reader_.native_handle(), "wick-remap");
  // A thread's start may allocate.
  AwaitBriefly([this] { return is_running_.load(); });
}

RemapTracker::~RemapTracker() {
  // A child that was made without libc's fork may still hold the descriptor.
  for (const auto& [first, watched] : watched_) {
    uffdio_range range = {first, watched.end - first};
    ioctl(events_.get(), UFFDIO_UNREGISTER, &range);
  }
  is_running_ = false;  // From here on, the reader may close `events_`.
  eventfd_write(stop_.get(), 1);
  reader_.join();
}

void RemapTracker::Add(Listener& listener) {
  const SignalsBlocked blocked;
  const std::lock_guard lock(listeners_mutex_);
  listener.next_ = std::exchange(listeners_, &listener);
}

void RemapTracker::Remove(Listener& listener) {
  const SignalsBlocked blocked;
  const std::lock_guard lock(listeners_mutex_);
  Listener** link = &listeners_;
  while (*link != &listener) link = &(*link)->next_;
  *link = listener.next_;
}

// A whole mapping is registered, since splitting one would make mremap refuse it. Nothing is ever
// write-protected, so that mode brings no faults.
bool RemapTracker::Watch(uint64_t address, uint64_t size) {
  const uint64_t end = address + size;
  const std::lock_guard lock(watched_mutex_);
  CatchUp(watched_cursor_, [this](const Range& range) {
    if (!range.stays_mapped) ForgetWatched(range.first, range.end);
  });
  if (const std::optional<bool> known = FindWatched(address, end)) return *known;

  std::vector<uint64_t> registered;  // An address in each.
  MemoryAreas before;
  for (uint64_t next = address; next < end;) {
    const std::optional<MemoryArea> area = before.From(next);
    if (!area || area->start >= end) break;
    uffdio_register request = {{area->start, area->end - area->start}, UFFDIO_REGISTER_MODE_WP, 0};
    if (ioctl(events_.get(), UFFDIO_REGISTER, &request) == 0) {
      registered.push_back(std::max<uint64_t>(next, area->start));
    }
    next = area->end;
  }
  if (registered.empty()) return false;
  // Another thread may have unmapped a part in between, unheard. So the bounds are taken anew.
  MemoryAreas after;
  uint64_t noted_end = 0;
  for (const uint64_t inside : registered) {
    if (inside < noted_end) continue;
    const std::optional<MemoryArea> area = after.From(inside);
    if (!area || area->start > inside) break;
    ForgetWatched(area->start, noted_end = area->end);
    watched_[area->start] = {area->end, area->is_private_anonymous};
  }
  return FindWatched(address, end).value_or(false);
}

std::optional<bool> RemapTracker::FindWatched(uint64_t first, uint64_t end) const {
  bool is_private_anonymous = true;
  while (first < end) {
    const auto after = watched_.upper_bound(first);
    if (after == watched_.begin()) return std::nullopt;
    const Watched& watched = std::prev(after)->second;
    if (watched.end <= first) return std::nullopt;
    is_private_anonymous &= watched.is_private_anonymous;
    first = watched.end;
  }
  return is_private_anonymous;
}

// What is left of a mapping stays registered.
void RemapTracker::ForgetWatched(uint64_t first, uint64_t end) {
  for (auto after = watched_.lower_bound(end); after != watched_.begin();) {
    const auto each = std::prev(after);
    if (each->second.end <= first) return;
    if (each->second.end > end) watched_[end] = each->second;
    if (each->first < first) {
      each->second.end = first;
      return;
    }
    after = watched_.erase(each);
  }
}

void RemapTracker::CatchUp(uint64_t& cursor, absl::FunctionRef<void(const Range&)> apply) const {
  const uint64_t begun = readings_begun_;
  AwaitBriefly([&] { return readings_ended_ >= begun; });
  for (const uint64_t end = logged_; cursor != end; ++cursor) {
    const LoggedRange& logged = log_[cursor % kLogSize];
    const Range range = {logged.first, logged.end, logged.stays_mapped};
    if (logged_ - cursor >= kLogSize) {
      // It has been overwritten, so anything may have changed.
      cursor = end;
      return apply({0, UINT64_MAX});
    }
    apply(range);
  }
}

// The reader makes its system calls itself, since a preloaded library's wrappers may take locks.
void RemapTracker::Read() {
  is_running_ = true;
  while (is_running_) {
    pollfd polled[] = {{events_.get(), POLLIN, 0}, {stop_.get(), POLLIN, 0}};
    if (syscall(SYS_ppoll, polled, std::size(polled), nullptr, nullptr, 0) <= 0) continue;
    if (polled[1].revents == POLLIN) continue;
    if (polled[1].revents != 0) break;
    const std::lock_guard lock(listeners_mutex_);
    for (Listener* each = listeners_; each != nullptr; each = each->next_) each->BeforeReading();
    LogEvents();
    for (Listener* each = listeners_; each != nullptr; each = each->next_) each->AfterReading();
  }
  // Closed here, so that freeing this thread's own stack raises no event that nobody would read.
  events_ = {};
}

// A call returns as soon as its event is read, and so before its range is in the log.
void RemapTracker::LogEvents() {
  ++readings_begun_;
  ++process_counts.epoch;
  std::array<uffd_msg, 16> events{};
  const long bytes = syscall(SYS_read, events_.get(), events.data(), sizeof(events));
  for (const uffd_msg& event : std::span(events).first(std::max(bytes, 0L) / sizeof(uffd_msg))) {
    const auto& moved = event.arg.remap;
    const bool has_moved = event.event == UFFD_EVENT_REMAP;
    LoggedRange& range = log_[logged_ % kLogSize];
    range.first = has_moved ? moved.from : event.arg.remove.start;
    range.end = has_moved ? moved.from + moved.len : event.arg.remove.end;
    range.stays_mapped = event.event == UFFD_EVENT_REMOVE;
    ++logged_;
  }
  ++readings_ended_;
}

}  // namespace wick::internal
