#include "wick/emu/virtual_host.h"

#include <poll.h>

#include <mutex>
#include <thread>

#include "absl/strings/str_format.h"
#include "virtual/function.h"
#include "wick/node_address.h"
#include "wick/status_macros.h"
#include "wick/tap_device.h"

namespace wick::emu {

VirtualHost::Turn::Turn(VirtualHost& host) : host_(host) {
  if (host.meter_ && !host.has_tap()) host.RunUntil(host.now_ + host.meter_->OnEntering(), false);
}

VirtualHost::Turn::~Turn() {
  if (host_.alarm_) {
    const Outside* const outside = host_.outside_.get();
    const Time next = host_.fabric_->has_work() ? host_.now_ : host_.NextDeadline();
    // A test may give a station work at any time, and a replay has no deadline until it starts.
    const bool is_scripted =
        outside != nullptr && !(outside->stations.empty() && outside->players.empty());
    host_.alarm_->Set(!host_.has_tap() ? (next != kNever || is_scripted ? Alarm::kAtOnce : kNever)
                      : next != kNever ? next + outside->tap_epoch
                                       : kNever);
  }
  if (host_.meter_) host_.meter_->OnLeaving();
}

std::shared_ptr<VirtualHost> VirtualHost::Create(FabricOptions options) {
  return Create(std::move(options), {});
}

std::shared_ptr<VirtualHost> VirtualHost::Create(FabricOptions options, const HostOptions& host) {
  return std::shared_ptr<VirtualHost>(new VirtualHost(std::move(options), host));
}

VirtualHost::VirtualHost(FabricOptions options, const HostOptions& host)
    : options_(host), lock_(std::make_unique<Lock>()), idle_step_(kFirstIdleStep) {
  const bool is_exact = host.program_time || options.ethernet_timing;
  fabric_ = std::make_unique<Fabric>(std::move(options));
  if (is_exact) outside().is_exact = true;
  if (host.program_time && host.program_time->measured) meter_ = std::make_unique<Meter>();
}

VirtualHost::~VirtualHost() = default;

uint32_t VirtualHost::AddNode(const FunctionOptions& options) {
  return AddNodeWithPorts(options.adapter.profile.ports, options).value();
}

absl::StatusOr<uint32_t> VirtualHost::AddNodeWithPorts(uint32_t ports,
                                                       const FunctionOptions& options) {
  const std::lock_guard guard(*lock_);
  const auto node = static_cast<uint32_t>(options_.first_node + slots_.size());
  std::vector<std::unique_ptr<Slot>> slots;
  WICK_RETURN_IF_ERROR(PlugCard(node, ports, options, slots));
  slots_.push_back(std::move(slots));
  return node;
}

absl::Status VirtualHost::AddCard(uint32_t node, uint32_t ports, const FunctionOptions& options) {
  const std::lock_guard guard(*lock_);
  auto* const slots = FindNode(node);
  if (slots == nullptr) {
    return absl::NotFoundError(absl::StrFormat("the fabric has no node %d", node));
  }
  return PlugCard(node, ports, options, *slots);
}

absl::Status VirtualHost::PlugCard(uint32_t node, uint32_t ports, const FunctionOptions& options,
                                   std::vector<std::unique_ptr<Slot>>& slots) {
  if (options.adapter.virtual_functions > wick::internal::kMaxVirtualFunctions) {
    return absl::InvalidArgumentError(absl::StrFormat("a port has at most %d virtual functions",
                                                      wick::internal::kMaxVirtualFunctions));
  }
  std::vector<std::unique_ptr<Slot>> added;
  std::vector<Bus*> buses;
  while (buses.size() < size_t{ports} * (1 + options.adapter.virtual_functions)) {
    buses.push_back(added.emplace_back(std::make_unique<Slot>(options)).get());
  }
  WICK_ASSIGN_OR_RETURN(const auto functions, fabric_->AddCard(node, options.adapter, buses));
  for (size_t i = 0; i < added.size(); ++i) {
    added[i]->adapter = functions[i];
    added[i]->is_virtual = i >= ports;
    slots.push_back(std::move(added[i]));
  }
  return absl::OkStatus();
}

absl::Status VirtualHost::ChangeCable(uint32_t node, uint32_t port, const CableChange& change) {
  const std::lock_guard guard(*lock_);
  const Turn turn(*this);
  return fabric_->ChangeCable(node, port, change);
}

absl::StatusOr<std::unique_ptr<PciFunction>> VirtualHost::Open(uint32_t node) {
  return OpenFunction(node, 0);
}

absl::StatusOr<std::unique_ptr<PciFunction>> VirtualHost::OpenFunction(uint32_t node,
                                                                       uint32_t function) {
  const std::lock_guard guard(*lock_);
  const auto* const slots = FindNode(node);
  if (slots == nullptr) {
    return absl::NotFoundError(absl::StrFormat("the fabric has no node %d", node));
  }
  if (function >= slots->size()) {
    return absl::NotFoundError(absl::StrFormat("node %d has no function %d", node, function));
  }
  Slot& slot = *(*slots)[function];
  if (slot.interrupt.valid()) {
    return absl::UnavailableError(absl::StrFormat("node %d has an owner already", node));
  }
  if (slot.is_virtual && slot.adapter->ConfigRead(PCI_VENDOR_ID, 4) == ~0U) {
    return absl::NotFoundError(absl::StrFormat(
        "function %d of node %d is a virtual one, which its physical function has not enabled",
        function, node));
  }
  WICK_RETURN_IF_ERROR(slot.Open());
  return std::make_unique<Function>(shared_from_this(), slot);
}

std::vector<std::unique_ptr<VirtualHost::Slot>>* VirtualHost::FindNode(uint32_t node) {
  const uint32_t index = node - options_.first_node;
  return index < slots_.size() ? &slots_[index] : nullptr;
}

Adapter& VirtualHost::adapter(uint32_t node) { return AdapterOf(node, 0); }

Adapter& VirtualHost::AdapterOf(uint32_t node, uint32_t function) {
  return *slots_.at(node - options_.first_node).at(function)->adapter;
}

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
  if (fabric_->link() != LinkType::kRoce || FindNode(node) == nullptr) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the fabric has no node %d with an Ethernet port", node));
  }
  if (has_tap() && replay->options().pace == Pace::kVirtual) {
    return absl::FailedPreconditionError(
        "beside a TAP device there is no virtual clock to play on");
  }
  if (replay->has_ended()) return replay->status();
  const Turn turn(*this);
  outside().players.push_back({node, &adapter(node), std::move(replay)});
  outside().has_played = true;
  return absl::OkStatus();
}

absl::Status VirtualHost::AddStation(const std::shared_ptr<OutsideStation>& station) {
  const std::lock_guard guard(*lock_);
  if (fabric_->link() != LinkType::kRoce)
    return absl::FailedPreconditionError("a peer needs an Ethernet fabric");
  const Turn turn(*this);
  outside().stations.push_back(station);
  outside().is_exact = true;
  station->AdvanceTo(now_, *fabric_);
  return absl::OkStatus();
}

int VirtualHost::PendingWorkFd() {
  const Turn turn(*this);
  if (!alarm_) {
    auto made = std::make_unique<Alarm>(has_tap() ? outside_->tap.get() : -1);
    if (made->fd() < 0) return DataPathObserver::kNoDescriptorLeft;
    alarm_ = std::move(made);
  }
  for (const auto& slots : slots_) {
    for (const auto& slot : slots) {
      if (slot->rings_slowly != nullptr) *slot->rings_slowly = true;
    }
  }
  return alarm_->fd();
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
  if (options_.is_stepped) return;
  const Time start = StartPlayers();
  Time end = start + idle_step_;
  if (outside_) {
    if (idle_step_ == kFirstIdleStep) outside_->empty_polls = 0;  // A doorbell has rung.
    const bool is_quiet = outside_->IsQuiet();
    if (is_quiet && outside_->PlaysOnVirtualClock()) end = std::max(end, NextDeadline());
    if (outside_->is_exact) {
      // A program that only waits sees what comes next at the moment that it comes.
      const Time least = start + options_.program_time.value_or(ProgramTime()).per_empty_poll;
      end = is_quiet ? std::max(least, std::min(end, NextDeadline())) : least;
    }
  }
  idle_step_ = std::min(idle_step_ * 5 / 4, kLongestIdleStep);
  has_tap() ? RunToRealTime() : RunUntil(end, false, Runner::kPoll);
}

Time VirtualHost::StartPlayers() {
  const Time first = outside_ ? outside_->StartPlayers(now_) : kNever;
  if (first == kNever) return now_;
  for (const auto& slots : slots_) {
    for (const auto& slot : slots) slot->adapter->RestartFaults(first);
  }
  return first;
}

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

Time VirtualHost::NextDeadline(bool with_replays) {
  const Time next = fabric_->NextDeadline();
  if (!outside_) return next;
  return std::min(
      {next, outside_->NextOfStations(), with_replays ? outside_->NextFrame() : kNever});
}

Time VirtualHost::NextEvent() {
  const std::lock_guard guard(*lock_);
  return fabric_->has_work() ? now_ : NextDeadline();
}

void VirtualHost::RunUntil(Time deadline, const bool& stop, Runner runner) {
  const bool spares_frames = outside_ && runner != Runner::kTest && !options_.program_time;
  for (fabric_->Run(); !stop;) {
    Time next = NextDeadline();
    const bool is_held = spares_frames &&
                         outside_->NextFrame() <= std::max(now_, std::min(next, deadline)) &&
                         outside_->HoldsNextFrame();
    if (is_held) {
      // The clock stands still for the queue's thread, unless a wait needs a timer of the fabric's.
      next = NextDeadline(/*with_replays=*/false);
      if (next > (runner == Runner::kWait ? std::max(now_, deadline) : now_))
        return lock_->LetOthersIn();
    }
    if (now_ >= deadline && next > now_) return;
    now_ = std::max(now_, std::min(next, deadline));
    fabric_->AdvanceTo(now_);
    bool has_played = false;
    if (outside_) {
      if (outside_->is_exact && next <= now_) outside_->empty_polls = 0;
      outside_->AwaitRealTime(now_);
      outside_->AdvanceStations(now_);
      has_played = !is_held && outside_->PlayFrame(now_);
    }
    fabric_->Run();
    if (has_played && spares_frames && runner == Runner::kPoll) return;
  }
}

void VirtualHost::RunFor(Time duration) {
  const std::lock_guard guard(*lock_);
  const Turn turn(*this);
  const Time end = StartPlayers() + std::min(duration, kLongestWait);
  has_tap() ? SleepUntil(end, {-1, -1}, false) : RunUntil(end, false);
}

std::vector<uint32_t> VirtualHost::Step(Time end) {
  const std::lock_guard guard(*lock_);
  std::vector<uint32_t> nodes;
  fabric_->Run();
  // A post may have completed at once, and its adapter goes to sleep when time passes.
  fabric_->ListActiveNodes(nodes);
  now_ = std::max(now_, std::min({NextDeadline(), end, now_ + kLongestWait}));
  fabric_->AdvanceTo(now_);
  if (outside_) outside_->AdvanceStations(now_);
  fabric_->Run();
  fabric_->ListActiveNodes(nodes);
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  return nodes;
}

bool VirtualHost::RunUntilIdle(Time limit) {
  const std::lock_guard guard(*lock_);
  const Turn turn(*this);
  const Time end = StartPlayers() + std::min(limit, kLongestWait);
  for (Time next = now_; next != kNever; next = NextDeadline()) {
    has_tap() ? SleepUntil(std::min(next, end), {-1, -1}, false)
              : RunUntil(std::min(next, end), false);
    if (next > end) return false;
  }
  return true;
}

}  // namespace wick::emu
