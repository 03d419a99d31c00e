// Verbs that move a QP between its states, and that read its attributes back.
#include "dc_target.h"
#include "wick/internal/uverbs/raw_packet.h"
#include "wick/internal/uverbs/verbs_state.h"

namespace wick::shim {
namespace {

constexpr uint32_t kPath = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
constexpr uint32_t kServing = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
constexpr uint32_t kRetrying =
    IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
constexpr uint32_t kMigration = IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE;

struct Transition {
  uint16_t opcode;
  uint32_t required = 0, optional = 0;
};

const char* NameOf(ibv_qp_state state) {
  constexpr const char* kNames[] = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
  return state < std::size(kNames) ? kNames[state] : "an unknown state";
}

std::string AttributeNames(uint32_t mask) {
  // clang-format off
  constexpr const char* kByBit[] = {
      "STATE", "CUR_STATE", "EN_SQD_ASYNC_NOTIFY", "ACCESS_FLAGS", "PKEY_INDEX", "PORT", "QKEY",
      "AV", "PATH_MTU", "TIMEOUT", "RETRY_CNT", "RNR_RETRY", "RQ_PSN", "MAX_QP_RD_ATOMIC",
      "ALT_PATH", "MIN_RNR_TIMER", "SQ_PSN", "MAX_DEST_RD_ATOMIC", "PATH_MIG_STATE", "CAP",
      "DEST_QPN"};
  // clang-format on
  std::string names;
  for (size_t bit = 0; bit < std::size(kByBit); ++bit) {
    if ((mask >> bit & 1) != 0)
      absl::StrAppendFormat(&names, "%sIBV_QP_%s", names.empty() ? "" : " | ", kByBit[bit]);
  }
  return names;
}

[[noreturn]] void RefuseTransition(ibv_qp_state from, ibv_qp_state to) {
  Require(from != IBV_QPS_RTS || to != IBV_QPS_SQD, EOPNOTSUPP,
          "an mlx5 QP enters SQD only after a bad signature");
  Refuse(EINVAL, "a QP cannot go from %s to %s", NameOf(from), NameOf(to));
}

// A DC initiator has no peer and serves none.
Transition FindDcTransition(ibv_qp_state from, ibv_qp_state to) {
  constexpr uint32_t kInitial = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
  const auto is = [&](ibv_qp_state a, ibv_qp_state b) { return from == a && to == b; };
  if (is(IBV_QPS_RESET, IBV_QPS_INIT)) return {fw::Rst2InitQp::kOpcode, kInitial};
  if (is(IBV_QPS_INIT, IBV_QPS_INIT)) return {fw::Init2InitQp::kOpcode, 0, kInitial};
  if (is(IBV_QPS_INIT, IBV_QPS_RTR)) {
    return {fw::Init2RtrQp::kOpcode, IBV_QP_PATH_MTU, IBV_QP_PKEY_INDEX | IBV_QP_AV};
  }
  if (is(IBV_QPS_RTR, IBV_QPS_RTS)) {
    return {fw::Rtr2RtsQp::kOpcode, IBV_QP_SQ_PSN | kRetrying, IBV_QP_MIN_RNR_TIMER};
  }
  if (is(IBV_QPS_RTS, IBV_QPS_RTS)) return {fw::Rts2RtsQp::kOpcode, 0, IBV_QP_MIN_RNR_TIMER};
  RefuseTransition(from, to);
}

// The specification's table of what each transition takes, for each type of QP.
Transition FindTransition(ib_uverbs_qp_type type, ibv_qp_state from, ibv_qp_state to) {
  const bool is_datagram = type == IB_UVERBS_QPT_UD;
  const bool serves = type == IB_UVERBS_QPT_RC || type == IB_UVERBS_QPT_XRC_TGT;
  const bool retries = type == IB_UVERBS_QPT_RC || type == IB_UVERBS_QPT_XRC_INI;
  const uint32_t rights = is_datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
  const uint32_t initial = IBV_QP_PKEY_INDEX | IBV_QP_PORT | rights;
  const uint32_t running = IBV_QP_CUR_STATE | rights | (is_datagram ? 0 : kMigration) |
                           (serves ? IBV_QP_MIN_RNR_TIMER : 0);
  const auto is = [&](ibv_qp_state a, ibv_qp_state b) { return from == a && to == b; };
  if (to == IBV_QPS_RESET) return {fw::QpToReset::kOpcode};
  if (to == IBV_QPS_ERR && from != IBV_QPS_RESET) return {fw::QpToError::kOpcode};
  if (type == IB_UVERBS_QPT_DRIVER) return FindDcTransition(from, to);
  if (is(IBV_QPS_RESET, IBV_QPS_INIT)) return {fw::Rst2InitQp::kOpcode, initial};
  if (is(IBV_QPS_INIT, IBV_QPS_INIT)) return {fw::Init2InitQp::kOpcode, 0, initial};
  if (is(IBV_QPS_INIT, IBV_QPS_RTR)) {
    return {fw::Init2RtrQp::kOpcode, (is_datagram ? 0 : kPath) | (serves ? kServing : 0),
            IBV_QP_PKEY_INDEX | rights | (is_datagram ? 0 : IBV_QP_ALT_PATH)};
  }
  if (is(IBV_QPS_RTR, IBV_QPS_RTS)) {
    const uint32_t timing = retries ? kRetrying : serves ? IBV_QP_TIMEOUT : 0;
    return {fw::Rtr2RtsQp::kOpcode, IBV_QP_SQ_PSN | timing, running};
  }
  if (is(IBV_QPS_RTS, IBV_QPS_RTS)) return {fw::Rts2RtsQp::kOpcode, 0, running};
  if (is(IBV_QPS_SQD, IBV_QPS_RTS)) return {fw::Sqd2RtsQp::kOpcode, 0, running};
  if (is(IBV_QPS_SQE, IBV_QPS_RTS)) return {fw::SqErr2RtsQp::kOpcode, 0, IBV_QP_CUR_STATE | rights};
  RefuseTransition(from, to);
}

ib_uverbs_ah_attr AddressOf(const ib_uverbs_qp_dest& in) {
  ib_uverbs_ah_attr out = {{{}, in.flow_label, in.sgid_index, in.hop_limit, in.traffic_class, 0},
                           in.dlid,
                           in.sl,
                           in.src_path_bits,
                           in.static_rate,
                           in.is_global,
                           in.port_num,
                           0};
  std::memcpy(out.grh.dgid, in.dgid, sizeof(in.dgid));
  return out;
}

// Linux's flow label for a connection that was given none.
uint32_t FlowOf(uint32_t qpn, uint32_t peer) {
  uint64_t flow = uint64_t{qpn} * peer;
  flow ^= flow >> 20;
  return (flow ^ flow >> 40) & 0xfffff;
}

void CheckMask(const Transition& transition, uint32_t mask, ibv_qp_state from, ibv_qp_state to) {
  const uint32_t missing = transition.required & ~mask;
  const uint32_t excess = mask & ~(transition.required | transition.optional | IBV_QP_STATE);
  if (missing == 0 && excess == 0) return;
  Refuse(EINVAL, "from %s to %s, this type of QP %s %s", NameOf(from), NameOf(to),
         missing != 0 ? "needs" : "does not take", AttributeNames(missing != 0 ? missing : excess));
}

void CheckValues(const Hca& hca, const ib_uverbs_modify_qp& in) {
  const auto within = [&](uint32_t attribute, uint32_t value, uint32_t low, uint32_t high) {
    if ((in.attr_mask & attribute) == 0 || (value >= low && value <= high)) return;
    Refuse(EINVAL, "%s is %d, but must be from %d to %d", AttributeNames(attribute), value, low,
           high);
  };
  within(IBV_QP_PORT, in.port_num, fw::kOwnPort, fw::kOwnPort);
  within(IBV_QP_PKEY_INDEX, in.pkey_index, 0, hca.port.pkey_table_size() - 1);
  within(IBV_QP_PATH_MTU, in.path_mtu, IBV_MTU_256, IBV_MTU_4096);
  within(IBV_QP_MAX_QP_RD_ATOMIC, in.max_rd_atomic, 0, hca.info().max_read_depth);
  within(IBV_QP_MAX_DEST_RD_ATOMIC, in.max_dest_rd_atomic, 0, hca.info().max_read_depth);
  within(IBV_QP_PATH_MIG_STATE, in.path_mig_state, IBV_MIG_MIGRATED, IBV_MIG_ARMED);
  constexpr uint32_t kFastestRate = 23;
  if (in.dest.static_rate != IBV_RATE_MAX) {
    within(IBV_QP_AV, in.dest.static_rate, IBV_RATE_2_5_GBPS, kFastestRate);
  }
  Require((in.attr_mask & IBV_QP_ALT_PATH) == 0 || !hca.port.is_ethernet(),
          "RoCE has no alternate paths");
  const bool migrates =
      (in.attr_mask & IBV_QP_ALT_PATH) != 0 ||
      ((in.attr_mask & IBV_QP_PATH_MIG_STATE) != 0 && in.path_mig_state != IBV_MIG_MIGRATED);
  Require(!migrates, EOPNOTSUPP, "Wick lacks path migration");
}

// Sets the remote rights, and gives the optional parameters that they are.
uint32_t SetRights(const QueuePair& qp, uint32_t access, uint8_t depth, fw::QpContext& context) {
  const bool serves = depth != 0 && qp.type != IB_UVERBS_QPT_UC;
  SetRemoteRights(serves ? access : access & IBV_ACCESS_REMOTE_WRITE, context);
  if (qp.type == IB_UVERBS_QPT_UC) return fw::optional::kRemoteWrite;
  return fw::optional::kRemoteWrite | fw::optional::kRemoteRead | fw::optional::kRemoteAtomic;
}

fw::AddressPath PathFor(const QueuePair& qp, const ib_uverbs_modify_qp& in) {
  // A DC initiator has no path here, since each request brings its own.
  return in.attr_mask & IBV_QP_AV && qp.type != IB_UVERBS_QPT_DRIVER
             ? qp.hca.port.Resolve(AddressOf(in.dest), FlowOf(qp.number, in.dest_qp_num))
             : fw::AddressPath().set_vhca_port_num(fw::kOwnPort);
}

fw::QpContext ContextFor(const QueuePair& qp, const ib_uverbs_modify_qp& in, fw::AddressPath path) {
  constexpr uint8_t kLogLargestDatagram = 12;
  const Hca& hca = qp.hca;
  const auto given = [&](uint32_t attribute, uint32_t value) {
    return in.attr_mask & attribute ? value : 0;
  };
  path.set_pkey_index(given(IBV_QP_PKEY_INDEX, in.pkey_index))
      .set_ack_timeout(given(IBV_QP_TIMEOUT, in.timeout));
  const bool is_datagram = qp.type == IB_UVERBS_QPT_UD;
  return fw::QpContext()
      .set_pm_state(fw::kPathMigrated)
      .set_counter_set_id(hca.hardware.counter_set_id)
      .set_primary_address_path(path)
      .set_mtu(is_datagram ? uint32_t{IBV_MTU_4096} : given(IBV_QP_PATH_MTU, in.path_mtu))
      .set_log_msg_max(is_datagram ? kLogLargestDatagram : hca.caps().log_max_msg())
      .set_log_ack_req_freq(internal::kLogAckEvery)
      .set_remote_qpn(given(IBV_QP_DEST_QPN, in.dest_qp_num))
      .set_next_rcv_psn(given(IBV_QP_RQ_PSN, in.rq_psn))
      .set_next_send_psn(given(IBV_QP_SQ_PSN, in.sq_psn))
      .set_retry_count(given(IBV_QP_RETRY_CNT, in.retry_cnt))
      .set_rnr_retry(given(IBV_QP_RNR_RETRY, in.rnr_retry))
      .set_min_rnr_nak(given(IBV_QP_MIN_RNR_TIMER, in.min_rnr_timer))
      .set_log_sra_max(internal::Log2(given(IBV_QP_MAX_QP_RD_ATOMIC, in.max_rd_atomic)))
      .set_log_rra_max(internal::Log2(given(IBV_QP_MAX_DEST_RD_ATOMIC, in.max_dest_rd_atomic)))
      .set_q_key(given(IBV_QP_QKEY, in.qkey));
}

void Modify(QueuePair& qp, ib_uverbs_modify_qp in, bool is_out_of_order) {
  // Each end of XRC ignores what belongs to the other.
  if (qp.type == IB_UVERBS_QPT_XRC_INI) in.attr_mask &= ~kServing;
  if (qp.type == IB_UVERBS_QPT_XRC_TGT) in.attr_mask &= ~kRetrying | IBV_QP_TIMEOUT;
  const uint32_t mask = in.attr_mask;
  const auto from = mask & IBV_QP_CUR_STATE ? static_cast<ibv_qp_state>(in.cur_qp_state) : qp.state;
  const auto to = mask & IBV_QP_STATE ? static_cast<ibv_qp_state>(in.qp_state) : from;
  // Linux resolves the address first, so its errors come before any other.
  const fw::AddressPath path = PathFor(qp, in);
  const Transition transition = FindTransition(qp.type, from, to);
  CheckMask(transition, mask, from, to);
  CheckValues(qp.hca, in);

  const uint32_t access = mask & IBV_QP_ACCESS_FLAGS ? in.qp_access_flags : qp.access;
  const uint8_t depth =
      mask & IBV_QP_MAX_DEST_RD_ATOMIC ? in.max_dest_rd_atomic : qp.responder_depth;
  if (to == IBV_QPS_RESET || to == IBV_QPS_ERR) {
    if (qp.bell) qp.bell->BeforeTransition(transition.opcode);
    qp.hca.Call(fw::QpToReset().set_opcode(transition.opcode).set_uid(qp.uid).set_qpn(qp.number));
  } else {
    fw::QpContext context = ContextFor(qp, in, path);
    context.set_dp_ordering_0(is_out_of_order).set_dp_ordering_1(is_out_of_order);
    uint32_t optional =
        (mask & IBV_QP_PKEY_INDEX ? fw::optional::kPkeyIndex : 0) |
        (mask & IBV_QP_QKEY ? fw::optional::kQkey : 0) |
        (mask & IBV_QP_MIN_RNR_TIMER && to == IBV_QPS_RTS ? fw::optional::kRnrTimer : 0);
    if (mask & (IBV_QP_ACCESS_FLAGS | IBV_QP_MAX_DEST_RD_ATOMIC)) {
      optional |= SetRights(qp, access, depth, context);
    }
    if (from == IBV_QPS_RESET) context.set_lag_tx_port_affinity(qp.hca.port.NextAffinity());
    // All transitions that carry a context have one layout.
    qp.hca.Call(fw::Rst2InitQp()
                    .set_opcode(transition.opcode)
                    .set_uid(qp.uid)
                    .set_qpn(qp.number)
                    .set_opt_param_mask(from == IBV_QPS_RESET ? 0 : optional)
                    .set_qpc(context));
  }
  qp.state = to;
  qp.access = access;
  qp.responder_depth = depth;
  if (qp.bell) qp.bell->AfterTransition(transition.opcode);
}

// `extended_bits` are those of the attribute mask that only the extended command knows.
QueuePair& FindToModify(Request& request, const ib_uverbs_modify_qp& in, uint32_t extended_bits) {
  Require((in.attr_mask & ~extended_bits) < IBV_QP_DEST_QPN << 1, EOPNOTSUPP,
          "the attribute mask %#x has unknown bits", in.attr_mask);
  Require(!request.hca.has_failed() || in.qp_state == IBV_QPS_ERR, EIO, "the adapter has failed");
  return *request.Find<Qp>(in.qp_handle)->pair;
}

void ModifyQp(Request& request, const ib_uverbs_modify_qp& in, NoReply&) {
  QueuePair& qp = FindToModify(request, in, 0);
  if (qp.raw) return ModifyRawPacketQp(qp, in);
  // Newer than the headers of Debian 12 and 13.
  constexpr uint32_t kOutOfOrder = 1;
  const bool is_out_of_order = (request.DriverIn<mlx5_ib_modify_qp>().comp_mask & kOutOfOrder) != 0;
  Require(
      !is_out_of_order || (qp.type == IB_UVERBS_QPT_RC && qp.hca.caps().dp_ordering_ooo_all_rc()),
      EOPNOTSUPP, "the adapter takes no data out of order on this type of QP");
  qp.dc_target ? ModifyDcTarget(request, in, qp) : Modify(qp, in, is_out_of_order);
}

void ModifyQpFully(Request& request, const ib_uverbs_ex_modify_qp& in,
                   ib_uverbs_ex_modify_qp_resp& out) {
  if ((in.base.attr_mask & IBV_QP_RATE_LIMIT) != 0) {
    QueuePair& qp = FindToModify(request, in.base, IBV_QP_RATE_LIMIT);
    Require(qp.raw != nullptr, "only a raw-packet QP has a rate limit");
    const auto burst = request.DriverIn<mlx5_ib_modify_qp>(0).burst_info;
    Require(burst.max_burst_sz == 0 && burst.typical_pkt_sz == 0, EOPNOTSUPP,
            "bursts and typical sizes are not offered");
    ModifyRawPacketQp(qp, in.base, in.rate_limit);
  } else {
    NoReply none;
    ModifyQp(request, in.base, none);
  }
  out.response_length = sizeof(out);
}

void DescribePath(const fw::AddressPath& path, bool is_ethernet, ib_uverbs_qp_dest& out) {
  if (path.vhca_port_num() == 0) return;
  out.port_num = path.vhca_port_num();
  out.dlid = path.rlid();
  out.sl = path.sl();
  out.src_path_bits = path.mlid();
  out.is_global = path.grh() || is_ethernet;
  if (!out.is_global) return;
  fw::Store(out.dgid, path.rgid_rip());
  out.flow_label = path.flow_label();
  out.sgid_index = path.src_addr_index();
  out.hop_limit = path.hop_limit();
  out.traffic_class = path.tclass();
}

void QueryQp(Request& request, const ib_uverbs_query_qp& in, ib_uverbs_query_qp_resp& out) {
  QueuePair& qp = *request.Find<Qp>(in.qp_handle)->pair;
  if (qp.dc_target) return QueryDcTarget(qp, in.attr_mask, out);
  out.max_send_wr = qp.cap.max_send_wr;
  out.max_recv_wr = qp.cap.max_recv_wr;
  out.max_send_sge = qp.cap.max_send_sge;
  out.max_recv_sge = qp.cap.max_recv_sge;
  out.max_inline_data = qp.cap.max_inline_data;
  out.sq_sig_all = qp.signals_all;
  if (qp.raw) {
    out.qp_state = out.cur_qp_state = QueryRawPacketQp(qp);
    out.port_num = fw::kOwnPort;
    return;
  }
  const fw::QpContext context = request.hca.Call(fw::QueryQp().set_qpn(qp.number)).qpc();
  const fw::AddressPath path = context.primary_address_path();
  qp.state = VerbsState(context.state());
  out.qp_state = out.cur_qp_state = qp.state;
  if (qp.type != IB_UVERBS_QPT_UD) DescribePath(path, request.hca.port.is_ethernet(), out.dest);
  out.qkey = context.q_key();
  out.rq_psn = context.next_rcv_psn();
  out.sq_psn = context.next_send_psn();
  out.dest_qp_num = context.remote_qpn();
  out.qp_access_flags = RemoteRights(context);
  out.pkey_index = path.pkey_index();
  out.port_num = path.vhca_port_num();
  out.timeout = path.ack_timeout();
  out.path_mtu = context.mtu();
  out.max_rd_atomic = 1 << context.log_sra_max();
  out.max_dest_rd_atomic = 1 << context.log_rra_max();
  out.min_rnr_timer = context.min_rnr_nak();
  out.retry_cnt = context.retry_count();
  out.rnr_retry = context.rnr_retry();
}

// rdma_disconnect moves a QP to the error state, which must work after a failure.
constexpr Command kQpStateCommands[] = {
    Handle<ModifyQp>(IB_USER_VERBS_CMD_MODIFY_QP, Needs::kContext),
    Handle<ModifyQpFully>(IB_USER_VERBS_EX_CMD_MODIFY_QP | IB_USER_VERBS_CMD_FLAG_EXTENDED),
    Handle<QueryQp>(IB_USER_VERBS_CMD_QUERY_QP),
};

}  // namespace

Verbs QpStateVerbs() { return {{}, kQpStateCommands}; }

}  // namespace wick::shim
