// What each command needs of the capabilities. The handlers check the sizes of what they make.
#include "ethernet/nic.h"
#include "firmware/firmware.h"
#include "wick/fw/congestion.h"
#include "wick/fw/decode.h"
#include "wick/fw/protection.h"

namespace wick::emu::internal {
namespace {

using namespace fw;

// Refuses the command if it `uses` a capability that `page` lacks.
#define WICK_NEEDS(uses, page, name) RequireOffer(!(uses) || (page).name() != 0, #name)

void RequireBelow(u32 count, u64 limit, const char* name) {
  Require(count < limit, CommandStatus::kExceedsLimit, "all %d that %s allows are in use", limit,
          name);
}

#define WICK_ONE_MORE(table, name) RequireBelow((table).size(), u64{1} << caps.name(), #name)

void RequireClock(u8 asked, u8 offered) {
  RequireAtMost("ts_format", asked, kStampInRealTime);
  RequireParameter(asked != kStampInTicks || offered != kOffersRealTime,
                   "ts_format asks for ticks, and only real-time timestamps are offered");
  RequireParameter(asked != kStampInRealTime || offered != kOffersTicks,
                   "real-time timestamps are not offered");
}

void RequireForQp(const Capabilities& all, const QpContext& context) {
  const GeneralCaps& caps = all.general;
  const ServiceType service = context.st();
  WICK_NEEDS(service == ServiceType::kRc, caps, rc);
  WICK_NEEDS(service == ServiceType::kUc, caps, uc);
  WICK_NEEDS(service == ServiceType::kUd, caps, ud);
  WICK_NEEDS(service == ServiceType::kXrc, caps, xrc);
  WICK_NEEDS(service == ServiceType::kDci, caps, dct);
  WICK_NEEDS(context.block_lb_mc(), caps, block_lb_mc);
  RequireAtMost("log_sq_size", context.no_sq() ? 0 : context.log_sq_size(), caps.log_max_qp_sz());
  RequireAtMost("log_num_dci_stream_channels", context.log_num_dci_stream_channels(),
                service == ServiceType::kDci ? caps.log_max_dci_stream_channels() : 0);
  RequireAtMost("log_num_dci_errored_streams", context.log_num_dci_errored_streams(),
                caps.log_max_dci_errored_streams());
  WICK_NEEDS(context.drain_sigerr(), caps, drain_sigerr);
  RequireAtMost("log_rq_size", context.log_rq_size(), caps.log_max_qp_sz());
  RequireClock(context.ts_format(), all.qp_ts_format());
}

void RequireForKey(const Firmware& firmware, const CreateMkey& in) {
  const GeneralCaps& caps = firmware.caps.general;
  const MkeyContext context = in.mkc();
  // rdma-core's VFIO driver sets it whatever the adapter, so only strict mode minds.
  WICK_NEEDS(in.pg_access() && firmware.core.strict(), caps, pg);
  WICK_NEEDS(ModeOf(context) == AccessMode::kKsm, caps, fixed_buffer_size);
  WICK_NEEDS(context.bsf_en() && context.crypto_en() == 0, caps, sho);
  WICK_NEEDS(context.crypto_en() != 0, caps, aes_xts_single_block_le_tweak);
  WICK_NEEDS(context.relaxed_ordering_write(), caps, relaxed_ordering_write);
  WICK_NEEDS(context.relaxed_ordering_read(), caps, relaxed_ordering_read);
  if (context.len() != 0) {
    RequireAtMost("the log of len", std::bit_width(context.len() - 1), caps.log_max_mrw_sz());
  }
}

void RequireForEvents(const Firmware& firmware, u64 mask) {
  WICK_NEEDS(mask & kDcEvents, firmware.maximum.general, dct);
  WICK_NEEDS(mask & EventBit(EventType::kPageFault), firmware.caps.general, pg);
}

void RequireForRoceAddress(const Capabilities& caps, u16 index, u8 port) {
  WICK_NEEDS(true, caps.general, roce);
  RequireParameter(index < caps.roce.roce_address_table_size(),
                   "roce_address_index %d is outside the table", index);
  RequireParameter(port == kOwnPort || (port == 0 && caps.general.num_vhca_ports() == 0),
                   "vhca_port_num is %d, but the function has only port 1", port);
}

void RequireFeatures(const Firmware& firmware, Bytes input) {
  const GeneralCaps& caps = firmware.caps.general;
  const auto header = Peek<CommandHeader>(input);
  switch (header.opcode()) {
    case CreateQp::kOpcode: return RequireForQp(firmware.caps, Peek<CreateQp>(input).qpc());
    case CreateMkey::kOpcode: return RequireForKey(firmware, Peek<CreateMkey>(input));
    case CreateEq::kOpcode:
      return RequireForEvents(firmware, Peek<CreateEq>(input).event_bitmask());
    case CreateCq::kOpcode:
      WICK_NEEDS(Peek<CreateCq>(input).cqc().oi(), caps, cq_oi);
      return WICK_NEEDS(Peek<CreateCq>(input).cqc().cqe_comp_en(), caps, cqe_compression);
    case ModifyCq::kOpcode:
      WICK_NEEDS(header.op_mod() == kModerateCq, caps, cq_moderation);
      return WICK_NEEDS(header.op_mod() == kResizeCq, caps, cq_resize);
    case CreateSq::kOpcode:
      WICK_NEEDS(true, caps, log_max_sq);
      return RequireClock(Peek<CreateSq>(input).ctx().ts_format(), caps.sq_ts_format());
    case CreateRq::kOpcode:
      WICK_NEEDS(RawReceiveQueue::IsStriding(Peek<CreateRq>(input).ctx().wq()), caps, striding_rq);
      return RequireClock(Peek<CreateRq>(input).ctx().ts_format(), caps.rq_ts_format());
    case CreateTis::kOpcode:
    case CreateTir::kOpcode: return WICK_NEEDS(firmware.port.is_ethernet(), caps, eth_net_offloads);
    case CreateFlowTable::kOpcode:
      return WICK_NEEDS(firmware.port.is_ethernet(), caps, nic_flow_table);
    case QueryVnicEnv::kOpcode:
      return WICK_NEEDS(firmware.port.is_ethernet(), caps, nic_receive_steering_discard);
    case QueryCongStatus::kOpcode:
    case QueryCongParams::kOpcode:
    case QueryCongStatistics::kOpcode: return WICK_NEEDS(true, caps, cc_query_allowed);
    case ModifyCongStatus::kOpcode:
    case ModifyCongParams::kOpcode: return WICK_NEEDS(true, caps, cc_modify_allowed);
    case CreateDct::kOpcode: return WICK_NEEDS(true, caps, dct);
    case AllocXrcd::kOpcode: return WICK_NEEDS(true, caps, xrc);
    case CreateXrq::kOpcode: return WICK_NEEDS(true, caps, tag_matching);
    case CreatePsv::kOpcode: return WICK_NEEDS(true, caps, sho);
    case kCreateGeneralObject:
      return RequireParameter(
          header.op_mod() < 64 && (caps.general_obj_types() >> header.op_mod() & 1) != 0,
          "general_obj_types does not offer that type");
    case AllocMemic::kOpcode:
      WICK_NEEDS(true, caps, device_memory);
      return WICK_NEEDS(true, firmware.caps.device_memory, memic);
    case CreateUctx::kOpcode: return WICK_NEEDS(true, caps, log_max_uctx);
    case CreateUmem::kOpcode: return WICK_NEEDS(true, caps, log_max_umem);
    case TeardownHca::kOpcode:
      return WICK_NEEDS(Peek<TeardownHca>(input).profile() == kFastTeardown, caps, fast_teardown);
    case QueryHcaVportContext::kOpcode:
    case QueryHcaVportGid::kOpcode:
    case QueryHcaVportPkey::kOpcode: return WICK_NEEDS(!firmware.port.is_ethernet(), caps, ib_virt);
    case ModifyNicVportContext::kOpcode: {
      const auto in = Peek<ModifyNicVportContext>(input);
      return WICK_NEEDS(in.field_select().roce_en() && in.nic_vport_context().roce_en(), caps,
                        roce);
    }
    case SetRoceAddress::kOpcode:
    case QueryRoceAddress::kOpcode: {
      const auto in = Peek<QueryRoceAddress>(input);
      return RequireForRoceAddress(firmware.caps, in.roce_address_index(), in.vhca_port_num());
    }
    default: return;
  }
}

void RequireRoom(const Firmware& firmware, u16 opcode) {
  const GeneralCaps& caps = firmware.caps.general;
  const Objects& objects = firmware.engine.objects;
  switch (opcode) {
    case CreateCq::kOpcode: return WICK_ONE_MORE(objects.cqs, log_max_cq);
    case CreateMkey::kOpcode: return WICK_ONE_MORE(objects.keys.table, log_max_mkey);
    case CreateRmp::kOpcode: return WICK_ONE_MORE(objects.srqs, log_max_rmp);
    case CreateXrcSrq::kOpcode: return WICK_ONE_MORE(objects.srqs, log_max_srq);
    case CreateXrq::kOpcode: return WICK_ONE_MORE(objects.srqs, log_max_xrq);
    case AllocXrcd::kOpcode: return WICK_ONE_MORE(objects.xrcds, log_max_xrcd);
    case AllocQCounter::kOpcode:
      return RequireBelow(objects.counter_sets.size(), caps.max_qp_cnt(), "max_qp_cnt");
    default: break;
  }
  if (firmware.nic == nullptr) return;
  const Nic& nic = *firmware.nic;
  switch (opcode) {
    case AllocTransportDomain::kOpcode: return WICK_ONE_MORE(nic.domains, log_max_transport_domain);
    case CreateSq::kOpcode: return WICK_ONE_MORE(nic.send_queues, log_max_sq);
    case CreateRq::kOpcode: return WICK_ONE_MORE(nic.receive_queues, log_max_rq);
    case CreateTis::kOpcode: return WICK_ONE_MORE(nic.tises, log_max_tis);
    case CreateTir::kOpcode: return WICK_ONE_MORE(nic.tirs, log_max_tir);
    case CreateRqt::kOpcode: return WICK_ONE_MORE(nic.rqts, log_max_rqt);
    case AllocFlowCounter::kOpcode:
      if (!firmware.port.is_ethernet()) return;
      return RequireBelow(nic.flow_counters.size(), MostFlowCounters(caps), "max_flow_counter");
    default: return;
  }
}

#undef WICK_NEEDS
#undef WICK_ONE_MORE

}  // namespace

void RequireOffered(const Firmware& firmware, Bytes input) {
  RequireFeatures(firmware, input);
  RequireRoom(firmware, Peek<CommandHeader>(input).opcode());
}

}  // namespace wick::emu::internal
