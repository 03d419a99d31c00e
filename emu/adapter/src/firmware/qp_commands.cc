// Commands that make QPs, move them between states and join them to multicast groups.
#include "firmware/firmware.h"
#include "firmware/ring_placement.h"
#include "transport/dc_streams.h"
#include "transport/rendezvous.h"
#include "wick/cm_messages.h"

namespace wick::emu::internal {
namespace {

using namespace fw;

using wick::internal::cm::kManagementQkey;

// Bits that the headers of Linux 6.1 leave reserved, and that real firmware is known to check.
// clang-format off
WICK_LAYOUT(ReservedQpBits, sizeof(QpContext),
  (bool, ordering_force,       0x04, 24)
  (u8,   above_retry_count,    0x70, 20, 19));
// clang-format on

const char* NameOf(QpState state) {
  switch (state) {
    case QpState::kReset: return "RESET";
    case QpState::kInit: return "INIT";
    case QpState::kRtr: return "RTR";
    case QpState::kRts: return "RTS";
    case QpState::kSendError: return "SQERR";
    case QpState::kDrained: return "SQD";
    case QpState::kError: return "ERR";
  }
  return "";
}

std::optional<size_t> ManagementNumber(ServiceType service) {
  if (service == ServiceType::kQp0) return 0;
  if (service == ServiceType::kQp1) return 1;
  return std::nullopt;
}

// DC targets and reserved numbers stand in the table of QPs too, with a DC target's service type.
Qp& FindQp(const Firmware& firmware, const Call& call, u32 number) {
  Qp& qp = call.Find(firmware.engine.objects.qps, number);
  Require(!qp.dc_target, CommandStatus::kBadResource, "%#x is a DCT, not a QP", number);
  Require(qp.service != ServiceType::kDct, CommandStatus::kBadResource,
          "%#x is a reserved number, not a QP", number);
  return qp;
}

void CheckShape(const Firmware& firmware, const Call& call, const QpContext& context) {
  const GeneralCaps& caps = firmware.caps.general;
  const ServiceType service = context.st();
  const bool is_privileged = service == ServiceType::kUmr || ManagementNumber(service);
  RequireParameter(call.uid == 0 || !(is_privileged || context.fre() || context.rlky()),
                   "that service type, fre and rlky are not for a user context");
  RequireParameter(service <= ServiceType::kXrc || service == ServiceType::kDci || is_privileged,
                   "service type %#x is not offered", static_cast<u8>(service));
  RequireParameter(context.rq_type() <= ReceiveQueueType::kShared ||
                       context.rq_type() == ReceiveQueueType::kNone,
                   "rq_type %d is not offered", static_cast<u8>(context.rq_type()));
  RequireParameter(!context.wq_signature(), "signed WQEs are not offered");
  RequireAtMost("the receive stride", kSegmentBytes << context.log_rq_stride(),
                caps.max_wqe_sz_rq());
  RequireParameter(
      Qp::SendRingBytes(context) == 0 || Qp::ReceiveRingBytes(context) % kBlockBytes == 0,
      "a receive ring of under 64 bytes leaves the send ring misaligned");
  RequireParameter(!firmware.core.strict() || context.pm_state() == kPathMigrated,
                   "pm_state must be migrated");
  const u32 most = 1U << caps.log_max_qp();
  const u32 limit = most - std::min<u32>(most, firmware.core.config.options.profile.reserved_qps);
  Require(firmware.engine.objects.qps.size() < limit,
          {CommandStatus::kBadResource, syndrome::kQpsExhausted}, "all %d QPs are in use", limit);
}

// Gives a QP that carries out rendezvous its ring.
void SetUpTags(Firmware& firmware, const QpContext& context, QpResources& uses) {
  const TagList* tags = uses.srq ? uses.srq->tags.get() : nullptr;
  RequireParameter(tags == nullptr || context.st() == ServiceType::kRc,
                   "tag matching is offered only on RC");
  if (context.offload_type() == 0) return;
  RequireParameter(context.offload_type() == kRendezvousOffload && context.no_sq() &&
                       tags != nullptr && tags->context().offload() == kRendezvousOffload,
                   "offload_type needs an XRQ with that offload, and a QP with no send ring");
  std::shared_ptr<OwnMemory>& memory = firmware.engine.objects.own_memory;
  if (!memory) memory = std::make_shared<OwnMemory>();
  uses.rendezvous = std::make_shared<Rendezvous>(memory);
}

void NewQp(Firmware& firmware, const CreateQp& in, CreateQp::Reply& out, Call& call) {
  Engine& engine = firmware.engine;
  const QpContext context = in.qpc();
  CheckShape(firmware, call, context);
  const std::optional<size_t> management = ManagementNumber(context.st());
  Require(!management || engine.objects.management_qps[*management] == nullptr,
          CommandStatus::kBadResource, "the port has that management QP already");

  QpResources uses;
  uses.placement = PlaceQueue(
      firmware, call,
      {Qp::ReceiveRingBytes(context) + Qp::SendRingBytes(context), context.log_page_size(),
       context.page_offset(), in.wq_umem_valid(), in.wq_umem_id(), in.wq_umem_offset()},
      {context.dbr_addr(), 8, context.dbr_umem_valid(), context.dbr_umem_id()});
  // Linux names a UMR QP's PD only at RST2INIT.
  if (context.st() != ServiceType::kUmr) uses.pd = call.Use(engine.objects.pds, context.pd());
  if (!context.no_sq()) {
    uses.uar = call.Use(engine.objects.uars, context.uar_page());
    uses.send_cq = call.Use(engine.objects.cqs, context.cqn_snd());
  }
  if (context.st() == ServiceType::kXrc) {
    RequireParameter(context.rq_type() != ReceiveQueueType::kOwn, "an XRC QP has no receive ring");
    uses.xrcd = call.Use(engine.objects.xrcds, context.xrcd());
  } else if (context.rq_type() == ReceiveQueueType::kOwn) {
    // Even a DCI's ring, which no message reaches, is flushed to this CQ.
    uses.receive_cq = call.Use(engine.objects.cqs, context.cqn_rcv());
  } else if (context.rq_type() == ReceiveQueueType::kShared && context.st() != ServiceType::kDci) {
    uses.receive_cq = call.Use(engine.objects.cqs, context.cqn_rcv());
    uses.srq = call.Use(engine.objects.srqs, context.srqn_rmpn_xrqn());
  }
  SetUpTags(firmware, context, uses);
  Qp& qp = call.Add(engine.objects.qps, std::make_unique<Qp>(engine, context, std::move(uses)));
  for (CompletionQueue* cq : {qp.uses.send_cq.get(), qp.uses.receive_cq.get()}) {
    if (cq != nullptr) cq->ChooseClock(context.ts_format(), firmware.caps.qp_ts_format());
  }
  if (management) engine.objects.management_qps[*management] = &qp;
  out.set_qpn(qp.number);
}

void FreeQp(Firmware& firmware, const DestroyQp& in, DestroyQp::Reply&, Call& call) {
  Qp& qp = call.FindUnused(firmware.engine.objects.qps, FindQp(firmware, call, in.qpn()).number);
  qp.responder.SendOwedAck();
  firmware.engine.RemoveQp(qp);
}

void ReserveNumber(Firmware& firmware, const CreateReservedQpn& in, CreateReservedQpn::Reply& out,
                   Call& call) {
  RequireAtMost("log_obj_range", in.log_obj_range(), 0);
  const auto inert =
      QpContext().set_st(ServiceType::kDct).set_no_sq(true).set_rq_type(ReceiveQueueType::kNone);
  out.set_reserved_qpn(call.Add(firmware.engine.objects.qps,
                                std::make_unique<Qp>(firmware.engine, inert, QpResources()),
                                u64{1} << firmware.caps.general.log_max_qp())
                           .number);
}

void FreeNumber(Firmware& firmware, const DestroyReservedQpn& in, DestroyReservedQpn::Reply&,
                Call& call) {
  Qp& holder = call.Find(firmware.engine.objects.qps, in.reserved_qpn());
  Require(holder.service == ServiceType::kDct && !holder.dc_target, CommandStatus::kBadResource,
          "%#x is in use, and not a reserved number", holder.number);
  firmware.engine.RemoveQp(holder);
}

// Copies the parts of a context that an optional-parameter mask names, after checking them.
void ApplyOptional(const Firmware& firmware, u32 mask, const QpContext& from, QpContext& to) {
  RequireParameter((mask & optional::kAlternatePath) == 0, "path migration is not offered");
  const AddressPath given = from.primary_address_path();
  AddressPath path = to.primary_address_path();
  if (mask & optional::kPort) {
    Require(given.vhca_port_num() == kOwnPort,
            {CommandStatus::kBadParameter, syndrome::kBadPortNumber},
            "vhca_port_num is %d, but the function has only port 1", given.vhca_port_num());
    path.set_vhca_port_num(kOwnPort);
  }
  if (mask & optional::kPkeyIndex) {
    RequireAtMost("pkey_index", given.pkey_index(),
                  firmware.port.is_ethernet() ? 0 : kPkeyTableSize - 1);
    path.set_pkey_index(given.pkey_index());
  }
  if (mask & optional::kCounterSet) {
    Require(from.counter_set_id() == 0 ||
                firmware.engine.objects.counter_sets.Find(from.counter_set_id()),
            CommandStatus::kBadResource, "counter set %#x does not exist", from.counter_set_id());
    to.set_counter_set_id(from.counter_set_id());
  }
  if (mask & optional::kPortAffinity) {
    RequireAtMost("lag_tx_port_affinity", from.lag_tx_port_affinity(),
                  firmware.caps.general.num_lag_ports());
    to.set_lag_tx_port_affinity(from.lag_tx_port_affinity());
  }
  if (mask & optional::kDrainOnBadSignature) {
    RequireOffer(!from.drain_sigerr() || firmware.caps.general.drain_sigerr(), "drain_sigerr");
    to.set_drain_sigerr(from.drain_sigerr());
  }
  if (mask & optional::kRemoteRead) to.set_rre(from.rre());
  if (mask & optional::kRemoteWrite) to.set_rwe(from.rwe());
  if (mask & optional::kRemoteAtomic) to.set_rae(from.rae()).set_atomic_mode(from.atomic_mode());
  if (mask & optional::kRnrTimer) to.set_min_rnr_nak(from.min_rnr_nak());
  if (mask & optional::kQkey)
    to.set_q_key(to.st() == ServiceType::kQp1 ? kManagementQkey : from.q_key());
  to.set_primary_address_path(path);
}

void CheckPath(const Firmware& firmware, const AddressPath& path) {
  const Port& port = firmware.port;
  if (path.fl()) {
    RequireParameter(firmware.vport.roce_enabled
                         ? firmware.caps.roce.fl_rc_qp_when_roce_enabled()
                         : firmware.caps.general.fl_rc_qp_when_roce_disabled(),
                     "forced loopback is not offered");
    return;
  }
  if (!port.is_ethernet()) {
    if (path.grh()) RequireAtMost("src_addr_index", path.src_addr_index(), kGidTableSize - 1);
    RequireParameter(
        !firmware.core.strict() || (path.rlid() != 0 && path.rlid() < kFirstMulticastLid),
        "rlid %#x is not a unicast LID", path.rlid());
    return;
  }
  RequireParameter(firmware.vport.roce_enabled,
                   "RoCE is off; set roce_en in the NIC vport context");
  const RoceAddress* source = firmware.vport.RoceAddressAt(path.src_addr_index());
  RequireParameter(source != nullptr, "entry %d of the RoCE address table is empty",
                   path.src_addr_index());
  RequireParameter(
      source->roce_version() != RoceVersion::kV2 || path.udp_sport() >= kMinRoceSourcePort,
      "udp_sport %#x is below r_roce_min_src_udp_port", path.udp_sport());
}

void SetUpInit(Firmware& firmware, const Call& call, const QpContext& from, QpContext& to, Qp& qp) {
  using namespace optional;
  ApplyOptional(firmware,
                kPort | kPkeyIndex | kQkey | kRemoteRead | kRemoteWrite | kRemoteAtomic |
                    kCounterSet | kPortAffinity,
                from, to);
  if (qp.service == ServiceType::kUmr)
    qp.uses.pd = call.Use(firmware.engine.objects.pds, from.pd());
}

void SetUpReceive(Firmware& firmware, const Call&, const QpContext& from, QpContext& to, Qp& qp) {
  const GeneralCaps& caps = firmware.caps.general;
  const bool is_rc = qp.service == ServiceType::kRc;
  Require(!Load<ReservedQpBits>(&from).ordering_force() &&
              (!from.dp_ordering_1() || (is_rc && caps.dp_ordering_ooo_all_rc())) &&
              (!from.dp_ordering_0() || (is_rc && caps.multi_path_rc_rdma())),
          {CommandStatus::kBadParameter, syndrome::kOrderingUnsupported},
          "data-placement ordering is set, but not offered");
  RequireParameter(from.mtu() >= mad::kMtu256 && from.mtu() <= mad::kMtu4096,
                   "mtu %d is not 1 to 5", from.mtu());
  RequireAtMost("log_msg_max", from.log_msg_max(), caps.log_max_msg());
  RequireParameter(from.log_msg_max() != 0 || !firmware.core.strict(), "log_msg_max is not set");
  to.set_mtu(from.mtu())
      .set_log_msg_max(from.log_msg_max())
      .set_dp_ordering_0(from.dp_ordering_0())
      .set_dp_ordering_1(from.dp_ordering_1());
  if (qp.service == ServiceType::kDci) {
    const AddressPath given = from.primary_address_path();
    to.set_primary_address_path(
        to.primary_address_path().set_sl(given.sl()).set_eth_prio(given.eth_prio()));
  }
  if (qp.is_datagram() || qp.service == ServiceType::kDci) return;

  RequireAtMost("log_rra_max", from.log_rra_max(), caps.log_max_ra_res_qp());
  AddressPath path = from.primary_address_path();
  CheckPath(firmware, path);
  to.set_primary_address_path(
        path.set_pkey_index(to.primary_address_path().pkey_index()).set_vhca_port_num(kOwnPort))
      .set_remote_qpn(from.remote_qpn())
      .set_next_rcv_psn(from.next_rcv_psn())
      .set_log_rra_max(from.log_rra_max())
      .set_min_rnr_nak(from.min_rnr_nak());
}

void SetUpSend(Firmware& firmware, const Call&, const QpContext& from, QpContext& to, Qp& qp) {
  const GeneralCaps& caps = firmware.caps.general;
  Require(Load<ReservedQpBits>(&from).above_retry_count() == 0,
          {CommandStatus::kBadParameter, syndrome::kBadRetryCount},
          "retry_count spills over its three bits");
  RequireAtMost(
      "log_sra_max", from.log_sra_max(),
      qp.service == ServiceType::kDci ? caps.log_max_ra_req_dc() : caps.log_max_ra_req_qp());
  to.set_primary_address_path(
        to.primary_address_path().set_ack_timeout(from.primary_address_path().ack_timeout()))
      .set_log_ack_req_freq(from.log_ack_req_freq())
      .set_log_sra_max(from.log_sra_max())
      .set_retry_count(from.retry_count())
      .set_rnr_retry(from.rnr_retry())
      .set_next_send_psn(from.next_send_psn());
}

void SetUpNothing(Firmware&, const Call&, const QpContext&, QpContext&, Qp&) {}

template <class Command, QpState kFrom, QpState kTo, auto kSetUp>
void Transition(Firmware& firmware, const Command& in, typename Command::Reply&, Call& call) {
  Qp& qp = FindQp(firmware, call, in.qpn());
  Require(qp.state == kFrom, CommandStatus::kBadQpState, "QP %#x is in %s, not %s", qp.number,
          NameOf(qp.state), NameOf(kFrom));
  QpContext context = qp.context;
  ApplyOptional(firmware, in.opt_param_mask(), in.qpc(), context);
  kSetUp(firmware, call, in.qpc(), context, qp);
  qp.context = context;
  qp.Enter(kTo);
}

template <class Command, QpState kFrom, QpState kTo, auto kSetUp = SetUpNothing>
constexpr Handler HandleTransition() {
  return Handle<Command, Transition<Command, kFrom, kTo, kSetUp>>();
}

// The two transitions that may change what a QpExtension holds.
template <class Command, QpState kState>
void Stay(Firmware& firmware, const Command& in, typename Command::Reply& out, Call& call) {
  using namespace optional;
  const GeneralCaps& caps = firmware.caps.general;
  Qp& qp = FindQp(firmware, call, in.qpn());
  const u64 mask = in.opt_param_mask_95_32() & (in.qpc_ext() ? ~u64{0} : kUdpSourcePort);
  const auto extension = mask & ~kUdpSourcePort ? call.ListItem<QpExtension>() : QpExtension();
  const u16 source_port = in.qpc().primary_address_path().udp_sport();
  RequireOffer(!(mask & kMemoryMoves) || !extension.mmo() || caps.dma_mmo_qp(), "dma_mmo_qp");
  RequireParameter(
      !(mask & kUdpSourcePort) ||
          (caps.rts2rts_qp_udp_sport() && source_port >= kMinRoceSourcePort),
      "udp_sport needs the capability rts2rts_qp_udp_sport, and must be from 0xc000 on");
  RequireParameter(!(mask & kDcStreamReset) ||
                       (qp.streams && qp.streams->HasFailed(extension.dci_stream_channel_id())),
                   "stream %d has not failed", extension.dci_stream_channel_id());
  std::shared_ptr<RateGroup> requests, responses;
  if (mask & kRateGroups) {
    RequireOffer(firmware.caps.qos.nic_qp_scheduling(), "nic_qp_scheduling");
    requests = FindQueueGroup(firmware, call, extension.qos_queue_group_id_requester());
    responses = FindQueueGroup(firmware, call, extension.qos_queue_group_id_responder());
  }
  Transition<Command, kState, kState, SetUpNothing>(firmware, in, out, call);

  if (mask & kMemoryMoves) qp.is_enabled_for_moves = extension.mmo();
  if (mask & kUdpSourcePort)
    qp.Aim(qp.context.primary_address_path().set_udp_sport(source_port), qp.context.remote_qpn());
  if (mask & kDcStreamReset) qp.streams->Reset(extension.dci_stream_channel_id());
  if (mask & kRateGroups)
    firmware.engine.scheduler.Seat(qp, std::move(requests), std::move(responses));
}

void ToError(Firmware& firmware, const QpToError& in, QpToError::Reply&, Call& call) {
  Qp& qp = FindQp(firmware, call, in.qpn());
  qp.responder.SendOwedAck();
  qp.Fail(VendorSyndrome::kFirstFlush);
}

void ToReset(Firmware& firmware, const QpToReset& in, QpToReset::Reply&, Call& call) {
  Qp& qp = FindQp(firmware, call, in.qpn());
  qp.responder.SendOwedAck();
  qp.Enter(QpState::kReset);
}

void GetQp(Firmware& firmware, const QueryQp& in, QueryQp::Reply& out, Call& call) {
  out.set_qpc(FindQp(firmware, call, in.qpn()).Query());
}

void Attach(Firmware& firmware, const AttachToMcg& in, AttachToMcg::Reply&, Call& call) {
  Qp& qp = FindQp(firmware, call, in.qpn());
  RequireParameter(qp.service == ServiceType::kUd, "only a UD QP can join a group");
  auto& groups = firmware.engine.objects.multicast_groups;
  Require(groups.size() >> firmware.caps.general.log_max_mcg() == 0 ||
              groups.contains(in.multicast_gid()),
          CommandStatus::kExceedsLimit, "all %d groups are in use", groups.size());
  auto& members = groups[in.multicast_gid()];
  if (std::ranges::count(members, &qp, &Ref<Qp>::get) != 0) return;
  Require(members.size() < firmware.caps.general.max_qp_mcg(), CommandStatus::kExceedsLimit,
          "the group has its %d QPs already", members.size());
  members.emplace_back(qp);
  firmware.vport.link().OnMulticastJoin();
}

void Detach(Firmware& firmware, const DetachFromMcg& in, DetachFromMcg::Reply&, Call& call) {
  const Qp& qp = FindQp(firmware, call, in.qpn());
  auto& groups = firmware.engine.objects.multicast_groups;
  const auto group = groups.find(in.multicast_gid());
  const auto is_it = [&](const Ref<Qp>& member) { return member.get() == &qp; };
  Require(group != groups.end() && std::erase_if(group->second, is_it) != 0,
          CommandStatus::kBadResource, "QP %#x is not in that group", qp.number);
  if (group->second.empty()) groups.erase(group);
}

constexpr Handler kQpHandlers[] = {
    Handle<CreateQp, NewQp>(When::kRunningAndCreates),
    Handle<DestroyQp, FreeQp>(),
    Handle<CreateReservedQpn, ReserveNumber>(When::kRunningAndCreates),
    Handle<DestroyReservedQpn, FreeNumber>(),
    HandleTransition<Rst2InitQp, QpState::kReset, QpState::kInit, SetUpInit>(),
    Handle<Init2InitQp, Stay<Init2InitQp, QpState::kInit>>(),
    HandleTransition<Init2RtrQp, QpState::kInit, QpState::kRtr, SetUpReceive>(),
    HandleTransition<Rtr2RtsQp, QpState::kRtr, QpState::kRts, SetUpSend>(),
    Handle<Rts2RtsQp, Stay<Rts2RtsQp, QpState::kRts>>(),
    HandleTransition<Sqd2RtsQp, QpState::kDrained, QpState::kRts>(),
    HandleTransition<SqErr2RtsQp, QpState::kSendError, QpState::kRts>(),
    Handle<QpToError, ToError>(),
    Handle<QpToReset, ToReset>(),
    Handle<QueryQp, GetQp>(),
    Handle<AttachToMcg, Attach>(),
    Handle<DetachFromMcg, Detach>(),
};

}  // namespace

std::span<const Handler> QpHandlers() { return kQpHandlers; }

}  // namespace wick::emu::internal
