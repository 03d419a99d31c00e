// Sizes a QP's rings, creates it, and frees it.
#include "absl/strings/str_format.h"
#include "qp_state.h"

namespace wick {
namespace internal {
namespace {

// UAR pages are few. Past this many, QPs share one and ring plain doorbells.
constexpr uint32_t kMaxOwnDoorbells = 128;

struct Shape {
  uint32_t receive_entries = 0;
  uint32_t receive_stride = 0;
  uint32_t send_blocks = 0;

  size_t receive_bytes() const { return size_t{receive_entries} * receive_stride; }
  size_t send_bytes() const { return size_t{send_blocks} * fw::kBlockBytes; }
};

absl::StatusOr<Shape> ShapeOf(const QpOptions& options, bool shares_receives,
                              const DeviceInfo& info) {
  const uint32_t header =
      sizeof(fw::ControlSegment) +
      (options.transport == Transport::kUd ? sizeof(fw::AddressVector) : sizeof(fw::RemoteSegment));
  const uint32_t room = info.max_send_wqe_bytes - header;
  WICK_RETURN_IF_ERROR(
      CheckRange("max_inline", options.max_inline, 0, room - sizeof(fw::InlineHeader)));
  // A read's list must fit 512 bytes, whatever the largest WQE.
  const uint32_t sge_room = std::min(room, 512 - header);
  WICK_RETURN_IF_ERROR(
      CheckRange("max_send_sges", options.max_send_sges, 1, sge_room / fw::kSegmentBytes));
  const uint32_t atomic_segments = options.transport == Transport::kRc ? 2 : 0;
  const uint32_t blocks = fw::BlocksFor(
      header / fw::kSegmentBytes +
      std::max({options.max_send_sges, fw::InlineSegments(options.max_inline), atomic_segments}));
  WICK_RETURN_IF_ERROR(CheckRange(
      absl::StrFormat("with requests of up to %d bytes, send_depth", blocks * fw::kBlockBytes),
      options.send_depth, 1, info.max_send_blocks / blocks));
  Shape shape{.send_blocks = std::bit_ceil(options.send_depth * blocks)};
  if (shares_receives || options.receive_depth == 0) return shape;

  WICK_RETURN_IF_ERROR(
      CheckRange("receive_depth", options.receive_depth, 0, info.max_receive_depth));
  WICK_RETURN_IF_ERROR(CheckRange("max_receive_sges", options.max_receive_sges, 1,
                                  info.max_receive_wqe_bytes / fw::kSegmentBytes));
  shape.receive_stride = std::bit_ceil(options.max_receive_sges * fw::kSegmentBytes);
  // The send ring follows, and must start on a block.
  shape.receive_entries =
      std::max(std::bit_ceil(options.receive_depth), fw::kBlockBytes / shape.receive_stride);
  return shape;
}

SendRing::Limits LimitsOf(const QpState& qp) {
  const QpOptions& options = qp.options;
  SendRing::Limits limits = {options.send_depth, options.max_send_sges, options.max_inline,
                             qp.device->info.max_message_bytes, kCanSend | kCanWrite};
  if (options.transport == Transport::kRc) limits.abilities |= kCanReadAndAtomic;
  if (options.transport == Transport::kUd) {
    limits.abilities = kCanSendTo;
    limits.max_message = qp.datagram_mtu;
    limits.max_inline = std::min(limits.max_inline, qp.datagram_mtu);
  }
  return limits;
}

fw::QpContext ContextOf(const QpState& qp, const Shape& shape, uint32_t uar) {
  const DeviceState& device = *qp.device;
  const QpParents& parents = qp.parents;
  constexpr fw::ServiceType kServices[] = {fw::ServiceType::kRc, fw::ServiceType::kUc,
                                           fw::ServiceType::kUd};
  auto context =
      fw::QpContext()
          .set_st(parents.is_management ? fw::ServiceType::kQp1
                                        : kServices[static_cast<size_t>(qp.options.transport)])
          .set_pm_state(fw::kPathMigrated)
          .set_pd(parents.pd->domain->number)
          .set_log_sq_size(Log2(shape.send_blocks))
          .set_ts_format(device.TimestampFormat())
          .set_uar_page(uar)
          .set_user_index(qp.user_index.value_or(0))
          .set_cqn_snd(parents.send_cq->number)
          .set_cqn_rcv(parents.receive_cq->number)
          .set_dbr_umem_valid(qp.record->in_umem())
          .set_dbr_umem_id(qp.record->umem())
          .set_dbr_addr(qp.record->address());
  if (parents.srq) {
    return context.set_rq_type(fw::ReceiveQueueType::kShared)
        .set_srqn_rmpn_xrqn(parents.srq->number);
  }
  if (shape.receive_entries == 0) return context.set_rq_type(fw::ReceiveQueueType::kNone);
  return context.set_log_rq_size(Log2(shape.receive_entries))
      .set_log_rq_stride(Log2(shape.receive_stride / fw::kSegmentBytes));
}

absl::StatusOr<uint32_t> TakeUserIndex(DeviceState& device) {
  if (!device.free_user_indexes.empty()) {
    const uint32_t index = device.free_user_indexes.back();
    device.free_user_indexes.pop_back();
    return index;
  }
  if (device.next_user_index < device.info.max_qps) return device.next_user_index++;
  return absl::ResourceExhaustedError(
      absl::StrFormat("all %d QPs are in use", device.info.max_qps));
}

}  // namespace

QpState::~QpState() {
  if (object) device->qp_rings.erase(number);
  object.reset();
  if (!user_index) return;
  ForgetCompletions();
  if (device->channel->MayReuseMemory()) {
    device->free_user_indexes.push_back(*user_index);
    return;
  }
  rings.shared = nullptr;
  if (options.receive_depth == 0 || parents.srq)
    rings.receive = ReceiveRing(nullptr, 1, 0, nullptr, 0);
  device->qps()[*user_index] = &device->undestroyed_qps.emplace_back(std::move(rings));
}

void QpState::ForgetCompletions() const {
  parents.send_cq->completions.Forget(*user_index);
  parents.receive_cq->completions.Forget(*user_index);
}

absl::StatusOr<std::shared_ptr<QpState>> CreateQp(QpParents parents, const QpOptions& options) {
  const std::shared_ptr<DeviceState> device = parents.pd->device;
  if (parents.send_cq->device != device || parents.receive_cq->device != device ||
      (parents.srq && parents.srq->device != device) ||
      (parents.uar && parents.uar->device != device)) {
    return absl::InvalidArgumentError("a QP's PD, CQs, SRQ and UAR must all be of one device");
  }
  WICK_RETURN_IF_ERROR(CheckRange("transport", static_cast<uint8_t>(options.transport), 0, 2));
  WICK_RETURN_IF_ERROR(CheckRange("psn", options.psn.value_or(0), 0, 0xffffff));
  WICK_ASSIGN_OR_RETURN(const Shape shape, ShapeOf(options, parents.srq != nullptr, device->info));

  const Lock lock(device->mutex);
  if (!parents.uar && device->info.blueflame && device->own_doorbells < kMaxOwnDoorbells) {
    parents.uar = CreateUar(device).value_or(nullptr);  // The shared page will do otherwise.
  }
  Doorbell& doorbell = parents.uar ? parents.uar->doorbell : device->shared_doorbell;
  auto qp = MakeState<QpState>(device);
  qp->parents = std::move(parents);
  qp->options = options;
  if (options.transport == Transport::kUd) {
    WICK_ASSIGN_OR_RETURN(const PortInfo port, device->channel->QueryPort());
    qp->datagram_mtu = port.mtu;
  }
  WICK_RETURN_IF_ERROR(qp->Allocate(shape.receive_bytes() + shape.send_bytes()));
  WICK_ASSIGN_OR_RETURN(qp->user_index, TakeUserIndex(*device));

  using enum fw::EventType;
  const fw::QpContext context = ContextOf(*qp, shape, doorbell.page->index);
  const auto command = fw::CreateQp()
                           .set_qpc(context)
                           .set_wq_umem_valid(qp->ring->in_umem())
                           .set_wq_umem_id(qp->ring->umem())
                           .set_wq_umem_offset(qp->ring->umem_offset());
  WICK_ASSIGN_OR_RETURN(const auto reply, qp->Create(command, {kQpFatal, kQpInvalidRequest,
                                                               kQpAccessError, kLastWqeReached}));
  qp->number = reply.qpn();
  const MutableBytes rings(qp->ring->bytes(), shape.receive_bytes() + shape.send_bytes());
  device->qp_rings[qp->number] = {context.st(), rings.last(shape.send_bytes()),
                                  rings.first(shape.receive_bytes()), shape.receive_stride};

  qp->rings.send = SendRing(rings.last(shape.send_bytes()), qp->record->words() + fw::kSendRecord,
                            &doorbell.send, qp->number, LimitsOf(*qp));
  if (qp->parents.srq) {
    qp->rings.shared = &qp->parents.srq->receives;
  } else if (shape.receive_entries != 0) {
    qp->rings.receive =
        ReceiveRing(qp->ring->bytes(), shape.receive_entries, shape.receive_stride,
                    qp->record->words() + fw::kReceiveRecord, options.receive_depth);
  }
  device->qps()[*qp->user_index] = &qp->rings;
  WICK_RETURN_IF_ERROR(qp->Initialize());
  return qp;
}

}  // namespace internal

absl::StatusOr<Qp> Qp::Create(const Pd& pd, const Cq& send_cq, const Cq& receive_cq,
                              const QpOptions& options) {
  WICK_ASSIGN_OR_RETURN(
      auto state, internal::CreateQp({StateOf(pd), StateOf(send_cq), StateOf(receive_cq),
                                      options.srq != nullptr ? StateOf(*options.srq) : nullptr,
                                      options.uar != nullptr ? StateOf(*options.uar) : nullptr},
                                     options));
  Qp qp(std::move(state));
  qp.rings_ = &qp.state_->rings;
  return qp;
}

}  // namespace wick
