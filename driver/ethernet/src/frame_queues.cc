// Creates the raw queues.
#include "absl/strings/str_format.h"
#include "host_stack.h"
#include "wick/internal/objects/qp_state.h"

namespace wick {
namespace internal {
namespace {

constexpr uint32_t kBlocksPerFrame = PreparedWqe::kMaxBytes / fw::kBlockBytes;
constexpr uint32_t kLineBytes = 64;

uint32_t LargestRing(const DeviceState& device) {
  return 1U << std::min<int>(device.caps.log_max_wq_sz(), 15);
}

ControlChannel::Made<RateLimit> LimitRate(DeviceState& device, uint32_t kilobits_per_second) {
  WICK_CHECK_CAPABILITY(device.caps, qos, 1, "pacing");
  WICK_ASSIGN_OR_RETURN(const auto caps,
                        QueryCaps<fw::QosCaps>(*device.channel, fw::CapabilityType::kQos));
  WICK_CHECK_CAPABILITY(caps, packet_pacing, 1, "pacing");
  WICK_RETURN_IF_ERROR(CheckRange("kilobits_per_second", kilobits_per_second,
                                  caps.packet_pacing_min_rate(), caps.packet_pacing_max_rate()));
  return device.channel->LimitRate(fw::RateLimitContext().set_rate_limit(kilobits_per_second));
}

}  // namespace

absl::StatusOr<NewObject> CreateNumbered(ControlChannel& channel, Bytes command) {
  fw::AllocFlowCounter::Reply reply;  // Only its size matters.
  WICK_ASSIGN_OR_RETURN(auto object, channel.Create(command, fw::AsMutableBytes(reply)));
  return NewObject{std::move(object), CreatedNumber(command, fw::AsBytes(reply))};
}

absl::Status FrameQueueState::Allocate(uint32_t entries, uint32_t wqe_bytes) {
  // An odd number of lines, so that the starts of the buffers do not crowd into a few cache sets.
  buffer_stride = ((port->max_frame + kLineBytes - 1) / kLineBytes | 1) * kLineBytes;
  const size_t cq_bytes = RoundUpToPage(size_t{entries} * sizeof(fw::Cqe));
  const size_t ring_bytes = RoundUpToPage(size_t{entries} * wqe_bytes);
  const size_t buffer_bytes = RoundUpToPage(size_t{entries} * buffer_stride);
  WICK_ASSIGN_OR_RETURN(
      memory, device->channel->AllocateDma(cq_bytes + ring_bytes + fw::kPageSize + buffer_bytes));
  size_t used = 0;
  const auto carve = [&](size_t size) {
    return std::make_unique<RingPool::Block>(*memory, std::exchange(used, used + size), size);
  };
  cq = MakeState<CqState>(device);
  work.device = device;
  cq->ring = carve(cq_bytes);
  work.ring = carve(ring_bytes);
  cq->record = carve(kLineBytes);
  work.record = carve(kLineBytes);
  buffers = memory->bytes + RoundUpToPage(used);
  WICK_ASSIGN_OR_RETURN(region, device->channel->Register(*port->pd->domain, buffers, buffer_bytes,
                                                          Access::kLocalWrite));
  return cq->Start(entries, fw::CqContext().set_oi(true));
}

fw::WorkQueueContext FrameQueueState::RingContext(uint32_t entries, uint32_t stride) const {
  return work.RingContext(fw::WorkQueueType::kCyclic, port->pd->domain->number, entries, stride);
}

absl::StatusOr<std::shared_ptr<RxQueueState>> CreateRxQueue(
    const std::shared_ptr<EthernetPortState>& port, const RxQueueOptions& options,
    QueueOwner owner) {
  const std::shared_ptr<DeviceState>& device = port->device;
  WICK_RETURN_IF_ERROR(CheckRange("the queue's depth", options.depth, 2, LargestRing(*device)));
  WICK_RETURN_IF_ERROR(CheckRange("kept_frames", options.kept_frames, 1, options.depth - 1));
  const bool is_programs = owner == QueueOwner::kProgram;
  const uint32_t entries = std::bit_ceil(options.depth);
  const Lock lock(device->mutex);
  auto queue = MakeState<RxQueueState>(device);
  queue->port = port;
  WICK_RETURN_IF_ERROR(queue->Allocate(entries, sizeof(fw::DataSegment)));
  Queue& work = queue->work;
  for (size_t i = 0; i < entries; ++i) {
    fw::Store(
        work.ring->bytes() + i * sizeof(fw::DataSegment),
        fw::DataSegment()
            .set_byte_count(queue->buffer_stride)
            .set_lkey(queue->region->lkey)
            .set_addr(reinterpret_cast<uintptr_t>(queue->buffers) + i * queue->buffer_stride));
  }
  DataPathObserver* const observer = is_programs ? device->channel->observer() : nullptr;
  queue->ring = {.completions = {queue->cq->ring->bytes(), entries, observer},
                 .lead = entries - options.kept_frames + 1,
                 .stride = queue->buffer_stride,
                 .buffers = queue->buffers,
                 .record = work.record->words() + fw::kReceiveRecord,
                 .idle_bits = observer == nullptr ? FrameCompletions::kOwnerBit : uint8_t{0}};
  if (observer != nullptr && observer->charges_for_frames()) {
    queue->ring.quick_mark = FrameCompletions::kNoMark;
  }
  StoreOnce(queue->ring.record, fw::Be32(queue->ring.lead));

  auto context = fw::RqContext()
                     .set_vsd(true)
                     .set_ts_format(device->stamps.receive_queue)
                     .set_cqn(queue->cq->number)
                     .set_counter_set_id(is_programs ? port->counter_set.number : 0)
                     .set_wq(queue->RingContext(entries, sizeof(fw::DataSegment)));
  WICK_ASSIGN_OR_RETURN(const auto reply,
                        work.Create(fw::CreateRq().set_ctx(context), {fw::EventType::kQpFatal}));
  work.number = reply.rqn();
  WICK_RETURN_IF_ERROR(
      work.Modify(fw::ModifyRq()
                      .set_rqn(work.number)
                      .set_ctx(fw::RqContext().set_state(fw::QueueState::kReady))));
  const auto tir = fw::TirContext()
                       .set_inline_rqn(work.number)
                       .set_self_lb_block(is_programs ? fw::kOwnUnicast | fw::kOwnMulticast : 0)
                       .set_transport_domain(port->domain.number);
  WICK_ASSIGN_OR_RETURN(
      queue->tir, CreateNumbered(*device->channel, fw::AsBytes(fw::CreateTir().set_ctx(tir))));
  return queue;
}

absl::StatusOr<std::shared_ptr<TxQueueState>> CreateTxQueue(
    const std::shared_ptr<EthernetPortState>& port, const TxQueueOptions& options) {
  const std::shared_ptr<DeviceState>& device = port->device;
  WICK_CHECK_CAPABILITY(device->caps, log_max_sq, 1, "send queues");
  WICK_CHECK_CAPABILITY(device->caps, max_wqe_sz_sq, PreparedWqe::kMaxBytes, "prepared frames");
  WICK_RETURN_IF_ERROR(
      CheckRange("the queue's depth", options.depth, 2, LargestRing(*device) / kBlocksPerFrame));
  const uint32_t entries = std::bit_ceil(options.depth), blocks = entries * kBlocksPerFrame;
  const Lock lock(device->mutex);
  auto queue = MakeState<TxQueueState>(device);
  queue->port = port;
  WICK_ASSIGN_OR_RETURN(queue->uar, CreateUar(device));
  WICK_RETURN_IF_ERROR(queue->Allocate(entries, PreparedWqe::kMaxBytes));
  if (options.kilobits_per_second != 0) {
    WICK_ASSIGN_OR_RETURN(queue->rate_limit, LimitRate(*device, options.kilobits_per_second));
  }
  Doorbell& doorbell = queue->uar->doorbell;
  Queue& work = queue->work;
  const auto context =
      fw::SqContext()
          .set_flush_in_error_en(true)
          .set_min_wqe_inline_mode(port->names_inline_mode ? port->inline_mode : 0)
          .set_ts_format(device->stamps.send_queue)
          .set_cqn(queue->cq->number)
          .set_packet_pacing_rate_limit_index(queue->rate_limit ? queue->rate_limit->index : 0)
          .set_tis_lst_sz(1)
          .set_tis_num_0(port->tis.number)
          .set_wq(queue->RingContext(blocks, fw::kBlockBytes).set_uar_page(doorbell.page->index));
  WICK_ASSIGN_OR_RETURN(const auto reply,
                        work.Create(fw::CreateSq().set_ctx(context), {fw::EventType::kQpFatal}));
  work.number = reply.sqn();
  WICK_RETURN_IF_ERROR(
      work.Modify(fw::ModifySq()
                      .set_sqn(work.number)
                      .set_ctx(fw::SqContext().set_state(fw::QueueState::kReady))));
  queue->ring =
      FrameSendRing({work.ring->bytes(), blocks - 1, 0,
                     fw::Load<uint64_t>(fw::ControlSegment().set_qpn(work.number).w),
                     work.record->words() + fw::kSendRecord, &doorbell.send},
                    {queue->cq->ring->bytes(), entries, device->channel->observer()},
                    {queue->buffers, queue->buffer_stride, port->max_frame, queue->region->lkey,
                     FrameSendRing::HeadBytesFor(port->inline_mode)});
  return queue;
}

}  // namespace internal

absl::StatusOr<RxQueue> RxQueue::Create(const EthernetPort& port, const RxQueueOptions& options) {
  WICK_ASSIGN_OR_RETURN(
      auto state, internal::CreateRxQueue(StateOf(port), options, internal::QueueOwner::kProgram));
  state->stack = port.stack_;
  RxQueue queue(std::move(state));
  queue.ring_ = &queue.state_->ring;
  return queue;
}

absl::StatusOr<Frame> RxQueue::Wait(absl::Duration timeout) {
  internal::HostStack& stack = *state_->stack;
  if (!state_->wake_fd.valid()) {
    WICK_ASSIGN_OR_RETURN(const int own, state_->cq->EventFd());
    WICK_ASSIGN_OR_RETURN(state_->wake_fd, internal::AnyOf({own, stack.wake_fd()}));
  }
  Frame frame;
  bool has_frame = false;
  absl::Status served;
  const auto is_done = [&] {
    has_frame = Poll(frame);
    if (!has_frame) served = stack.ServeAndArm();
    return has_frame || !status().ok() || !served.ok();
  };
  const absl::Status waited =
      state_->cq->Await(timeout, ring_->consumed, is_done, state_->wake_fd.get());
  if (absl::IsDeadlineExceeded(waited)) {
    return absl::DeadlineExceededError("no frame came within " + absl::FormatDuration(timeout));
  }
  WICK_RETURN_IF_ERROR(waited);
  if (!has_frame) return served.ok() ? status() : served;
  return frame;
}

void RxQueue::Arm() { state_->cq->Arm(ring_->consumed, /*solicited_only=*/false); }

absl::StatusOr<int> RxQueue::event_fd() { return state_->cq->LoopFd(); }

absl::StatusOr<bool> RxQueue::TakeEvent() { return state_->cq->TakeLoopEvent(); }

absl::StatusOr<TxQueue> TxQueue::Create(const EthernetPort& port, const TxQueueOptions& options) {
  WICK_ASSIGN_OR_RETURN(auto state, internal::CreateTxQueue(StateOf(port), options));
  TxQueue queue(std::move(state));
  queue.ring_ = &queue.state_->ring;
  return queue;
}

}  // namespace wick
