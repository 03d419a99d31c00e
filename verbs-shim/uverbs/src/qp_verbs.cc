// Verbs that make and destroy QPs.
#include "dc_target.h"
#include "wick/internal/objects/hardware_of.h"
#include "wick/internal/uverbs/hooks.h"
#include "wick/internal/uverbs/raw_packet.h"
#include "wick/internal/uverbs/verbs_adapter.h"
#include "wick/internal/uverbs/xrc.h"

namespace wick::shim {
namespace {

fw::ServiceType ServiceOf(uint64_t type) {
  switch (type) {
    case IB_UVERBS_QPT_RC: return fw::ServiceType::kRc;
    case IB_UVERBS_QPT_UC: return fw::ServiceType::kUc;
    case IB_UVERBS_QPT_UD: return fw::ServiceType::kUd;
    case IB_UVERBS_QPT_XRC_INI:
    case IB_UVERBS_QPT_XRC_TGT: return fw::ServiceType::kXrc;
    case IB_UVERBS_QPT_DRIVER: return fw::ServiceType::kDci;
    default: Refuse(EINVAL, "QP type %d is unknown", type);
  }
}

void FindParents(const Request& request, QueuePair& qp) {
  qp.pd = request.ObjectIn<Pd>(UVERBS_ATTR_CREATE_QP_PD_HANDLE);
  qp.send_cq = request.ObjectIn<Cq>(UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE);
  if (qp.type == IB_UVERBS_QPT_XRC_INI) return;
  qp.receive_cq = request.ObjectIn<Cq>(UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE);
  if (!request.Has(UVERBS_ATTR_CREATE_QP_SRQ_HANDLE)) return;
  qp.srq = request.ObjectIn<Srq>(UVERBS_ATTR_CREATE_QP_SRQ_HANDLE);
  Require(!qp.srq->xrcd, "an XRC SRQ cannot be given to a QP");
  Require(!qp.srq->matches_tags || qp.type == IB_UVERBS_QPT_RC,
          "tag matching is offered only on RC");
}

void CheckDriverFlags(uint32_t flags, uint32_t allowed) {
  constexpr uint32_t kLacking = MLX5_QP_FLAG_SIGNATURE | MLX5_QP_FLAG_PACKET_BASED_CREDIT_MODE;
  Require((flags & kLacking) == 0, EOPNOTSUPP,
          "Wick lacks WQE signatures and packet-based credits");
  Require((flags & ~allowed) == 0, "libmlx5's flags %#x are not for this type of QP",
          flags & ~allowed);
}

// Pins the rings and describes them. The send ring follows the receive ring.
void PlaceRings(const mlx5_ib_create_qp& wanted, QueuePair& qp, fw::QpContext& context) {
  const DeviceInfo& info = qp.hca.info();
  Require(qp.cap.max_recv_wr <= info.max_receive_depth, "max_recv_wr is above the limit of %d",
          info.max_receive_depth);
  Require(wanted.sq_wqe_count <= info.max_send_blocks &&
              (wanted.sq_wqe_count == 0 || std::has_single_bit(wanted.sq_wqe_count)),
          "the send ring has %d blocks, but must have a power of two up to %d", wanted.sq_wqe_count,
          info.max_send_blocks);
  size_t receive_bytes = 0;
  if (qp.srq) {
    context.set_rq_type(fw::ReceiveQueueType::kShared).set_srqn_rmpn_xrqn(qp.srq->number);
  } else if (!qp.receive_cq || qp.cap.max_recv_wr == 0) {
    context.set_rq_type(fw::ReceiveQueueType::kNone);
  } else {
    Require(std::has_single_bit(wanted.rq_wqe_count) &&
                wanted.rq_wqe_count <= info.max_receive_depth && wanted.rq_wqe_shift >= 4 &&
                wanted.rq_wqe_shift <= internal::Log2(info.max_receive_wqe_bytes),
            "the receive ring's depth or entry size is outside the adapter's limits");
    context.set_log_rq_size(internal::Log2(wanted.rq_wqe_count))
        .set_log_rq_stride(wanted.rq_wqe_shift - 4);
    receive_bytes = size_t{wanted.rq_wqe_count} << wanted.rq_wqe_shift;
  }
  qp.cap.max_recv_wr = receive_bytes == 0 ? 0 : wanted.rq_wqe_count;
  qp.cap.max_recv_sge = receive_bytes == 0 ? 0 : (1U << wanted.rq_wqe_shift) / fw::kSegmentBytes;
  const size_t send_bytes = size_t{wanted.sq_wqe_count} * fw::kBlockBytes;
  qp.memory.record = qp.hca.PinRecord(wanted.db_addr);
  context.set_no_sq(send_bytes == 0)
      .set_log_sq_size(send_bytes == 0 ? 0 : internal::Log2(wanted.sq_wqe_count));
  if (send_bytes == 0 && qp.srq && qp.srq->matches_tags && qp.hca.caps().rndv_offload_rc()) {
    context.set_offload_type(fw::kRendezvousOffload).set_cs_req(0);
  }
  if (receive_bytes + send_bytes == 0) return;
  qp.memory.ring = qp.hca.Pin(wanted.buf_addr, receive_bytes + send_bytes, fw::kBlockBytes);
}

// Lets small payloads ride in their CQEs.
void AllowScatter(uint32_t flags, const QueuePair& qp, fw::QpContext& context) {
  if ((flags & MLX5_QP_FLAG_SCATTER_CQE) == 0 || !qp.hca.caps().sctr_data_cqe()) return;
  if (qp.type == IB_UVERBS_QPT_RC || qp.type == IB_UVERBS_QPT_UC) {
    context.set_cs_res(qp.receive_cq->entry_bytes == 128 ? fw::kScatterReceive64
                                                         : fw::kScatterReceive32);
  }
  const bool reads = qp.type == IB_UVERBS_QPT_RC ||
                     (qp.type == IB_UVERBS_QPT_DRIVER && qp.hca.caps().dc_req_scat_data_cqe());
  if (reads && (qp.signals_all || flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE)) {
    context.set_cs_req(qp.send_cq->entry_bytes == 128 ? fw::kScatterRequest64
                                                      : fw::kScatterRequest32);
  }
}

void AddStreams(const mlx5_ib_create_qp& wanted, const QueuePair& qp, fw::QpContext& context) {
  if ((wanted.flags & MLX5_QP_FLAG_DCI_STREAM) == 0) return;
  const fw::GeneralCaps& caps = qp.hca.caps();
  const auto [streams, errored] = wanted.dci_streams;
  Require(caps.log_max_dci_stream_channels() != 0, EOPNOTSUPP, "the adapter has no DC streams");
  Require(qp.type == IB_UVERBS_QPT_DRIVER && streams <= caps.log_max_dci_stream_channels() &&
              errored <= caps.log_max_dci_errored_streams(),
          "only a DC initiator has streams: at most 2^%d, and 2^%d in error",
          caps.log_max_dci_stream_channels(), caps.log_max_dci_errored_streams());
  context.set_log_num_dci_stream_channels(streams).set_log_num_dci_errored_streams(errored);
}

void DescribeQueues(const Request& request, QueuePair& qp, fw::QpContext& context) {
  constexpr uint32_t kKnownFlags = MLX5_QP_FLAG_SCATTER_CQE | MLX5_QP_FLAG_ALLOW_SCATTER_CQE |
                                   MLX5_QP_FLAG_UAR_PAGE_INDEX | MLX5_QP_FLAG_TYPE_DCI |
                                   MLX5_QP_FLAG_DCI_STREAM;
  const auto wanted = request.DriverIn<mlx5_ib_create_qp>(offsetof(mlx5_ib_create_qp, sq_buf_addr));
  FindParents(request, qp);
  CheckDriverFlags(wanted.flags, kKnownFlags);
  Require((wanted.flags & MLX5_QP_FLAG_UAR_PAGE_INDEX) != 0, "the QP names no UAR page");
  Require(((wanted.flags & MLX5_QP_FLAG_TYPE_DCI) != 0) == (qp.type == IB_UVERBS_QPT_DRIVER),
          "a DC initiator, and no other QP, has the driver's type");
  Require(wanted.uidx <= fw::kNoUserIndex, "the user index has more than 24 bits");
  qp.uar = request.context.FindUar(wanted.bfreg_index);
  context.set_pd(qp.pd->domain->number)
      .set_user_index(wanted.uidx)
      .set_cqn_snd(qp.send_cq->number)
      .set_cqn_rcv(qp.receive_cq ? qp.receive_cq->number : 0);
  AllowScatter(wanted.flags, qp, context);
  AddStreams(wanted, qp, context);
  PlaceRings(wanted, qp, context);
}

void AddXrcStandIns(QueuePair& qp, fw::QpContext& context) {
  qp.xrc_stand_ins = Check(internal::HoldXrcStandIns(qp.hca.backend().device()));
  NameStandIns(*qp.xrc_stand_ins, qp.domain != nullptr, context);
  if (!qp.domain) return;
  context.set_xrcd(qp.domain->number).set_user_index(fw::kNoUserIndex).set_pd(qp.xrc_stand_ins->pd);
}

void CreateOnAdapter(const Request& request, QueuePair& qp, fw::QpContext context) {
  const bool is_xrc_target = qp.domain != nullptr;  // It has no ring, record or UAR of its own.
  if (!is_xrc_target) DescribeQueues(request, qp, context);
  if (context.st() == fw::ServiceType::kXrc) AddXrcStandIns(qp, context);
  const internal::QueuePlace place =
      is_xrc_target ? internal::QueuePlace{.record = qp.xrc_stand_ins->record} : qp.memory.place();
  const internal::Ownership owner = {qp.uid, is_xrc_target ? 0 : qp.uar->page.index()};
  qp.Enlist(Keep(CreateQpAt(qp.hca.hardware, owner, place, context), qp.object));
  if (context.no_sq()) return;
  const Bytes send_ring = place.bytes.last(size_t{fw::kBlockBytes} << context.log_sq_size());
  qp.bell.emplace(qp.uar->page, qp.number, send_ring, qp.memory.record_words() + fw::kSendRecord);
}

void NewQp(Request& request) {
  Hca& hca = request.hca;
  const auto type = request.In<uint64_t>(UVERBS_ATTR_CREATE_QP_TYPE);
  const auto element = request.In<uint64_t>(UVERBS_ATTR_CREATE_QP_USER_HANDLE);
  const bool is_raw = type == IB_UVERBS_QPT_RAW_PACKET;
  fw::QpContext context;
  if (!is_raw) context.set_st(ServiceOf(type));
  Require(!request.Has(UVERBS_ATTR_CREATE_QP_SOURCE_QPN) &&
              (is_raw || !request.Has(UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE)),
          EOPNOTSUPP, "Wick lacks source QP numbers, and has RSS only for raw packets");
  constexpr uint64_t kLackingFlags =
      IB_UVERBS_QP_CREATE_SCATTER_FCS | IB_UVERBS_QP_CREATE_PCI_WRITE_END_PADDING;
  const uint64_t flags =
      request.Flags(UVERBS_ATTR_CREATE_QP_FLAGS,
                    IB_UVERBS_QP_CREATE_BLOCK_MULTICAST_LOOPBACK | IB_UVERBS_QP_CREATE_SQ_SIG_ALL |
                        kLackingFlags | (is_raw ? IB_UVERBS_QP_CREATE_CVLAN_STRIPPING : 0));
  const uint64_t allowed =
      IB_UVERBS_QP_CREATE_SQ_SIG_ALL |
      (type == IB_UVERBS_QPT_UD ? ~uint64_t{IB_UVERBS_QP_CREATE_SCATTER_FCS} : 0);
  Require(is_raw || type == IB_UVERBS_QPT_DRIVER || (flags & ~allowed) == 0,
          "the creation flags %#x are not for this type of QP", flags & ~allowed);
  Require((flags & kLackingFlags) == 0, EOPNOTSUPP, "Wick lacks FCS scatter and padded PCI writes");
  context.set_block_lb_mc((flags & IB_UVERBS_QP_CREATE_BLOCK_MULTICAST_LOOPBACK) != 0);
  const Notifier events = request.AsyncNotifier(UVERBS_ATTR_CREATE_QP_EVENT_FD, element);

  const auto pair = std::make_shared<QueuePair>(hca);
  pair->type = static_cast<ib_uverbs_qp_type>(type);
  pair->cap = request.In<ib_uverbs_qp_cap>(UVERBS_ATTR_CREATE_QP_CAP);
  pair->signals_all = (flags & IB_UVERBS_QP_CREATE_SQ_SIG_ALL) != 0;
  // As in Linux, XRC's objects belong to no user context.
  if (context.st() != fw::ServiceType::kXrc) pair->uid = request.context.uid;
  std::shared_ptr<Xrcd> xrcd;
  if (type == IB_UVERBS_QPT_XRC_TGT) {
    xrcd = request.ObjectIn<Xrcd>(UVERBS_ATTR_CREATE_QP_XRCD_HANDLE);
    pair->domain = xrcd->domain;
  }
  const auto wanted = request.DriverIn<mlx5_ib_create_qp>();
  mlx5_ib_create_qp_resp made{};
  if (is_raw) {
    made = CreateRawPacketQp(request, flags, *pair);
  } else if (type == IB_UVERBS_QPT_DRIVER && (wanted.flags & MLX5_QP_FLAG_TYPE_DCT) != 0) {
    CheckDriverFlags(wanted.flags, MLX5_QP_FLAG_TYPE_DCT | MLX5_QP_FLAG_SCATTER_CQE);
    FindParents(request, *pair);
    PrepareDcTarget(wanted, *pair);
  } else {
    CreateOnAdapter(request, *pair, context);
  }
  if (pair->domain) pair->domain->targets[pair->number] = pair;

  const auto qp = std::make_shared<Qp>(pair, xrcd, events);
  request.SetValue(UVERBS_ATTR_CREATE_QP_HANDLE, request.Add(qp));
  request.Out(UVERBS_ATTR_CREATE_QP_RESP_CAP, pair->cap);
  request.Out(UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, pair->number);
  request.DriverOut(made);
  HookQp(request, element, *qp);
}

void FreeQp(Request& request) {
  Require(request.SizeOf(UVERBS_ATTR_DESTROY_QP_RESP) >= sizeof(ib_uverbs_destroy_qp_resp),
          "the reply has no room");
  const auto qp = request.Remove<Qp>(request.Value(UVERBS_ATTR_DESTROY_QP_HANDLE));
  request.Out(UVERBS_ATTR_DESTROY_QP_RESP, ib_uverbs_destroy_qp_resp{qp->events.Close()});
}

constexpr Method kQpMethods[] = {
    {UVERBS_OBJECT_QP,
     UVERBS_METHOD_QP_CREATE,
     {.core = UVERBS_ATTR_CREATE_QP_RESP_QP_NUM + 1, .driver = 2},
     NewQp},
    {UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY, {.core = 2}, FreeQp, Needs::kContext},
};

}  // namespace

QueuePair::~QueuePair() {
  if (!object) return;
  for (const auto& [gid, lid] : groups) {
    internal::Run(hca.channel,
                  fw::DetachFromMcg().set_uid(uid).set_qpn(number).set_multicast_gid(gid))
        .IgnoreError();
  }
  if (domain) domain->targets.erase(number);
  hca.qps.erase(number);
  VerbsOf(hca).doorbells.RemoveQueue();
}

void QueuePair::Enlist(uint32_t given_number) {
  number = given_number;
  hca.qps[number] = this;
  VerbsOf(hca).doorbells.AddQueue();
}

void QueuePair::OnEvent(const fw::Eqe& event) {
  using enum fw::EventType;
  const fw::EventType cause = event.type();
  if (dc_target) return;  // Verbs have no events for a DC target.
  const ibv_event_type translated = cause == kCommunicationEstablished ? IBV_EVENT_COMM_EST
                                    : cause == kSendQueueDrained       ? IBV_EVENT_SQ_DRAINED
                                    : cause == kLastWqeReached   ? IBV_EVENT_QP_LAST_WQE_REACHED
                                    : cause == kQpInvalidRequest ? IBV_EVENT_QP_REQ_ERR
                                    : cause == kQpAccessError    ? IBV_EVENT_QP_ACCESS_ERR
                                                                 : IBV_EVENT_QP_FATAL;
  for (Notifier* listener : listeners) listener->Send(translated);
}

Qp::Qp(std::shared_ptr<QueuePair> shared, std::shared_ptr<Xrcd> through, Notifier notifier)
    : Object(shared->hca),
      xrcd(std::move(through)),
      pair(std::move(shared)),
      events(std::move(notifier)) {
  pair->listeners.push_back(&events);
  if (pair->srq && pair->srq->matches_tags && pair->srq->list_qp == nullptr)
    pair->srq->list_qp = this;
}

Qp::~Qp() {
  std::erase(pair->listeners, &events);
  if (pair->srq && pair->srq->list_qp == this) pair->srq->list_qp = nullptr;
}

Verbs QpVerbs() { return {kQpMethods, {}}; }

}  // namespace wick::shim
