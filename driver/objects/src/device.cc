#include "wick/driver/device.h"

#include <sys/eventfd.h>

#include "absl/strings/str_format.h"
#include "wick/internal/objects/hardware_of.h"
#include "wick/internal/objects/state.h"
#include "write_combining.h"

namespace wick {
namespace internal {
namespace {

constexpr size_t kMaxEvents = 4096;

}  // namespace

DeviceState::~DeviceState() {
  if (thread.joinable()) {
    stopping = true;
    eventfd_write(stop.get(), 1);
    thread.join();
  }
  on_progress = nullptr;
  gateway.reset();
  StopPaging();
  // The channel outlives the members that these two use.
  channel->on_event = [](const fw::Eqe&) {};
  channel->on_failure = [] {};
}

absl::Status DeviceState::Start() {
  WICK_ASSIGN_OR_RETURN(waker, Waker::Create(channel->event_fd()));
  WICK_ASSIGN_OR_RETURN(stop, MakeEventFd());
  channel->on_event = [this](const fw::Eqe& event) { Dispatch(event); };
  channel->on_failure = [this] { WakeEveryone(); };

  WICK_RETURN_IF_ERROR(Examine());
  WICK_ASSIGN_OR_RETURN(qp_table, Mapping::Anonymous(info.max_qps * sizeof(void*)));
  return OpenDoorbell(shared_doorbell, false);
}

absl::Status DeviceState::OpenDoorbell(Doorbell& doorbell, bool for_copies) {
  WICK_ASSIGN_OR_RETURN(doorbell.page, channel->AllocateDoorbell(for_copies));
  DoorbellRegister& send = doorbell.send;
  send.next_half = reinterpret_cast<uintptr_t>(doorbell.page->send_register);
  send.half_bytes = caps.bf() ? (1U << caps.log_bf_reg_size()) / 2 : 0;
  send.max_copy_bytes = doorbell.page->write_combining ? send.half_bytes : 0;
  send.uar = doorbell.page->index;
  send.observer = channel->observer();
  return absl::OkStatus();
}

void DeviceState::Dispatch(const fw::Eqe& event) {
  const fw::EventType type = event.type();
  const bool is_cq_error = type == fw::EventType::kCqError;
  const uint32_t number =
      (is_cq_error ? event.failed_cqn() : event.number()) & fw::kQueueNumberMask;
  if (type == fw::EventType::kCompletion || is_cq_error) {
    const auto found = cqs.find(number);
    if (found == cqs.end()) return;
    CqState& cq = *found->second;
    cq.has_event = true;
    if (cq.waker) cq.waker->Signal();
    if (!is_cq_error) {
      ++cq.events_seen;
      return;
    }
    cq.failure = absl::DataLossError(
        absl::StrFormat("CQ %#x %s", number,
                        event.cq_error() == fw::CqError::kOverrun
                            ? "overran: more work was outstanding than its depth"
                            : "took a DMA fault"));
  }
  if (type == fw::EventType::kPortChange) {
    known_port_expiry = absl::InfinitePast();
    link_returns +=
        static_cast<fw::PortChange>(event.sub_type()) == fw::PortChange::kActive ? 1 : 0;
  }
  if (events.size() == kMaxEvents) events.pop_front();
  events.push_back(type == fw::EventType::kPortChange
                       ? Event{type, 0, static_cast<fw::PortChange>(event.sub_type())}
                       : Event{type, number});
  waker.Signal();
}

absl::StatusOr<PortInfo> DeviceState::QueryPort() {
  known_port.reset();
  // Set first, since an event may come while the commands run.
  known_port_expiry = channel->Now() + absl::Seconds(1);
  WICK_ASSIGN_OR_RETURN(const PortInfo port, channel->QueryPort());
  if (port.state == fw::PortState::kActive) known_port = port;
  return port;
}

absl::StatusOr<PortInfo> DeviceState::KnownPort() {
  WICK_RETURN_IF_ERROR(channel->Progress());
  if (known_port && channel->Now() < known_port_expiry) return *known_port;
  return QueryPort();
}

void DeviceState::WakeEveryone() {
  failed = true;
  waker.Signal();
  for (const auto& [number, cq] : cqs) {
    if (cq->waker) cq->waker->Signal();
  }
}

void DeviceState::Sleep(absl::Time deadline, int wake_fd) {
  channel->WaitUntil(attendant ? std::min(deadline, attendant->Serve()) : deadline, wake_fd);
}

void DeviceState::StartProgressThread() {
  thread = std::thread([this] {
    while (!stopping) {
      WaitReadable({stop.get(), channel->event_fd()}, absl::Milliseconds(250));
      if (!Progress().ok()) return;
    }
  });
}

absl::StatusOr<std::shared_ptr<DeviceState>> StartDevice(std::unique_ptr<ControlChannel> channel,
                                                         PciChannel* pci,
                                                         const DeviceOptions& options) {
  auto state = std::make_shared<DeviceState>(std::move(channel), pci, options);
  WICK_RETURN_IF_ERROR(FinishStage(options, "limits and counters", state->Start()));
  WICK_RETURN_IF_ERROR(FinishStage(options, "doorbells", ChooseDoorbells(state)));
  return state;
}

absl::StatusOr<uint32_t> TakeUserIndex(DeviceState& device, QpRings& rings) {
  if (device.free_user_indexes.empty()) {
    if (device.next_user_index == device.info.max_qps) {
      return absl::ResourceExhaustedError(
          absl::StrFormat("all %d QPs are in use", device.info.max_qps));
    }
    device.free_user_indexes.push_back(device.next_user_index++);
  }
  const uint32_t index = device.free_user_indexes.back();
  device.free_user_indexes.pop_back();
  device.qps()[index] = &rings;
  return index;
}

void ReleaseUserIndex(DeviceState& device, uint32_t index, QpRings& rings,
                      std::initializer_list<CqState*> cqs) {
  for (CqState* cq : cqs) cq->completions.Forget(index);
  if (device.channel->MayReuseMemory()) return device.free_user_indexes.push_back(index);
  rings.shared = nullptr;
  rings.receive = ReceiveRing(nullptr, 1, 0, nullptr, 0);
  device.qps()[index] = &device.undestroyed_qps.emplace_back(std::move(rings));
}

absl::Status Queue::Allocate(size_t ring_bytes) {
  WICK_ASSIGN_OR_RETURN(ring, device->rings.AllocateRing(ring_bytes));
  WICK_ASSIGN_OR_RETURN(record, device->rings.AllocateRecord());
  return absl::OkStatus();
}

fw::WorkQueueContext Queue::RingContext(fw::WorkQueueType type, uint32_t pd, uint32_t entries,
                                        uint32_t stride) const {
  return WorkQueueOf(place(), type, pd, entries, stride);
}

Hardware& HardwareOf(const Device& device) { return *StateOf(device); }

}  // namespace internal

const DeviceInfo& Device::info() const { return state_->info; }

absl::StatusOr<PortInfo> Device::QueryPort() const {
  const internal::Lock lock(state_->mutex);
  return state_->QueryPort();
}

absl::StatusOr<PortInfo> Device::WaitForPort(absl::Duration timeout) const {
  for (const absl::Time deadline = Now() + timeout;;) {
    WICK_RETURN_IF_ERROR(Progress());
    WICK_ASSIGN_OR_RETURN(const PortInfo port, QueryPort());
    if (port.state == fw::PortState::kActive) return port;
    if (Now() >= deadline) {
      return absl::UnavailableError(absl::StrFormat(
          "the port is still %s after %s: %s", ToString(port.state), absl::FormatDuration(timeout),
          port.state == fw::PortState::kDown
              ? "check the cable, and that the port at its other end is up"
              : "no subnet manager has configured it; run 'opensm -B' on another host of the "
                "subnet, or turn on the switch's own"));
    }
    state_->channel->WaitUntil(std::min(deadline, Now() + absl::Milliseconds(100)), -1);
  }
}

absl::StatusOr<TransportCounters> Device::QueryCounters() const {
  const internal::Lock lock(state_->mutex);
  if (!state_->counter_set)
    return absl::UnimplementedError("the adapter had no counter set to give");
  fw::QueryQCounter::Reply reply;
  WICK_RETURN_IF_ERROR(state_->counter_set->Query(
      fw::AsBytes(fw::QueryQCounter().set_counter_set_id(state_->counter_set_id)),
      fw::AsMutableBytes(reply)));
  return TransportCounters{reply.out_of_buffer(),        reply.out_of_sequence(),
                           reply.duplicate_request(),    reply.rnr_nak_retry_err(),
                           reply.packet_seq_err(),       reply.implied_nak_seq_err(),
                           reply.local_ack_timeout_err()};
}

absl::Status Device::Execute(Bytes input, MutableBytes output) const {
  constexpr size_t kLongest = 16 << 20;
  WICK_RETURN_IF_ERROR(
      internal::CheckRange("a command's size", input.size(), sizeof(fw::CommandHeader), kLongest));
  WICK_RETURN_IF_ERROR(
      internal::CheckRange("a reply's size", output.size(), sizeof(fw::ReplyHeader), kLongest));
  const internal::Lock lock(state_->mutex);
  return state_->channel->Execute(input, output);
}

absl::Status Device::AccessRegister(fw::RegisterId id, MutableBytes bytes, bool write) const {
  const auto head = fw::AccessRegister()
                        .set_op_mod(write ? fw::kWriteRegister : fw::kReadRegister)
                        .set_register_id(id);
  std::vector<uint8_t> output(sizeof(fw::AccessRegister::Reply) + bytes.size());
  WICK_RETURN_IF_ERROR(Execute(internal::WithList(head, bytes), output));
  std::ranges::copy(Bytes(output).last(bytes.size()), bytes.begin());
  return absl::OkStatus();
}

absl::Status Device::Progress() const { return state_->Progress(); }

int Device::event_fd() const { return state_->waker.fd(); }

std::optional<Event> Device::NextEvent() const {
  const internal::Lock lock(state_->mutex);
  state_->Progress().IgnoreError();  // The failure stays for Progress to give.
  std::optional<Event> event;
  if (!state_->events.empty()) {
    event = state_->events.front();
    state_->events.pop_front();
  }
  if (state_->events.empty() && !state_->failed) state_->waker.Clear();
  return event;
}

absl::Time Device::Now() const { return state_->channel->Now(); }

const char* ToString(fw::PortState state) {
  switch (state) {
    case fw::PortState::kInit: return "Init";
    case fw::PortState::kArmed: return "Armed";
    case fw::PortState::kActive: return "Active";
    default: return "Down";
  }
}

}  // namespace wick
