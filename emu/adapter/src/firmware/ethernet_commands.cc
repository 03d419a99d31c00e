// Commands for Ethernet queues, and for the TIS, TIR and RQT that stand around them.
#include "firmware/ethernet_commands.h"

#include "firmware/ring_placement.h"

namespace wick::emu::internal {
namespace {

using namespace fw;

void NewDomain(Firmware& firmware, const AllocTransportDomain&, AllocTransportDomain::Reply& out,
               Call& call) {
  out.set_transport_domain(
      call.Add(NicOf(firmware).domains, std::make_unique<TransportDomain>()).number);
}

void FreeDomain(Firmware& firmware, const DeallocTransportDomain& in,
                DeallocTransportDomain::Reply&, Call& call) {
  call.Destroy(NicOf(firmware).domains, in.transport_domain());
}

Ref<TransportDomain> UseDomain(Nic& nic, const Call& call, u32 number) {
  return number == 0 ? Ref(nic.default_domain) : call.Use(nic.domains, number);
}

void CheckAffinity(const Firmware& firmware, const TisContext& context) {
  RequireAtMost("lag_tx_port_affinity", context.lag_tx_port_affinity(),
                firmware.caps.general.num_lag_ports());
}

void NewTis(Firmware& firmware, const CreateTis& in, CreateTis::Reply& out, Call& call) {
  CheckAffinity(firmware, in.ctx());
  auto tis = std::make_unique<Tis>();
  tis->context = in.ctx();
  tis->domain = UseDomain(NicOf(firmware), call, in.ctx().transport_domain());
  out.set_tisn(call.Add(NicOf(firmware).tises, std::move(tis)).number);
}

void ChangeTis(Firmware& firmware, const ModifyTis& in, ModifyTis::Reply&, Call& call) {
  TisContext& context = call.Find(NicOf(firmware).tises, in.tisn()).context;
  const TisContext wanted = in.ctx();
  if (in.select_affinity()) {
    CheckAffinity(firmware, wanted);
    context.set_lag_tx_port_affinity(wanted.lag_tx_port_affinity());
  }
  if (in.select_strict()) {
    context.set_strict_lag_tx_port_affinity(wanted.strict_lag_tx_port_affinity());
  }
  if (in.select_prio()) context.set_prio(wanted.prio());
}

void GetTis(Firmware& firmware, const QueryTis& in, QueryTis::Reply& out, Call& call) {
  out.set_tis_context(call.Find(NicOf(firmware).tises, in.tisn()).context);
}

void FreeTis(Firmware& firmware, const DestroyTis& in, DestroyTis::Reply&, Call& call) {
  call.Destroy(NicOf(firmware).tises, in.tisn());
}

// What both kinds of queue must meet.
template <class Context>
Placement PlaceRawQueue(Firmware& firmware, const Call& call, const Context& context) {
  const WorkQueueContext wq = context.wq();
  RequireParameter(context.state() == QueueState::kReset, "its state must be reset");
  RequireParameter(!context.hairpin() && !wq.wq_signature(),
                   "hairpin and signed queues are not offered");
  RequireAtMost("log_wq_sz", wq.log_wq_sz(), firmware.caps.general.log_max_wq_sz());
  return PlaceQueue(firmware, call,
                    {u64{1} << (wq.log_wq_sz() + wq.log_wq_stride()), wq.log_wq_pg_sz(),
                     wq.page_offset(), wq.wq_umem_valid(), wq.wq_umem_id(), wq.wq_umem_offset()},
                    {wq.dbr_addr(), 8, wq.dbr_umem_valid(), wq.dbr_umem_id()});
}

void CheckQueueTransition(QueueState actual, QueueState from, QueueState to) {
  Require(actual == from, CommandStatus::kBadResourceState, "it is in state %d, not %d",
          static_cast<int>(actual), static_cast<int>(from));
  RequireParameter(to == QueueState::kReset || to == QueueState::kError ||
                       (to == QueueState::kReady && from != QueueState::kError),
                   "it cannot go from state %d to %d", static_cast<int>(from),
                   static_cast<int>(to));
}

// An InfiniBand port has send queues too, since Linux tests write combining with NOPs on one. It
// has no TIS, so they send no frame.
ObjectTable<RawSendQueue>& SendQueuesOf(Firmware& firmware) {
  return firmware.MakeNic().send_queues;
}

void SetRateLimit(Firmware& firmware, const SetPpRateLimit& in, SetPpRateLimit::Reply&, Call&) {
  Nic& nic = NicOf(firmware);
  const QosCaps& caps = firmware.caps.qos;
  const u16 index = in.rate_limit_index();
  const u32 rate = in.ctx().rate_limit();
  RequireOffer(firmware.caps.general.qos() && caps.packet_pacing(), "packet_pacing");
  RequireParameter(index != 0 && index < caps.packet_pacing_rate_table_size(),
                   "the table of rates has no entry %d", index);
  RequireParameter(in.ctx().burst_upper_bound() == 0 && in.ctx().typical_packet_size() == 0,
                   "bursts and typical sizes are not offered");
  if (rate == 0) {
    nic.rate_limits.erase(index);
    return;
  }
  RequireParameter(rate >= caps.packet_pacing_min_rate() && rate <= caps.packet_pacing_max_rate(),
                   "the rate %d is outside the advertised range", rate);
  nic.rate_limits[index] = rate;
}

void CheckRateLimit(Firmware& firmware, const SqContext& context) {
  const u16 index = context.packet_pacing_rate_limit_index();
  RequireParameter(index == 0 || firmware.MakeNic().rate_limits.contains(index),
                   "entry %d of the table of rates is not set", index);
}

void NewSq(Firmware& firmware, const CreateSq& in, CreateSq::Reply& out, Call& call) {
  Engine& engine = firmware.engine;
  const SqContext context = in.ctx();
  const WorkQueueContext wq = context.wq();
  RequireParameter(
      wq.wq_type() == WorkQueueType::kCyclic && 1U << wq.log_wq_stride() == kBlockBytes,
      "a send ring is cyclic, with a stride of 64 bytes");
  RequireParameter(!context.allow_multi_pkt_send_wqe(), "multi-packet WQEs are not offered");
  RequireParameter(!context.reg_umr() || call.uid == 0, "only the kernel may set reg_umr");
  RequireAtMost("tis_lst_sz", context.tis_lst_sz(), 1);
  CheckRateLimit(firmware, context);
  // Linux gives no PD to the queue of its write-combining test, unless it has a network device.
  const bool needs_pd = wq.pd() != 0 || context.tis_lst_sz() != 0 || context.reg_umr();
  RawSendResources uses = {
      PlaceRawQueue(firmware, call, context),
      needs_pd ? call.Use(engine.objects.pds, wq.pd()) : Ref<Pd>(),
      call.Use(engine.objects.uars, wq.uar_page()), call.Use(engine.objects.cqs, context.cqn()),
      context.tis_lst_sz() != 0 ? call.Use(NicOf(firmware).tises, context.tis_num_0())
                                : Ref<Tis>()};
  uses.cq->ChooseClock(context.ts_format(), firmware.caps.general.sq_ts_format());
  auto queue = std::make_unique<RawSendQueue>(engine, firmware.MakeNic(), context, std::move(uses));
  queue->Join(FindQueueGroup(firmware, call, context.qos_queue_group_id()));
  out.set_sqn(call.Add(SendQueuesOf(firmware), std::move(queue)).number);
}

void ChangeSq(Firmware& firmware, const ModifySq& in, ModifySq::Reply&, Call& call) {
  RawSendQueue& queue = call.Find(SendQueuesOf(firmware), in.sqn());
  CheckQueueTransition(queue.context.state(), in.sq_state(), in.ctx().state());
  const u64 select = in.modify_bitmask();
  RequireParameter((select & ~(kChangeRateLimit | kChangeQueueGroup)) == 0,
                   "only its rate limit and its queue group can change");
  if (select & kChangeRateLimit) CheckRateLimit(firmware, in.ctx());
  if (select & kChangeQueueGroup) {
    queue.Join(FindQueueGroup(firmware, call, in.ctx().qos_queue_group_id()));
    queue.context.set_qos_queue_group_id(in.ctx().qos_queue_group_id());
  }
  if (select & kChangeRateLimit) queue.LimitRate(in.ctx().packet_pacing_rate_limit_index());
  queue.Enter(in.ctx().state());
}

void GetSq(Firmware& firmware, const QuerySq& in, QuerySq::Reply& out, Call& call) {
  out.set_sq_context(call.Find(SendQueuesOf(firmware), in.sqn()).Query());
}

void FreeSq(Firmware& firmware, const DestroySq& in, DestroySq::Reply&, Call& call) {
  call.Destroy(SendQueuesOf(firmware), in.sqn());
}

void CheckCounterSet(const Firmware& firmware, const Call& call, u8 id) {
  if (id != 0) call.Find(firmware.engine.objects.counter_sets, id);
}

void NewRq(Firmware& firmware, const CreateRq& in, CreateRq::Reply& out, Call& call) {
  Engine& engine = firmware.engine;
  Nic& nic = NicOf(firmware);
  const RqContext context = in.ctx();
  const WorkQueueContext wq = context.wq();
  RequireParameter(context.mem_rq_type() == 0 && !context.delay_drop_en() && !context.scatter_fcs(),
                   "RQs on an RMP, delayed drops and scattering the FCS are not offered");
  RequireAtMost("wq_type", static_cast<u8>(wq.wq_type()),
                static_cast<u8>(WorkQueueType::kCyclicStriding));
  RequireParameter(wq.log_wq_stride() >= (wq.wq_type() == WorkQueueType::kCyclic ? 4 : 5),
                   "its stride leaves no room for a data segment");
  RequireAtMost("its stride", 1U << wq.log_wq_stride(), firmware.caps.general.max_wqe_sz_rq());
  RequireParameter(!RawReceiveQueue::IsStriding(wq) || RawReceiveQueue::LogStrides(wq) >= 3,
                   "a striding WQE has 2^3 to 2^15 strides");
  CheckCounterSet(firmware, call, context.counter_set_id());
  // Linux gives no PD to the queue that drops frames while its network device is down.
  auto queue = std::make_unique<RawReceiveQueue>(
      engine, nic, context, PlaceRawQueue(firmware, call, context),
      wq.pd() != 0 ? call.Use(engine.objects.pds, wq.pd()) : Ref<Pd>(),
      call.Use(engine.objects.cqs, context.cqn()));
  call.Find(engine.objects.cqs, context.cqn())
      .ChooseClock(context.ts_format(), firmware.caps.general.rq_ts_format());
  out.set_rqn(call.Add(nic.receive_queues, std::move(queue)).number);
}

void ChangeRq(Firmware& firmware, const ModifyRq& in, ModifyRq::Reply&, Call& call) {
  RawReceiveQueue& queue = call.Find(NicOf(firmware).receive_queues, in.rqn());
  const RqContext wanted = in.ctx();
  const u64 select = in.modify_bitmask();
  CheckQueueTransition(queue.context.state(), in.rq_state(), wanted.state());
  RequireParameter((select & ~(kSelectVlanStripping | kSelectRqCounterSet)) == 0,
                   "modify_bitmask %#x names a field that cannot change", select);
  if (select & kSelectRqCounterSet) {
    CheckCounterSet(firmware, call, wanted.counter_set_id());
    queue.context.set_counter_set_id(wanted.counter_set_id());
  }
  if (select & kSelectVlanStripping) queue.context.set_vsd(wanted.vsd());
  queue.Enter(wanted.state());
}

void GetRq(Firmware& firmware, const QueryRq& in, QueryRq::Reply& out, Call& call) {
  out.set_rq_context(call.Find(NicOf(firmware).receive_queues, in.rqn()).Query());
}

void FreeRq(Firmware& firmware, const DestroyRq& in, DestroyRq::Reply&, Call& call) {
  Nic& nic = NicOf(firmware);
  nic.WatchForFlushing(call.FindUnused(nic.receive_queues, in.rqn()), false);
  call.Destroy(nic.receive_queues, in.rqn());
}

void FillRqt(const Nic& nic, const Call& call, u32 count, Rqt& table) {
  RequireParameter(std::has_single_bit(count), "rqt_actual_size is %d, not a power of two", count);
  RequireAtMost("rqt_actual_size", count, table.max_size);
  Require(call.list.size() / sizeof(u32) >= count, CommandStatus::kBadInputLength,
          "the input ends before its list of queues does");
  std::vector<Ref<RawReceiveQueue>> queues(count);
  for (size_t i = 0; i < count; ++i) {
    queues[i] = call.Use(nic.receive_queues, Be32(Load<u32>(&call.list[i * sizeof(u32)])));
  }
  table.queues = std::move(queues);
}

void NewRqt(Firmware& firmware, const CreateRqt& in, CreateRqt::Reply& out, Call& call) {
  Nic& nic = NicOf(firmware);
  auto table = std::make_unique<Rqt>();
  table->max_size = in.rqt_context().rqt_max_size();
  RequireAtMost("rqt_max_size", table->max_size, 1U << firmware.caps.general.log_max_rqt_size());
  FillRqt(nic, call, in.rqt_context().rqt_actual_size(), *table);
  out.set_rqtn(call.Add(nic.rqts, std::move(table)).number);
}

void ChangeRqt(Firmware& firmware, const ModifyRqt& in, ModifyRqt::Reply&, Call& call) {
  Rqt& table = call.Find(NicOf(firmware).rqts, in.rqtn());
  if (in.select_list()) FillRqt(NicOf(firmware), call, in.ctx().rqt_actual_size(), table);
}

void FreeRqt(Firmware& firmware, const DestroyRqt& in, DestroyRqt::Reply&, Call& call) {
  call.Destroy(NicOf(firmware).rqts, in.rqtn());
}

void CheckTirOffloads(const Firmware& firmware, const TirContext& context) {
  RequireParameter(context.packet_merge_mask() == 0, "LRO is not offered");
  RequireParameter(!context.tunneled_offload_en() || firmware.caps.flow_tables.rx_outer_vxlan_vni(),
                   "tunneled_offload_en needs an adapter that parses tunnels");
  RequireParameter(context.rx_hash_fn() <= HashFunction::kToeplitz, "rx_hash_fn is unknown");
}

void NewTir(Firmware& firmware, const CreateTir& in, CreateTir::Reply& out, Call& call) {
  Nic& nic = NicOf(firmware);
  auto tir = std::make_unique<Tir>();
  const TirContext context = tir->context = in.ctx();
  CheckTirOffloads(firmware, context);
  RequireAtMost("disp_type", context.disp_type(), 1);
  tir->domain = UseDomain(nic, call, context.transport_domain());
  if (context.disp_type() == 0) {
    tir->queue = call.Use(nic.receive_queues, context.inline_rqn());
  } else {
    tir->table = call.Use(nic.rqts, context.indirect_table());
  }
  if (context.tunneled_offload_en()) tir->pipeline = nic.ClaimPipeline();
  out.set_tirn(call.Add(nic.tirs, std::move(tir)).number);
  if (!firmware.caps.flow_tables.receive().sw_owner_v2()) return;
  const u64 address = AddressOf(Station::kTir, out.tirn());
  out.set_icm_address_39_32(address >> 32).set_icm_address_31_0(address);
}

void ChangeTir(Firmware& firmware, const ModifyTir& in, ModifyTir::Reply&, Call& call) {
  TirContext& context = call.Find(NicOf(firmware).tirs, in.tirn()).context;
  const TirContext wanted = in.ctx();
  CheckTirOffloads(firmware, wanted);
  if (in.select_loopback()) context.set_self_lb_block(wanted.self_lb_block());
  if (!in.select_hash()) return;
  context.set_rx_hash_fn(wanted.rx_hash_fn())
      .set_rx_hash_symmetric(wanted.rx_hash_symmetric())
      .set_rx_hash_toeplitz_key(wanted.rx_hash_toeplitz_key())
      .set_outer_fields(wanted.outer_fields())
      .set_inner_fields(wanted.inner_fields());
}

void GetTir(Firmware& firmware, const QueryTir& in, QueryTir::Reply& out, Call& call) {
  out.set_tir_context(call.Find(NicOf(firmware).tirs, in.tirn()).context);
}

void FreeTir(Firmware& firmware, const DestroyTir& in, DestroyTir::Reply&, Call& call) {
  call.Destroy(NicOf(firmware).tirs, in.tirn());
}

void GetEnvironment(Firmware& firmware, const QueryVnicEnv& in, QueryVnicEnv::Reply& out, Call&) {
  RequireParameter(!in.other_vport(), "the function manages no other vport");
  out.set_nic_receive_steering_discard(NicOf(firmware).counters.missed);
}

constexpr Handler kEthernetHandlers[] = {
    Handle<AllocTransportDomain, NewDomain>(),
    Handle<DeallocTransportDomain, FreeDomain>(),
    Handle<CreateTis, NewTis>(),
    Handle<ModifyTis, ChangeTis>(),
    Handle<QueryTis, GetTis>(),
    Handle<DestroyTis, FreeTis>(),
    Handle<SetPpRateLimit, SetRateLimit>(),
    Handle<CreateSq, NewSq>(When::kRunningAndCreates),
    Handle<ModifySq, ChangeSq>(),
    Handle<QuerySq, GetSq>(),
    Handle<DestroySq, FreeSq>(),
    Handle<CreateRq, NewRq>(When::kRunningAndCreates),
    Handle<ModifyRq, ChangeRq>(),
    Handle<QueryRq, GetRq>(),
    Handle<DestroyRq, FreeRq>(),
    Handle<CreateRqt, NewRqt>(),
    Handle<ModifyRqt, ChangeRqt>(),
    Handle<DestroyRqt, FreeRqt>(),
    Handle<CreateTir, NewTir>(),
    Handle<ModifyTir, ChangeTir>(),
    Handle<QueryTir, GetTir>(),
    Handle<DestroyTir, FreeTir>(),
    Handle<QueryVnicEnv, GetEnvironment>(),
};

}  // namespace

std::span<const Handler> EthernetHandlers() { return kEthernetHandlers; }

}  // namespace wick::emu::internal
