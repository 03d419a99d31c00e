#include "helper.h"

#include "census.h"
#include "wick/internal/cm/manager.h"
#include "wick/internal/core/helper_thread.h"
#include "wick/internal/mad/management_port.h"
#include "wick/internal/netlink/sockets.h"

namespace wick::shim {
namespace {

constexpr absl::Duration kCheckupInterval = absl::Milliseconds(100);
constexpr absl::Duration kSweepInterval = absl::Seconds(1);

}  // namespace

Helper::Helper(Hca& hca) : hca_(hca) {
  // The driver may find events in the middle of any command, where no object should change.
  hca.hardware.DivertEvents([this](const fw::Eqe& event) {
    if (events_.empty() && std::this_thread::get_id() != thread_) hca_.backend().Wake();
    events_.push_back(event);
  });
  StartHelperThread(hca.kernel.run, [this] { Run(); });
}

void Helper::FollowInterface() {
  hca_.port.FollowInterface();
  const std::optional<LinkState> link = hca_.backend().link_state();
  const std::optional<LinkState> before = std::exchange(announced_, link);
  if (link == before) return;
  if (hca_.port.follows_only_interface()) FollowPortState();
  const Settings::Adapter& adapter = hca_.port.settings;
  netlink::Sockets& sockets = netlink::SocketsOf(hca_.kernel);
  for (uint32_t i = 0; adapter.is_bond() && before && i < adapter.children; ++i) {
    if (link->has_link[i] != before->has_link[i]) {
      sockets.AnnounceLink(hca_.kernel.run, adapter.first_child + i);
    }
  }
  sockets.AnnounceLink(hca_.kernel.run, hca_.index);
  if (adapter.role == Settings::Adapter::Role::kActiveBackupBond && before &&
      link->active_port != before->active_port) {
    cm::ManagerOf(hca_.kernel).OnFailover(hca_);
  }
}

void Helper::FollowPortState() {
  const bool is_active = hca_.port.Query().state == fw::PortState::kActive;
  if (std::exchange(was_active_, is_active) == is_active) return;
  Broadcast(1, is_active ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
}

void Helper::Run() {
  thread_ = std::this_thread::get_id();
  bool expects_answers = false;
  for (absl::Duration nap = absl::ZeroDuration();;) {
    bool may_have_events = true;
    CatchErrno([&] {
      may_have_events = hca_.backend().Wait(nap, expects_answers);
      return 0;
    });
    const std::lock_guard guard(hca_.kernel.mutex);
    const internal::Lock driver_guard(hca_.hardware.mutex);
    nap = absl::Milliseconds(1);
    // After a failure, what was to be sent is lost, as on a wire.
    CatchErrno([&] {
      nap = Serve(may_have_events);
      expects_answers = verbs_.doorbells.expects_answers();
      return 0;
    });
  }
}

// Gives how long the helper may sleep.
absl::Duration Helper::Serve(bool may_have_events) {
  const absl::Time now = hca_.channel.Now();
  const bool is_checkup = now >= next_checkup_;
  absl::Status health = may_have_events || is_checkup ? hca_.hardware.Progress() : absl::OkStatus();
  while (!events_.empty()) {
    const fw::Eqe event = events_.front();
    events_.pop_front();
    Dispatch(event);
  }
  if (hca_.backend().IsLost()) health = absl::UnavailableError("the fabric's service has gone");
  if (hca_.backend().WasRemoved()) health = absl::UnavailableError("its card has been removed");
  if (!health.ok() && !hca_.has_failed()) {
    hca_.MarkFailed();
    Say(absl::StrFormat("%s has failed: %s", hca_.port.settings.name, health.message()));
    Broadcast(0, IBV_EVENT_DEVICE_FATAL);
    cm::ManagerOf(hca_.kernel).OnFailure(hca_);
  }
  if (!hca_.has_failed()) {
    FollowInterface();
    hca_.backend().AnswerCensus([this](uint32_t pid) { return ResourcesOfProcess(hca_, pid); });
  }
  if (is_checkup) {
    next_checkup_ = now + kCheckupInterval;
    ExitIfOnlyHelpersAreLeft();
    if (hca_.backend().WasRemoved() && !has_returned_ &&
        AdapterView(hca_.kernel.run, hca_.index).IsPresent()) {
      has_returned_ = true;
      cm::ManagerOf(hca_.kernel).OnReturn(hca_.index);
    }
    verbs_.clock.Update();
    cm::ManagerOf(hca_.kernel).FireTimers();
    if (auto* management = hca_.layers.Find<ManagementPort>()) {
      management->agents.FireTimers(internal::MonotonicNow());
    }
  }
  if (now >= next_sweep_) {
    next_sweep_ = now + kSweepInterval;
    hca_.backend().PublishCounters();
    hca_.kernel.ForgetReleased(/*devices_only=*/true);
  }
  if (hca_.hardware.has_prefetch_waiting()) hca_.backend().Wake();
  const absl::Duration nap = std::min(verbs_.doorbells.Scan(now), next_checkup_ - now);
  return hca_.kernel.FlushEvents() ? nap : std::min(nap, absl::Milliseconds(1));
}

void Helper::Dispatch(const fw::Eqe& event) {
  using enum fw::EventType;
  const fw::EventType type = event.type();
  if (type == kPortChange) {
    for (const Subscription& each : verbs_.port_subscriptions) each.Deliver(hca_.kernel, event);
    if (hca_.backend().WasRemoved()) return;
    if (hca_.port.follows_only_interface()) return FollowPortState();
    const auto change = static_cast<fw::PortChange>(event.sub_type());
    // IPoIB's carrier follows its port.
    if (!hca_.port.is_ethernet() && change < fw::PortChange::kLid) announced_.reset();
    return Broadcast(1, change == fw::PortChange::kActive       ? IBV_EVENT_PORT_ACTIVE
                        : change == fw::PortChange::kLid        ? IBV_EVENT_LID_CHANGE
                        : change == fw::PortChange::kPkey       ? IBV_EVENT_PKEY_CHANGE
                        : change == fw::PortChange::kGuid       ? IBV_EVENT_GID_CHANGE
                        : change == fw::PortChange::kReregister ? IBV_EVENT_CLIENT_REREGISTER
                                                                : IBV_EVENT_PORT_ERR);
  }
  const Hca::Sinks& sinks = type == kCompletion || type == kCqError  ? hca_.cqs
                            : type == kSrqLimit || type == kSrqError ? hca_.srqs
                                                                     : hca_.qps;
  const auto found =
      sinks.find((type == kCqError ? event.failed_cqn() : event.number()) & fw::kQueueNumberMask);
  if (found != sinks.end()) found->second->OnEvent(event);
}

void Helper::Broadcast(uint64_t element, uint32_t type) {
  std::erase_if(hca_.async_files, [&](const std::weak_ptr<EventFile>& each) {
    const std::shared_ptr<EventFile> file = each.lock();
    if (file) hca_.kernel.SendAsyncEvent(file, element, type);
    return !file;
  });
}

}  // namespace wick::shim
