#include "kernel/hca.h"

#include <infiniband/verbs.h>

#include "cm/manager.h"
#include "kernel/helper_thread.h"
#include "netlink/resources.h"
#include "paging/pager.h"
#include "uverbs/clock_pages.h"
#include "uverbs/devx_objects.h"
#include "uverbs/xrc.h"

namespace wick::shim {
namespace {

constexpr absl::Duration kCheckupInterval = absl::Milliseconds(100);
constexpr absl::Duration kSweepInterval = absl::Seconds(1);

DeviceOptions OptionsFor(const Settings& settings, uint32_t index) {
  // The program's doorbells reach the adapter as plain ones.
  return {.roce_address = Ipv4Gid(settings.adapters[index].address),
          .blueflame = false,
          // The emulator's DMA goes by address, so it follows a remapping by itself.
          .track_remapping = settings.has_real_adapter(),
          .established_events = true,
          .on_warning = Say};
}

}  // namespace

Hca::Hca(Kernel& owner, uint32_t adapter_index)
    : kernel(owner),
      index(adapter_index),
      backend_(Backend::Open(kernel.run, index, OptionsFor(*kernel.run.settings, index))),
      state(*StateOf(backend_->device())),
      channel(static_cast<internal::PciChannel&>(*state.channel)),
      port(*backend_, kernel.run.settings->adapters[index]),
      doorbells(std::make_unique<DoorbellWatcher>(*backend_)),
      clock(std::make_unique<ClockPages>(*this)),
      xrc(std::make_unique<XrcDomains>(*this)) {
  // The driver may find events in the middle of any command, where no object should change.
  channel.on_event = [this](const fw::Eqe& event) {
    if (events_.empty() && std::this_thread::get_id() != helper_) backend_->Wake();
    events_.push_back(event);
  };
}

Hca::~Hca() = default;

bool Hca::has_paging() const {
  return info().paging && (info().tracks_remapping || !state.options.track_remapping);
}

void Hca::StartHelper() {
  StartHelperThread(kernel.run, [this] { Help(); });
}

void Hca::FollowInterface() {
  port.FollowInterface();
  const std::optional<Backend::PortWishes> wishes = backend_->port_wishes();
  if (wishes != std::exchange(announced_, wishes)) {
    kernel.netlink_sockets.AnnounceLink(kernel.run, index);
  }
}

void Hca::Help() {
  helper_ = std::this_thread::get_id();
  bool expects_answers = false;
  for (absl::Duration nap = absl::ZeroDuration();;) {
    const bool may_have_events = backend_->Wait(nap, expects_answers);
    const std::lock_guard guard(kernel.mutex);
    const internal::Lock driver_guard(state.mutex);
    nap = absl::Milliseconds(1);
    // After a failure, what was to be sent is lost, as on a wire.
    CatchErrno([&] {
      nap = Serve(may_have_events);
      expects_answers = doorbells->expects_answers();
      return 0;
    });
  }
}

// Gives how long the helper may sleep.
absl::Duration Hca::Serve(bool may_have_events) {
  const absl::Time now = channel.Now();
  const bool is_checkup = now >= next_checkup_;
  absl::Status health = may_have_events || is_checkup ? state.Progress() : absl::OkStatus();
  while (!events_.empty()) {
    const fw::Eqe event = events_.front();
    events_.pop_front();
    Dispatch(event);
  }
  if (backend_->IsLost()) health = absl::UnavailableError("the fabric's service has gone");
  if (!health.ok() && !std::exchange(has_failed_, true)) {
    Say("mlx5_" + std::to_string(index) + " has failed: " + std::string(health.message()));
    Broadcast(0, IBV_EVENT_DEVICE_FATAL);
    kernel.connections().OnFailure(*this);
  }
  if (!has_failed_) {
    FollowInterface();
    backend_->AnswerCensus(
        [this](uint32_t pid) { return netlink::ResourcesOfProcess(*this, pid); });
  }
  if (is_checkup) {
    next_checkup_ = now + kCheckupInterval;
    ExitIfOnlyHelpersAreLeft();
    clock->Update();
    kernel.connections().FireTimers();
  }
  if (now >= next_sweep_) {
    next_sweep_ = now + kSweepInterval;
    backend_->PublishCounters();
    kernel.ForgetReleased(/*devices_only=*/true);
  }
  if (state.pager && state.pager->has_advice()) backend_->Wake();
  const absl::Duration nap = std::min(doorbells->Scan(now), next_checkup_ - now);
  return kernel.FlushEvents() ? nap : std::min(nap, absl::Milliseconds(1));
}

void Hca::Dispatch(const fw::Eqe& event) {
  using enum fw::EventType;
  const fw::EventType type = event.type();
  if (type == kPortChange) {
    for (const Subscription& each : port_subscriptions) each.Deliver(kernel, event);
    const auto change = static_cast<fw::PortChange>(event.sub_type());
    // IPoIB's carrier follows its port.
    if (!port.is_ethernet() && change < fw::PortChange::kLid) announced_.reset();
    return Broadcast(1, change == fw::PortChange::kActive       ? IBV_EVENT_PORT_ACTIVE
                        : change == fw::PortChange::kLid        ? IBV_EVENT_LID_CHANGE
                        : change == fw::PortChange::kPkey       ? IBV_EVENT_PKEY_CHANGE
                        : change == fw::PortChange::kGuid       ? IBV_EVENT_GID_CHANGE
                        : change == fw::PortChange::kReregister ? IBV_EVENT_CLIENT_REREGISTER
                                                                : IBV_EVENT_PORT_ERR);
  }
  const Sinks& sinks = type == kCompletion || type == kCqError  ? cqs
                       : type == kSrqLimit || type == kSrqError ? srqs
                                                                : qps;
  const auto found =
      sinks.find((type == kCqError ? event.failed_cqn() : event.number()) & 0xffffff);
  if (found != sinks.end()) found->second->OnEvent(event);
}

void Hca::Broadcast(uint64_t element, uint32_t type) {
  std::erase_if(async_files, [&](const std::weak_ptr<EventFile>& each) {
    const std::shared_ptr<EventFile> file = each.lock();
    if (file) kernel.SendAsyncEvent(file, element, type);
    return !file;
  });
}

std::vector<uint64_t> Hca::PagesOf(const DmaMemory* ring) {
  if (ring == nullptr) return {};
  const uint64_t offset = ring->iova % fw::kPageSize;
  return internal::PageList(ring->iova - offset, offset + ring->size);
}

std::unique_ptr<DmaMemory> Hca::Pin(uint64_t address, size_t size, size_t alignment) const {
  Require(address % alignment == 0 && address + size > address,
          "the ring or doorbell record at %#x is not aligned to %d bytes, or is empty", address,
          alignment);
  auto pinned = channel.Pin(PointerAt<uint8_t>(address), size);
  Require(!absl::IsInvalidArgument(pinned.status()), EFAULT, "%s", pinned.status().message());
  return Check(std::move(pinned));
}

}  // namespace wick::shim
