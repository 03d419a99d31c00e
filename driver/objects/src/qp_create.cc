// Sizes a QP's rings, creates it, and frees it.
#include "absl/strings/str_format.h"
#include "wick/internal/objects/qp_state.h"

namespace wick {
namespace internal {
namespace {

// UAR pages are few. Past this many, QPs share one and ring plain doorbells.
constexpr uint32_t kMaxOwnDoorbells = 128;

struct TransportTraits {
  fw::ServiceType service;
  uint32_t
      header_bytes;  // Between the control segment and the payload of a write, or of a datagram.
  uint16_t abilities;
  bool receives;
};

const TransportTraits& TraitsOf(Transport transport) {
  using enum fw::ServiceType;
  constexpr uint32_t kRemote = sizeof(fw::RemoteSegment), kVector = sizeof(fw::AddressVector);
  constexpr uint16_t kAll = kCanSend | kCanWrite | kIsReliable;
  static constexpr TransportTraits kTraits[] = {
      {kRc, kRemote, kHasSendQueue | kAll | kCanCopy, true},
      {kUc, kRemote, kHasSendQueue | kCanSend | kCanWrite, true},
      {kUd, kVector, kHasSendQueue | kCanSendTo, true},
      {kDci, kVector + kRemote, kHasSendQueue | kAll << kDcAbilities | kCanCopy, false},
      {kXrc, sizeof(fw::XrcSegment) + kRemote, kHasSendQueue | kAll << kXrcAbilities, false},
      {kXrc, 0, 0, false}};
  return kTraits[static_cast<size_t>(transport)];
}

absl::Status CheckTransportIsOffered(Transport transport, const DeviceInfo& info) {
  switch (transport) {
    case Transport::kRc: return CheckOffered(info.rc, "RC");
    case Transport::kUc: return CheckOffered(info.uc, "UC");
    case Transport::kUd: return CheckOffered(info.ud, "UD");
    case Transport::kDc: return CheckOffered(info.dc, "DC");
    default: return CheckOffered(info.xrc, "XRC");
  }
}

absl::Status CheckOffloads(const QpOptions& options, const QpParents& parents) {
  const DeviceState& device = *parents.pd->device;
  const bool is_rc = options.transport == Transport::kRc,
             is_dc = options.transport == Transport::kDc;
  WICK_RETURN_IF_ERROR(
      CheckRange("dc_streams", options.dc_streams, 1, is_dc ? device.info.max_dc_streams : 1));
  WICK_RETURN_IF_ERROR(CheckRange("fatal_dc_streams", options.fatal_dc_streams, 1,
                                  is_dc ? 1U << device.caps.log_max_dci_errored_streams() : 1));
  if (!std::has_single_bit(options.dc_streams) || !std::has_single_bit(options.fatal_dc_streams)) {
    return absl::InvalidArgumentError("dc_streams and fatal_dc_streams must be powers of two");
  }
  const bool has_tags = parents.srq && parents.srq->matches_tags;
  if (!is_rc && (has_tags || options.stops_on_bad_signature)) {
    return absl::InvalidArgumentError("only an RC QP matches tags, or stops on a bad signature");
  }
  if (has_tags && options.send_depth == 0)
    WICK_CHECK_CAPABILITY(device.caps, rndv_offload_rc, 1, "rendezvous");
  if (options.stops_on_bad_signature && !device.channel->can_resume_drained_qps()) {
    return absl::UnimplementedError(
        "a QP on devx: cannot stop on a bad signature, since Linux's DevX refuses the command that "
        "resumes it");
  }
  if (options.stops_on_bad_signature)
    WICK_CHECK_CAPABILITY(device.caps, drain_sigerr, 1, "stopping on a bad signature");
  return absl::OkStatus();
}

struct Shape {
  uint32_t receive_entries = 0;
  uint32_t receive_stride = 0;
  uint32_t send_blocks = 0;
  uint32_t request_blocks = 0;

  size_t receive_bytes() const { return size_t{receive_entries} * receive_stride; }
  size_t send_bytes() const { return size_t{send_blocks} * fw::kBlockBytes; }
};

absl::StatusOr<Shape> ShapeOf(const QpOptions& options, bool shares_receives,
                              const DeviceInfo& info) {
  const TransportTraits& traits = TraitsOf(options.transport);
  const uint32_t header = sizeof(fw::ControlSegment) + traits.header_bytes;
  const uint32_t max_wqe_bytes =
      options.transport == Transport::kDc ? info.max_dc_wqe_bytes : info.max_send_wqe_bytes;
  const uint32_t room = max_wqe_bytes - header;
  WICK_RETURN_IF_ERROR(
      CheckRange("max_inline", options.max_inline, 0, room - sizeof(fw::InlineHeader)));
  // A read's list must fit 512 bytes, whatever the largest WQE.
  const uint32_t sge_room = std::min(room, 512 - header);
  WICK_RETURN_IF_ERROR(
      CheckRange("max_send_sges", options.max_send_sges, 1, sge_room / fw::kSegmentBytes));
  WICK_RETURN_IF_ERROR(CheckRange("request_bytes", options.request_bytes, 0, max_wqe_bytes));
  constexpr uint32_t kAtomicSegments = 2;
  const uint32_t payload_segments =
      std::max({options.max_send_sges, fw::InlineSegments(options.max_inline),
                traits.service == fw::ServiceType::kUd ? 0 : kAtomicSegments});
  const uint32_t blocks = std::max(fw::BlocksFor(header / fw::kSegmentBytes + payload_segments),
                                   (options.request_bytes + fw::kBlockBytes - 1) / fw::kBlockBytes);
  WICK_RETURN_IF_ERROR(CheckRange(
      absl::StrFormat("with requests of up to %d bytes, send_depth", blocks * fw::kBlockBytes),
      options.send_depth, 1, info.max_send_blocks / blocks));
  Shape shape{.send_blocks = std::bit_ceil(options.send_depth * blocks), .request_blocks = blocks};
  if (shares_receives || !traits.receives || options.receive_depth == 0) return shape;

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

SendRing::Limits LimitsOf(const QpState& qp, const Shape& shape) {
  const QpOptions& options = qp.options;
  SendRing::Limits limits = {
      options.send_depth,
      options.max_send_sges,
      options.max_inline,
      qp.device->info.max_message_bytes,
      shape.send_blocks != 0 ? TraitsOf(options.transport).abilities : uint16_t{0},
      shape.request_blocks * fw::kBlockBytes};
  if (options.transport == Transport::kUd) {
    limits.max_message = qp.datagram_mtu;
    limits.max_inline = std::min(limits.max_inline, qp.datagram_mtu);
  }
  return limits;
}

fw::QpContext ContextOf(const QpState& qp, const Shape& shape) {
  const QpParents& parents = qp.parents;
  auto context = fw::QpContext()
                     .set_st(qp.service)
                     .set_pd(parents.pd->domain->number)
                     .set_log_sq_size(Log2(shape.send_blocks))
                     .set_user_index(qp.user_index.value_or(0))
                     .set_cqn_snd(parents.send_cq->number)
                     .set_cqn_rcv(parents.receive_cq->number)
                     .set_log_num_dci_stream_channels(Log2(qp.options.dc_streams))
                     .set_log_num_dci_errored_streams(Log2(qp.options.fatal_dc_streams));
  if (shape.send_blocks == 0) context.set_no_sq(true).set_offload_type(fw::kRendezvousOffload);
  if (qp.service == fw::ServiceType::kXrc) {
    if (parents.xrc_domain) context.set_xrcd(parents.xrc_domain->number);
    NameStandIns(StandInsOf(*parents.placeholder), parents.xrc_domain != nullptr, context);
    return context;
  }
  if (const auto& srq = parents.srq ? parents.srq : parents.placeholder) {
    return context.set_rq_type(fw::ReceiveQueueType::kShared).set_srqn_rmpn_xrqn(srq->number);
  }
  if (shape.receive_entries == 0) return context.set_rq_type(fw::ReceiveQueueType::kNone);
  return context.set_log_rq_size(Log2(shape.receive_entries))
      .set_log_rq_stride(Log2(shape.receive_stride / fw::kSegmentBytes));
}

}  // namespace

QpState::~QpState() {
  object.reset();
  if (!user_index) return;
  ReleaseUserIndex(*device, *user_index, rings, {parents.send_cq.get(), parents.receive_cq.get()});
}

void QpState::ForgetCompletions() const {
  parents.send_cq->completions.Forget(*user_index);
  parents.receive_cq->completions.Forget(*user_index);
}

absl::StatusOr<std::shared_ptr<QpState>> CreateQp(QpParents parents, const QpOptions& options) {
  const std::shared_ptr<DeviceState> device = parents.pd->device;
  if (parents.send_cq->device != device || parents.receive_cq->device != device ||
      (parents.srq && parents.srq->device != device) ||
      (parents.uar && parents.uar->device != device) ||
      (parents.xrc_domain && parents.xrc_domain->device != device)) {
    return absl::InvalidArgumentError(
        "a QP's PD, CQs, SRQ, UAR and XRC domain must all be of one device");
  }
  WICK_RETURN_IF_ERROR(CheckRange("transport", static_cast<uint8_t>(options.transport), 0,
                                  static_cast<uint8_t>(Transport::kXrcTarget)));
  const TransportTraits& traits = TraitsOf(options.transport);
  if ((options.transport == Transport::kXrcTarget) != (parents.xrc_domain != nullptr)) {
    return absl::InvalidArgumentError(
        "an XRC target needs an XRC domain, and no other QP takes one");
  }
  if (parents.srq && (!traits.receives || parents.srq->domain)) {
    return absl::InvalidArgumentError(
        "only an RC, UC or UD QP takes an SRQ, and not one made for XRC");
  }
  WICK_RETURN_IF_ERROR(CheckTransportIsOffered(options.transport, device->info));
  WICK_RETURN_IF_ERROR(CheckRange("psn", options.psn.value_or(0), 0, fw::kLargestPsn));
  WICK_RETURN_IF_ERROR(CheckOffloads(options, parents));
  const bool only_serves = options.send_depth == 0 && parents.srq && parents.srq->matches_tags;
  WICK_ASSIGN_OR_RETURN(
      const Shape shape,
      only_serves ? Shape() : ShapeOf(options, parents.srq != nullptr, device->info));

  const Lock lock(device->mutex);
  WICK_ASSIGN_OR_RETURN(const PortInfo port, RdmaPortOf(*device));
  if (traits.service == fw::ServiceType::kXrc) {
    WICK_ASSIGN_OR_RETURN(parents.placeholder, XrcPlaceholder(device));
  } else if (traits.service == fw::ServiceType::kDci) {
    WICK_ASSIGN_OR_RETURN(parents.placeholder, DcPlaceholder(device));
  }
  if (!parents.uar && traits.abilities != 0 && !only_serves && device->info.blueflame &&
      device->own_doorbells < kMaxOwnDoorbells) {
    // If no page is left, the QP uses the device's shared one.
    parents.uar = CreateUar(device).value_or(nullptr);
  }
  Doorbell& doorbell = parents.uar ? parents.uar->doorbell : device->shared_doorbell;
  auto qp = MakeState<QpState>(device);
  qp->service = parents.management.value_or(traits.service);
  qp->parents = std::move(parents);
  qp->options = options;
  qp->datagram_mtu = port.mtu;
  WICK_RETURN_IF_ERROR(
      qp->Allocate(std::max<size_t>(shape.receive_bytes() + shape.send_bytes(), fw::kBlockBytes)));
  WICK_ASSIGN_OR_RETURN(qp->user_index, TakeUserIndex(*device, qp->rings));

  WICK_RETURN_IF_ERROR(qp->Adopt(
      CreateQpAt(*device, {.uar = doorbell.page->index}, qp->place(), ContextOf(*qp, shape))));

  const MutableBytes rings(qp->ring->bytes(), shape.receive_bytes() + shape.send_bytes());
  qp->rings.send = SendRing(rings.last(shape.send_bytes()), qp->record->words() + fw::kSendRecord,
                            &doorbell.send, qp->number, LimitsOf(*qp, shape));
  if (qp->parents.srq) {
    qp->rings.shared = &qp->parents.srq->receives;
  } else if (shape.receive_entries != 0) {
    qp->rings.receive =
        ReceiveRing(qp->ring->bytes(), shape.receive_entries, shape.receive_stride,
                    qp->record->words() + fw::kReceiveRecord, options.receive_depth);
  }
  WICK_RETURN_IF_ERROR(qp->Initialize(port));
  return qp;
}

}  // namespace internal

Qp::Qp(std::shared_ptr<internal::QpState> state)
    : Handle(std::move(state)), rings_(&state_->rings) {}

absl::StatusOr<Qp> Qp::Create(const Pd& pd, const Cq& send_cq, const Cq& receive_cq,
                              const QpOptions& options) {
  WICK_ASSIGN_OR_RETURN(
      auto state, internal::CreateQp(
                      {StateOf(pd), StateOf(send_cq), StateOf(receive_cq),
                       options.srq != nullptr ? StateOf(*options.srq) : nullptr,
                       options.uar != nullptr ? StateOf(*options.uar) : nullptr, /*management=*/{},
                       options.xrc_domain != nullptr ? StateOf(*options.xrc_domain) : nullptr},
                      options));
  return Qp(std::move(state));
}

}  // namespace wick
