// Moves a QP between its states.
#include "absl/strings/str_format.h"
#include "wick/internal/channel/port_rules.h"
#include "wick/internal/objects/qp_state.h"

namespace wick {
namespace {

using internal::CheckRange;
using internal::kLargestPathMtu;
using internal::kLogAckEvery;
using internal::Lock;
using internal::Log2;

absl::Status CheckConnection(const QpAddress& peer, const ConnectOptions& options, uint32_t mtu,
                             uint32_t port_mtu) {
  WICK_RETURN_IF_ERROR(CheckRange("timeout", options.timeout, 0, 31));
  WICK_RETURN_IF_ERROR(CheckRange("retry_count", options.retry_count, 0, 7));
  WICK_RETURN_IF_ERROR(CheckRange("rnr_retry", options.rnr_retry, 0, 7));
  WICK_RETURN_IF_ERROR(CheckRange("min_rnr_timer", options.min_rnr_timer, 0, 31));
  WICK_RETURN_IF_ERROR(CheckRange("the peer's PSN", peer.psn, 0, fw::kLargestPsn));
  return internal::CheckMtu(mtu, port_mtu);
}

// What Linux repeats in each transition.
fw::QpContext BaseOf(const internal::QpState& qp) {
  auto context = fw::QpContext()
                     .set_st(qp.service)
                     .set_pm_state(fw::kPathMigrated)
                     .set_pd(qp.parents.pd->domain->number)
                     .set_log_ack_req_freq(kLogAckEvery);
  if (qp.service == fw::ServiceType::kDci || qp.service == fw::ServiceType::kXrc) return context;
  context.set_cqn_snd(qp.parents.send_cq->number).set_cqn_rcv(qp.parents.receive_cq->number);
  if (qp.options.transport != Transport::kUd) return context;
  return context.set_mtu(internal::MtuCode(kLargestPathMtu)).set_log_msg_max(Log2(kLargestPathMtu));
}

// Reads and atomics wait for RTR, which gives the QP the resources to answer them.
fw::QpContext WithRights(const internal::QpState& qp, fw::QpState next) {
  const Transport transport = qp.options.transport;
  const bool only_sends = transport == Transport::kDc || transport == Transport::kXrcInitiator;
  const Access access = only_sends ? Access::kReadOnly : qp.options.remote_access;
  const bool answers = qp.is_reliable() && next == fw::QpState::kRtr;
  fw::QpContext context = BaseOf(qp);
  return internal::Grant(
      {.writes = transport != Transport::kUd && (answers || next == fw::QpState::kInit) &&
                 Allows(access, Access::kRemoteWrite),
       .reads = answers && Allows(access, Access::kRemoteRead),
       .atomics = answers && qp.device->info.atomics && Allows(access, Access::kRemoteAtomic)},
      context);
}

// With dma_mmo_qp, a QP copies only once it has been told that it may.
absl::Status EnableCopies(internal::QpState& qp) {
  const Transport transport = qp.options.transport;
  if (!qp.device->caps.dma_mmo_qp() ||
      (transport != Transport::kRc && transport != Transport::kDc)) {
    return absl::OkStatus();
  }
  return qp.Extend(/*is_connected=*/false, fw::optional::kMemoryMoves,
                   fw::QpExtension().set_mmo(true));
}

absl::StatusOr<fw::AddressPath> PathFor(internal::QpState& qp, const PortInfo& port,
                                        const QpAddress& peer, const ConnectOptions& how) {
  internal::DeviceState& device = *qp.device;
  auto bare = fw::AddressPath().set_vhca_port_num(fw::kOwnPort);
  if (qp.options.transport == Transport::kDc) {
    // Each request brings the rest of its path.
    const uint8_t level = how.path.service_level;
    WICK_RETURN_IF_ERROR(internal::CheckServiceLevel(port, level));
    return port.ethernet ? bare.set_eth_prio(level) : bare.set_sl(level);
  }
  if (!how.loopback) return MakePath(device, port, peer, how.path, qp.number * peer.qpn);
  if (port.ethernet ? device.roce_caps.fl_rc_qp_when_roce_enabled()
                    : device.caps.fl_rc_qp_when_roce_disabled()) {
    return bare.set_fl(true);
  }
  WICK_RETURN_IF_ERROR(internal::CheckOffered(port.state == fw::PortState::kActive,
                                              "loopback while its port is not active"));
  WICK_ASSIGN_OR_RETURN(const QpAddress own, AddressOf(device, peer.qpn));
  return MakePath(device, port, own, how.path, qp.number * peer.qpn);
}

}  // namespace

absl::Status internal::CheckMtu(uint32_t mtu, uint32_t port_mtu) {
  WICK_RETURN_IF_ERROR(
      CheckRange("the path MTU", mtu, kSmallestPathMtu, std::min(port_mtu, kLargestPathMtu)));
  if (std::has_single_bit(mtu)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat("the path MTU %d is not a power of two", mtu));
}

absl::Status internal::QpState::Extend(bool is_connected, uint64_t mask,
                                       const fw::QpExtension& extension) {
  auto command = fw::Init2InitQp().set_qpn(number).set_qpc_ext(true).set_opt_param_mask_95_32(mask);
  if (is_connected) command.set_opcode(fw::Rts2RtsQp::kOpcode);  // The two have one layout.
  fw::Init2InitQp::Reply reply;
  return object->Modify(WithList(command, fw::AsBytes(extension)), fw::AsMutableBytes(reply));
}

absl::Status internal::QpState::Initialize(const PortInfo& port) {
  // The first PSN differs with each connection, so that a stray packet of an old one does not fit.
  psn = options.psn.value_or((number + ++device->connections * 0x9e3779) & fw::kLargestPsn);
  pkey_index = parents.management ? 0 : port.pkey_index;
  const auto path = fw::AddressPath().set_vhca_port_num(fw::kOwnPort).set_pkey_index(pkey_index);
  auto context = WithRights(*this, fw::QpState::kInit)
                     .set_primary_address_path(path)
                     .set_counter_set_id(device->counter_set_id);
  if (options.transport == Transport::kUd) context.set_q_key(options.qkey);
  WICK_RETURN_IF_ERROR(Modify(fw::Rst2InitQp().set_qpn(number).set_qpc(context)));
  WICK_RETURN_IF_ERROR(EnableCopies(*this));
  if (options.stops_on_bad_signature) {
    WICK_RETURN_IF_ERROR(Modify(fw::Init2InitQp()
                                    .set_qpn(number)
                                    .set_opt_param_mask(fw::optional::kDrainOnBadSignature)
                                    .set_qpc(fw::QpContext().set_drain_sigerr(true))));
  }
  if (options.transport == Transport::kDc) {
    const auto depth =
        static_cast<uint8_t>(1U << std::min<int>(device->caps.log_max_ra_req_dc(), 7));
    return Connect({.mtu = kLargestPathMtu, .read_depth = depth}, options.dc);
  }
  if (options.transport != Transport::kUd) return absl::OkStatus();

  context = BaseOf(*this);
  WICK_RETURN_IF_ERROR(Modify(fw::Init2RtrQp().set_qpn(number).set_qpc(context)));
  WICK_RETURN_IF_ERROR(
      Modify(fw::Rtr2RtsQp().set_qpn(number).set_qpc(context.set_next_send_psn(psn))));
  rings.send.Open();
  return absl::OkStatus();
}

absl::Status internal::QpState::Reset() {
  WICK_RETURN_IF_ERROR(Modify(fw::QpToReset().set_qpn(number)));
  ForgetCompletions();
  rate_group.reset();
  rings.send.Reset();
  rings.receive.Reset();
  record->words()[fw::kReceiveRecord] = record->words()[fw::kSendRecord] = 0;
  WICK_ASSIGN_OR_RETURN(const PortInfo port, RdmaPortOf(*device));
  return Initialize(port);
}

absl::Status internal::QpState::Connect(const QpAddress& peer, const ConnectOptions& how) {
  WICK_ASSIGN_OR_RETURN(const PortInfo port, RdmaPortOf(*device));
  const uint32_t mtu = how.mtu != 0 ? how.mtu : std::min(port.mtu, peer.mtu);
  WICK_RETURN_IF_ERROR(CheckConnection(peer, how, mtu, port.mtu));
  if (how.out_of_order) {
    WICK_RETURN_IF_ERROR(
        CheckOffered(device->info.out_of_order && options.transport == Transport::kRc,
                     "packets out of order on this transport"));
  }
  WICK_ASSIGN_OR_RETURN(fw::AddressPath path, PathFor(*this, port, peer, how));
  // The subnet manager may have filled the table in since the QP was made.
  const bool has_new_pkey = std::exchange(pkey_index, port.pkey_index) != port.pkey_index;
  if (has_new_pkey) path.set_pkey_index(pkey_index);
  const bool reliable = is_reliable();
  auto context = WithRights(*this, fw::QpState::kRtr)
                     .set_mtu(MtuCode(mtu))
                     .set_log_msg_max(Log2(device->info.max_message_bytes))
                     .set_remote_qpn(peer.qpn)
                     .set_next_rcv_psn(peer.psn)
                     .set_dp_ordering_0(how.out_of_order)
                     .set_dp_ordering_1(how.out_of_order)
                     .set_primary_address_path(path);
  uint32_t optional = 0;
  if (options.transport == Transport::kDc) {
    // An initiator's own masked atomics need the mode too, and it comes only with that right.
    Grant({.atomics = device->info.atomics}, context);
    optional = device->info.atomics ? fw::optional::kRemoteAtomic : 0;
  } else if (reliable) {
    context.set_log_rra_max(Log2(device->info.max_read_depth)).set_min_rnr_nak(how.min_rnr_timer);
    optional = fw::optional::kRemoteWrite | fw::optional::kRemoteRead | fw::optional::kRemoteAtomic;
  }
  if (has_new_pkey) optional |= fw::optional::kPkeyIndex;
  WICK_RETURN_IF_ERROR(
      Modify(fw::Init2RtrQp().set_qpn(number).set_opt_param_mask(optional).set_qpc(context)));

  context = BaseOf(*this).set_next_send_psn(psn);
  if (reliable) {
    const uint32_t depth = std::clamp<uint32_t>(peer.read_depth, 1, device->info.max_read_depth);
    context.set_primary_address_path(fw::AddressPath().set_ack_timeout(how.timeout))
        .set_log_sra_max(Log2(std::bit_floor(depth)))
        .set_retry_count(how.retry_count)
        .set_rnr_retry(how.rnr_retry);
  }
  WICK_RETURN_IF_ERROR(Modify(fw::Rtr2RtsQp().set_qpn(number).set_qpc(context)));
  rings.send.Open();
  return absl::OkStatus();
}

absl::StatusOr<QpAddress> Qp::Address() const {
  WICK_ASSIGN_OR_RETURN(QpAddress address, AddressOf(*state_->device, number()));
  address.psn = state_->psn;
  address.qkey = state_->options.qkey;
  return address;
}

absl::Status Qp::Connect(const QpAddress& peer, const ConnectOptions& options) {
  internal::QpState& qp = *state_;
  internal::DeviceState& device = *qp.device;
  if (qp.options.transport == Transport::kUd) {
    return absl::FailedPreconditionError(
        "a UD QP is not connected; use SendTo and an AddressHandle");
  }
  if (qp.options.transport == Transport::kDc) {
    return absl::FailedPreconditionError("a DC QP connects by itself; use To and a DcHandle");
  }
  const Lock lock(device.mutex);
  WICK_ASSIGN_OR_RETURN(const fw::QpState state, QueryState());
  if (state != fw::QpState::kInit) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "QP %#x %s; call Reset before connecting it again", qp.number,
        state == fw::QpState::kError ? "is in the error state" : "is connected already"));
  }
  return qp.Connect(peer, options);
}

absl::Status Qp::Fail() {
  const Lock lock(state_->device->mutex);
  Ring();  // The adapter flushes only the requests that a doorbell has announced.
  return state_->Modify(fw::QpToError().set_qpn(state_->number));
}

absl::Status Qp::Reset() {
  const Lock lock(state_->device->mutex);
  return state_->Reset();
}

absl::Status Qp::ResumeSending() {
  const Lock lock(state_->device->mutex);
  return state_->options.stops_on_bad_signature
             ? state_->Modify(fw::Sqd2RtsQp().set_qpn(number()))
             : state_->Modify(fw::SqErr2RtsQp().set_qpn(number()));
}

absl::Status Qp::ResumeStream(uint16_t stream) {
  WICK_RETURN_IF_ERROR(CheckRange("the stream", stream, 0, state_->options.dc_streams - 1));
  const Lock lock(state_->device->mutex);
  return state_->Extend(/*is_connected=*/true, fw::optional::kDcStreamReset,
                        fw::QpExtension().set_dci_stream_channel_id(stream));
}

uint32_t internal::SendRing::Cancel(uint16_t first_block, uint64_t id) {
  uint32_t count = 0;
  for (uint16_t block = first_block; block != head_;) {
    uint8_t* const wqe = CursorAt(block & block_mask_).wqe;
    auto control = fw::Load<fw::ControlSegment>(wqe);
    if (slots_[block & block_mask_].id == id) {
      fw::Store(wqe, control.set_opcode(fw::WqeOpcode::kNop).set_opmod(0));
      ++count;
    }
    block += fw::BlocksFor(control.ds());
  }
  return count;
}

absl::StatusOr<uint32_t> Qp::Cancel(uint64_t id) {
  const Lock lock(state_->device->mutex);
  WICK_ASSIGN_OR_RETURN(const auto reply, state_->Query(fw::QueryQp().set_qpn(number())));
  if (reply.qpc().state() != fw::QpState::kDrained) {
    return absl::FailedPreconditionError(
        absl::StrFormat("QP %#x has not stopped on a bad signature", number()));
  }
  return rings_->send.Cancel(reply.qpc().hw_sq_wqebb_counter(), id);
}

absl::StatusOr<fw::QpState> Qp::QueryState() const {
  const Lock lock(state_->device->mutex);
  WICK_ASSIGN_OR_RETURN(const auto reply, state_->Query(fw::QueryQp().set_qpn(number())));
  return reply.qpc().state();
}

uint32_t Qp::number() const { return state_->number; }

}  // namespace wick
