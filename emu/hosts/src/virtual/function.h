// A PCI function of the in-process host, as its driver sees it.
#pragma once

#include <poll.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "virtual/alarm.h"
#include "virtual/meter.h"
#include "virtual/outside.h"
#include "wick/fw/bar.h"
#include "wick/internal/hosts/slot.h"

namespace wick::emu {

// A poll that finds nothing lets time pass, and more each time in a row. So a program can do
// other things between polls before any timer fires, and still reach a time-out quickly.
inline constexpr Time kFirstIdleStep = std::chrono::nanoseconds(250);
inline constexpr Time kLongestIdleStep = std::chrono::milliseconds(1);
// The clock must not reach kNever, at which all that is not pending would be due.
inline constexpr Time kLongestWait = kNever / 4;

// Cheaper than a mutex when, as is usual, only one thread is at work.
class VirtualHost::Lock {
 public:
  void lock() {
    while (taken_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  }
  void LetOthersIn() {
    unlock();
    std::this_thread::yield();
    lock();
  }
  void unlock() { taken_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> taken_ = false;
};

class VirtualHost::Slot final : public internal::Slot {
 public:
  explicit Slot(const FunctionOptions& function_options)
      : internal::Slot(function_options.max_mappings, function_options.memlock_bytes),
        options(function_options) {}

  const FunctionOptions options;
  bool is_virtual = false;
  bool* rings_slowly = nullptr;  // That of its Function, while it is open.
};

// A program's call into the host, under its lock. It charges the time that the program has spent
// since its last one, and leaves the alarm set for whatever is still to do.
class VirtualHost::Turn {
 public:
  explicit Turn(VirtualHost& host);
  Turn(const Turn&) = delete;
  ~Turn();

 private:
  VirtualHost& host_;
};

class VirtualHost::Function final : public internal::SlotFunction<Lock>, DataPathObserver {
 public:
  Function(std::shared_ptr<VirtualHost> host, Slot& slot)
      : SlotFunction(slot, *host->lock_),
        host_(std::move(host)),
        adapter_(*slot.adapter),
        options_(slot.options),
        runs_at_doorbell_(options_.adapter.fetch != WqeFetch::kLate),
        rings_slowly_(options_.fragments_copies || host_->meter_ || host_->alarm_),
        own_slot_(slot) {
    slot.rings_slowly = &rings_slowly_;
  }

  ~Function() override {
    const std::lock_guard guard(lock_);
    own_slot_.rings_slowly = nullptr;
    slot_.Close();
  }

  absl::StatusOr<UarMapping> MapUar(uint32_t index, bool write_combining) override {
    return SlotFunction::MapUar(index, write_combining && options_.write_combining);
  }

  absl::Time Now() override { return absl::UnixEpoch() + absl::FromChrono(host_->now()); }

  void WaitUntil(absl::Time deadline, int wake_fd) override {
    const std::lock_guard guard(lock_);
    const Turn turn(*host_);
    const Time end = std::min(absl::ToChronoNanoseconds(deadline - absl::UnixEpoch()),
                              host_->now_ + kLongestWait);
    if (slot_.interrupted) {
      pollfd pending[] = {{interrupt_fd(), POLLIN, 0}, {wake_fd, POLLIN, 0}};
      slot_.interrupted = poll(pending, std::size(pending), 0) > 0;
    }
    if (host_->has_tap()) {
      return host_->SleepUntil(end, {interrupt_fd(), wake_fd}, slot_.interrupted);
    }
    host_->RunUntil(end, slot_.interrupted, Runner::kWait);
  }

  DataPathObserver* observer() override { return this; }

 private:
  void BeforeRegister() override {
    if (host_->has_tap()) adapter_.SetClock(host_->outside_->RealNow());
  }

  [[gnu::flatten]] void OnDoorbell(uint32_t uar, uint32_t offset, Bytes bytes) override {
    const std::lock_guard guard(lock_);
    const uint64_t at = uint64_t{uar} * fw::kPageSize + offset;
    if (rings_slowly_) [[unlikely]]
      return RingSlowly(at, bytes);
    host_->idle_step_ = kFirstIdleStep;
    Write(at, bytes);
  }

  [[gnu::noinline]] void RingSlowly(uint64_t at, Bytes bytes) {
    const Turn turn(*host_);
    host_->idle_step_ = kFirstIdleStep;
    for (; options_.fragments_copies && bytes.size() > 8; at += 8, bytes = bytes.subspan(8)) {
      Write(at, bytes.first(8));
    }
    Write(at, bytes);
  }

  WICK_INLINE void Write(uint64_t offset, Bytes bytes) {
    if (!runs_at_doorbell_) return adapter_.BarWrite(offset, bytes);
    Fabric& fabric = *host_->fabric_;
    if (fabric.has_work() || fabric.is_watched() || !adapter_.SendAtOnce(offset, bytes)) {
      adapter_.BarWrite(offset, bytes);
    }
    fabric.Run();
  }

  bool OnEmptyPoll() override {
    const std::lock_guard guard(lock_);
    const Turn turn(*host_);
    if (host_->fabric_->has_work()) {
      host_->fabric_->Run();
      return true;
    }
    host_->OnIdle();
    return true;
  }

  bool charges_for_frames() const override { return host_->options_.program_time.has_value(); }

  void OnFramePolled() override {
    const std::lock_guard guard(lock_);
    const Turn turn(*host_);
    host_->RunUntil(host_->now_ + host_->options_.program_time.value_or(ProgramTime()).per_poll,
                    false);
    host_->outside_->empty_polls = 0;
  }

  int PendingWorkFd() override {
    const std::lock_guard guard(lock_);
    return host_->PendingWorkFd();
  }

  std::shared_ptr<VirtualHost> host_;
  Adapter& adapter_;
  const FunctionOptions options_;
  const bool runs_at_doorbell_;
  bool rings_slowly_;  // Whether a doorbell takes more than one plain write.
  Slot& own_slot_;
};

}  // namespace wick::emu
