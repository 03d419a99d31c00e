#include "wick/emu/virtual_host.h"

#include <poll.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "absl/strings/str_format.h"
#include "virtual/outside.h"
#include "wick/fw/bar.h"
#include "wick/internal/hosts/slot.h"
#include "wick/status_macros.h"
#include "wick/tap_device.h"

namespace wick::emu {
namespace {

using namespace std::chrono_literals;

// A poll that finds nothing lets time pass, and more each time in a row. So a program can do
// other things between polls before any timer fires, and still reach a time-out quickly.
constexpr Time kFirstIdleStep = 250ns;
constexpr Time kLongestIdleStep = 1ms;
// The clock must not reach kNever, at which all that is not pending would be due.
constexpr Time kLongestWait = kNever / 4;

}  // namespace

// Cheaper than a mutex when, as is usual, only one thread is at work.
class VirtualHost::Lock {
 public:
  void lock() {
    while (taken_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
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
};

class VirtualHost::Function final : public internal::SlotFunction<Lock>, DataPathObserver {
 public:
  Function(std::shared_ptr<VirtualHost> host, Slot& slot)
      : SlotFunction(slot, *host->lock_),
        host_(std::move(host)),
        adapter_(*slot.adapter),
        options_(slot.options),
        runs_at_doorbell_(options_.adapter.fetch != WqeFetch::kLate) {}

  ~Function() override {
    const std::lock_guard guard(lock_);
    slot_.Close();
  }

  absl::StatusOr<UarMapping> MapUar(uint32_t index, bool write_combining) override {
    return SlotFunction::MapUar(index, write_combining && options_.write_combining);
  }

  absl::Time Now() override { return absl::UnixEpoch() + absl::FromChrono(host_->now()); }

  void WaitUntil(absl::Time deadline, int wake_fd) override {
    const std::lock_guard guard(lock_);
    const Time end = std::min(absl::ToChronoNanoseconds(deadline - absl::UnixEpoch()),
                              host_->now_ + kLongestWait);
    if (slot_.interrupted) {
      pollfd pending[] = {{interrupt_fd(), POLLIN, 0}, {wake_fd, POLLIN, 0}};
      slot_.interrupted = poll(pending, std::size(pending), 0) > 0;
    }
    if (host_->has_tap()) {
      return host_->SleepUntil(end, {interrupt_fd(), wake_fd}, slot_.interrupted);
    }
    host_->RunUntil(end, slot_.interrupted);
  }

  DataPathObserver* observer() override { return this; }

 private:
  void BeforeRegister() override {
    if (host_->has_tap()) adapter_.SetClock(host_->outside_->RealNow());
  }

  [[gnu::flatten]] void OnDoorbell(uint32_t uar, uint32_t offset, Bytes bytes) override {
    const std::lock_guard guard(lock_);
    uint64_t at = uint64_t{uar} * fw::kPageSize + offset;
    host_->idle_step_ = kFirstIdleStep;
    if (options_.fragments_copies) [[unlikely]] {
      for (; bytes.size() > 8; at += 8, bytes = bytes.subspan(8)) Write(at, bytes.first(8));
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
    if (host_->fabric_->has_work()) {
      host_->fabric_->Run();
      return true;
    }
    host_->OnIdle();
    return true;
  }

  std::shared_ptr<VirtualHost> host_;
  Adapter& adapter_;
  const FunctionOptions options_;
  const bool runs_at_doorbell_;
};

std::shared_ptr<VirtualHost> VirtualHost::Create(FabricOptions options) {
  return std::shared_ptr<VirtualHost>(new VirtualHost(std::move(options)));
}

VirtualHost::VirtualHost(FabricOptions options)
    : lock_(std::make_unique<Lock>()),
      idle_step_(kFirstIdleStep),
      fabric_(std::make_unique<Fabric>(std::move(options))) {}

VirtualHost::~VirtualHost() = default;

uint32_t VirtualHost::AddNode(const FunctionOptions& options) {
  return AddNodeWithPorts(1, options).value();
}

absl::StatusOr<uint32_t> VirtualHost::AddNodeWithPorts(uint32_t ports,
                                                       const FunctionOptions& options) {
  const std::lock_guard guard(*lock_);
  const auto node = static_cast<uint32_t>(slots_.size() + 1);
  std::vector<std::unique_ptr<Slot>> slots;
  std::vector<Bus*> buses;
  while (buses.size() < ports) {
    buses.push_back(slots.emplace_back(std::make_unique<Slot>(options)).get());
  }
  WICK_ASSIGN_OR_RETURN(const auto functions, fabric_->AddCard(node, options.adapter, buses));
  for (uint32_t i = 0; i < ports; ++i) slots[i]->adapter = functions[i];
  slots_.push_back(std::move(slots));
  return node;
}

absl::StatusOr<std::unique_ptr<PciFunction>> VirtualHost::Open(uint32_t node) {
  return OpenFunction(node, 0);
}

absl::StatusOr<std::unique_ptr<PciFunction>> VirtualHost::OpenFunction(uint32_t node,
                                                                       uint32_t function) {
  const std::lock_guard guard(*lock_);
  if (node == 0 || node > slots_.size()) {
    return absl::NotFoundError(absl::StrFormat("the fabric has no node %d", node));
  }
  if (function >= slots_[node - 1].size()) {
    return absl::NotFoundError(absl::StrFormat("node %d has no function %d", node, function));
  }
  Slot& slot = *slots_[node - 1][function];
  if (slot.interrupt.valid()) {
    return absl::UnavailableError(absl::StrFormat("node %d has an owner already", node));
  }
  WICK_RETURN_IF_ERROR(slot.Open());
  return std::make_unique<Function>(shared_from_this(), slot);
}

Adapter& VirtualHost::adapter(uint32_t node) { return *slots_.at(node - 1).front()->adapter; }

Time VirtualHost::now() const {
  const std::lock_guard guard(*lock_);
  return has_tap() ? std::max(now_, outside_->RealNow()) : now_;
}

VirtualHost::Outside& VirtualHost::outside() {
  if (!outside_) outside_ = std::make_unique<Outside>(*fabric_);
  return *outside_;
}

bool VirtualHost::has_tap() const { return outside_ && outside_->tap.valid(); }

absl::Status VirtualHost::Play(uint32_t node, std::shared_ptr<Replay> replay) {
  const std::lock_guard guard(*lock_);
  if (fabric_->link() != LinkType::kRoce || node == 0 || node > slots_.size()) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the fabric has no node %d with an Ethernet port", node));
  }
  if (has_tap() && replay->options().pace == Pace::kVirtual) {
    return absl::FailedPreconditionError(
        "beside a TAP device there is no virtual clock to play on");
  }
  if (replay->has_ended()) return replay->status();
  outside().players.push_back({node, &adapter(node), std::move(replay)});
  return absl::OkStatus();
}

absl::Status VirtualHost::AttachTap(const std::string& name) {
  const std::lock_guard guard(*lock_);
  if (fabric_->link() != LinkType::kRoce || has_tap()) {
    return absl::FailedPreconditionError("a TAP device needs an Ethernet fabric that has none");
  }
  WICK_ASSIGN_OR_RETURN(auto tap, wick::internal::OpenTap(name));
  outside().AttachTap(std::move(tap));
  RunToRealTime();
  return absl::OkStatus();
}

void VirtualHost::OnIdle() {
  Time end = StartPlayers() + idle_step_;
  if (outside_) {
    if (idle_step_ == kFirstIdleStep) outside_->empty_polls = 0;  // A doorbell has rung.
    if (outside_->IsQuiet()) end = std::max(end, NextDeadline());
  }
  idle_step_ = std::min(idle_step_ * 5 / 4, kLongestIdleStep);
  has_tap() ? RunToRealTime() : RunUntil(end, false, /*most_frames=*/1);
}

Time VirtualHost::StartPlayers() { return outside_ ? outside_->StartPlayers(now_) : now_; }

void VirtualHost::RunToRealTime() {
  RunUntil(outside_->RealNow(), false);
  outside_->ReadTap();
  fabric_->Run();
}

void VirtualHost::SleepUntil(Time deadline, std::pair<int, int> fds, const bool& stop) {
  for (RunToRealTime(); !stop && now_ < deadline; RunToRealTime()) {
    const Time wake = std::min({deadline, NextDeadline(), now_ + kLongestIdleStep});
    const timespec timeout = {0, std::max(wake - now_, Time{}).count()};
    pollfd wanted[] = {
        {fds.first, POLLIN, 0}, {fds.second, POLLIN, 0}, {outside_->tap.get(), POLLIN, 0}};
    lock_->unlock();
    ppoll(wanted, std::size(wanted), &timeout, nullptr);
    lock_->lock();
    if (wanted[0].revents != 0 || wanted[1].revents != 0) return;
  }
}

Time VirtualHost::NextDeadline() {
  return std::min(fabric_->NextDeadline(), outside_ ? outside_->NextFrame() : kNever);
}

void VirtualHost::RunUntil(Time deadline, const bool& stop, uint64_t most_frames) {
  for (fabric_->Run(); !stop && most_frames != 0;) {
    const Time next = NextDeadline();
    if (now_ >= deadline && next > now_) return;
    now_ = std::max(now_, std::min(next, deadline));
    fabric_->AdvanceTo(now_);
    if (outside_) {
      outside_->AwaitRealTime(now_);
      most_frames -= outside_->PlayFrame(now_) ? 1 : 0;
    }
    fabric_->Run();
  }
}

void VirtualHost::RunFor(Time duration) {
  const std::lock_guard guard(*lock_);
  const Time end = StartPlayers() + std::min(duration, kLongestWait);
  has_tap() ? SleepUntil(end, {-1, -1}, false) : RunUntil(end, false);
}

bool VirtualHost::RunUntilIdle(Time limit) {
  const std::lock_guard guard(*lock_);
  const Time end = StartPlayers() + std::min(limit, kLongestWait);
  for (Time next = now_; next != kNever; next = NextDeadline()) {
    has_tap() ? SleepUntil(std::min(next, end), {-1, -1}, false)
              : RunUntil(std::min(next, end), false);
    if (next > end) return false;
  }
  return true;
}

}  // namespace wick::emu
