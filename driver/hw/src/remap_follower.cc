#include "wick/internal/hw/remap_follower.h"

#include "wick/internal/hw/pin_cache.h"
#include "wick/internal/os/signals.h"

namespace wick::internal {

RemapFollower::RemapFollower(std::shared_ptr<RemapTracker> tracker, PinCache& cache,
                             std::recursive_mutex& mutex)
    : tracker_(std::move(tracker)), cache_(cache), mutex_(mutex), cursor_(tracker_->cursor()) {
  cache_.on_pin = [this](uint64_t address, uint64_t size) { tracker_->Watch(address, size); };
  const SignalsBlocked blocked;
  worker_ = std::thread(&RemapFollower::Work, this);
  pthread_setname_np(worker_.native_handle(), "wick-remap");
  tracker_->Add(*this);
}

RemapFollower::~RemapFollower() {
  stopping_ = true;
  for (auto* each : {&asked_, &suspended_, &read_}) each->release();
  tracker_->Remove(*this);
  worker_.join();
}

void RemapFollower::BeforeReading() {
  constexpr auto kPatience = std::chrono::milliseconds(200);
  // Drops answers that came after their wait had been given up.
  while (suspended_.try_acquire()) continue;
  asked_.release();
  if (!stopping_) static_cast<void>(suspended_.try_acquire_for(kPatience));
}

void RemapFollower::Work() {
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
    tracker_->CatchUp(cursor_, [this](const RemapTracker::Range& range) {
      cache_.Invalidate(range.first, range.end - range.first).IgnoreError();
    });
    cache_.Suspend(false).IgnoreError();
  }
}

}  // namespace wick::internal
