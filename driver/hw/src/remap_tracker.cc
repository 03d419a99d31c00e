#include "wick/internal/hw/remap_tracker.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <fstream>

#include "wick/internal/hw/pin_cache.h"
#include "wick/internal/os/signals.h"

namespace wick::internal {
namespace {

constexpr auto kPatience = std::chrono::milliseconds(200);

absl::StatusOr<UniqueFd> OpenEvents() {
  // Asking would make it print a warning at every opening of a device.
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

}  // namespace

absl::Status RemapTracker::Probe() { return OpenEvents().status(); }

absl::StatusOr<std::unique_ptr<RemapTracker>> RemapTracker::Start(PinCache& cache,
                                                                  std::recursive_mutex& mutex) {
  WICK_ASSIGN_OR_RETURN(UniqueFd events, OpenEvents());
  WICK_ASSIGN_OR_RETURN(UniqueFd stop, MakeEventFd());
  return std::unique_ptr<RemapTracker>(
      new RemapTracker(cache, mutex, std::move(events), std::move(stop)));
}

RemapTracker::RemapTracker(PinCache& cache, std::recursive_mutex& mutex, UniqueFd events,
                           UniqueFd stop)
    : cache_(cache), mutex_(mutex), events_(std::move(events)), stop_(std::move(stop)) {
  // A handler that ran on the reader could remap, and then wait for itself.
  const SignalsBlocked blocked;
  reader_ = std::thread(&RemapTracker::Read, this);
  worker_ = std::thread(&RemapTracker::Work, this);
  for (std::thread* each : {&reader_, &worker_}) {
    pthread_setname_np(each->native_handle(), "wick-remap");
  }
}

RemapTracker::~RemapTracker() {
  stopping_ = true;
  asked_.release();
  read_.release();
  worker_.join();
  // A forked child may still hold the descriptor, and a remapping would then wait for ever.
  for (const auto& [first, end] : seen_) {
    uffdio_range range = {first, end - first};
    ioctl(events_.get(), UFFDIO_UNREGISTER, &range);
  }
  eventfd_write(stop_.get(), 1);
  reader_.join();
}

// A whole mapping is registered, since splitting one would make mremap refuse it. Nothing is ever
// write-protected, so that mode brings no faults.
void RemapTracker::Watch(uint64_t address, uint64_t size) {
  const auto after = seen_.upper_bound(address);
  if (after != seen_.begin() && std::prev(after)->second >= address + size) return;
  std::ifstream maps("/proc/thread-self/maps");
  uint64_t first = 0, end = 0;
  char dash = 0;
  for (std::string rest; maps >> std::hex >> first >> dash >> end && std::getline(maps, rest);) {
    if (end <= address || first >= address + size) continue;
    uffdio_register request = {{first, end - first}, UFFDIO_REGISTER_MODE_WP, 0};
    ioctl(events_.get(), UFFDIO_REGISTER, &request);
    seen_[first] = end;
  }
}

void RemapTracker::Read() {
  for (;;) {
    pollfd polled[] = {{events_.get(), POLLIN, 0}, {stop_.get(), POLLIN, 0}};
    if (poll(polled, std::size(polled), -1) <= 0) continue;
    if (polled[1].revents != 0) break;
    // Drops answers that came after their wait had been given up.
    while (suspended_.try_acquire()) continue;
    asked_.release();
    if (!stopping_) static_cast<void>(suspended_.try_acquire_for(kPatience));
    for (uffd_msg event{}; read(events_.get(), &event, sizeof(event)) == sizeof(event);) {
      const auto& moved = event.arg.remap;
      ranges_[ranges_read_ % kMaxRanges] =
          event.event == UFFD_EVENT_REMAP ? Range{moved.from, moved.from + moved.len}
                                          : Range{event.arg.remove.start, event.arg.remove.end};
      ++ranges_read_;
    }
    read_.release();
  }
  // Closed here, so that freeing this thread's own stack raises no event that nobody would read.
  events_ = {};
}

void RemapTracker::Work() {
  for (;;) {
    asked_.acquire();
    std::unique_lock lock(mutex_, std::defer_lock);
    while (!stopping_ && !lock.try_lock())
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    if (stopping_) return;
    // A failure stays with the device, whose next call reports it.
    cache_.Suspend(true).IgnoreError();
    suspended_.release();
    read_.acquire();
    ApplyRanges();
    cache_.Suspend(false).IgnoreError();
  }
}

void RemapTracker::ApplyRanges() {
  for (; ranges_applied_ != ranges_read_; ++ranges_applied_) {
    Range range = ranges_[ranges_applied_ % kMaxRanges];
    // The list of ranges has overflowed, so some were lost.
    if (ranges_read_ - ranges_applied_ >= kMaxRanges) range = {0, ~uint64_t{0}};
    cache_.Invalidate(range.first, range.end - range.first).IgnoreError();
    // What is left of a mapping stays registered, and is looked at again when it is next used.
    std::erase_if(seen_, [&](const auto& each) {
      return each.first < range.end && range.first < each.second;
    });
  }
}

}  // namespace wick::internal
