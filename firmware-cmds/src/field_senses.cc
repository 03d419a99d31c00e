// The fields whose values differ between equal runs, and why.
#include <unordered_map>

#include "field_paths.h"
#include "wick/fw/bar.h"
#include "wick/fw/cqe.h"
#include "wick/fw/ethernet.h"
#include "wick/fw/steering.h"
#include "wick/internal/firmware_cmds/command_table.h"

namespace wick::fw::internal {
namespace {

// Any one layout that has the field vouches for its spelling.
template <class AnyLayout>
consteval std::string_view NameIn(std::string_view name) {
  return FieldAt(AnyLayout::kLayout, name).name;
}

}  // namespace

Sense SenseOf(std::string_view field_name) {
  using enum Meaning;
  static const auto& senses = *new std::unordered_map<std::string_view, Sense>{
      {NameIn<CqContext>("dbr_addr"), {kIncidental}},
      {NameIn<MkeyContext>("start_addr"), {kIncidental}},
      {NameIn<DataSegment>("addr"), {kIncidental}},
      {NameIn<RemoteSegment>("raddr"), {kIncidental}},
      {NameIn<RepeatEntry>("va"), {kIncidental}},
      {NameIn<Eqe>("rdma_va"), {kIncidental}},
      {NameIn<Cqe>("timestamp"), {kIncidental}},
      {NameIn<CqContext>("page_offset"), {kIncidental}},
      {NameIn<Cqe>("owner"), {kIncidental}},
      {NameIn<CommandEntry>("signature"), {kIncidental}},
      {NameIn<CqContext>("log_page_size"), {kIncidental}},
      {NameIn<WorkQueueContext>("log_wq_pg_sz"), {kIncidental}},
      {NameIn<MkeyContext>("translations_octword_size"), {kIncidental}},
      {NameIn<CreateMkey>("translations_octword_actual_size"), {kIncidental}},
      {NameIn<UmemContext>("num_of_mtt"), {kIncidental}},
      {NameIn<WorkQueueContext>("wq_umem_offset"), {kIncidental}},
      {NameIn<CreateCq>("cq_umem_offset"), {kIncidental}},
      {NameIn<CreateMkey>("mkey_umem_offset"), {kIncidental}},
      {NameIn<CreateXrcSrq>("xrc_srq_umem_offset"), {kIncidental}},
      {NameIn<UmrSegment>("xlt_offset"), {kIncidental}},
      {NameIn<UmrSegment>("xlt_offset_47_16"), {kIncidental}},
      {NameIn<MkeyContext>("mkey_7_0"), {kIncidental}},
      {NameIn<QpContext>("next_send_psn"), {kIncidental}},
      {NameIn<QpContext>("next_rcv_psn"), {kIncidental}},
      {NameIn<QpContext>("last_acked_psn"), {kIncidental}},
      {NameIn<AddressPath>("udp_sport"), {kIncidental}},
      {NameIn<AddressPath>("flow_label"), {kIncidental}},
      {NameIn<CqContext>("consumer_counter"), {kIncidental}},
      {NameIn<CqContext>("cqe_comp_en"), {kIncidental}},
      {NameIn<CommandEntry>("token"), {kIncidental}},
      {NameIn<Eqe>("wqe_token"), {kIncidental}},
      {NameIn<PageFaultResume>("wq_number"), {kIncidental}},
      {NameIn<Eqe>("fault_queue"), {kIncidental}},
      {NameIn<DctContext>("pd"), {kPd}},
      {NameIn<AllocUar::Reply>("uar"), {kUar}},
      {NameIn<CqContext>("uar_page"), {kUar}},
      {NameIn<CreateEq::Reply>("eq_number"), {kEq}},
      {NameIn<CqContext>("c_eqn"), {kEq}},
      {NameIn<EqDoorbell>("eqn"), {kEq}},
      {NameIn<DctContext>("cqn"), {kCq}},
      {NameIn<QpContext>("cqn_snd"), {kCq}},
      {NameIn<QpContext>("cqn_rcv"), {kCq}},
      {NameIn<Eqe>("failed_cqn"), {kCq}},
      {NameIn<ControlSegment>("qpn"), {kQueue}},
      {NameIn<ArmDct>("dctn"), {kQueue}},
      {NameIn<CreateSq::Reply>("sqn"), {kQueue}},
      {NameIn<CreateRq::Reply>("rqn"), {kQueue}},
      {NameIn<TirContext>("inline_rqn"), {kQueue}},
      {NameIn<QpContext>("remote_qpn"), {kQueue, false, true}},
      {NameIn<AddressVector>("dqp"), {kQueue, false, true}},
      {NameIn<Cqe>("source_qpn"), {kQueue, false, true}},
      {NameIn<CreateRmp::Reply>("rmpn"), {kSrq}},
      {NameIn<ArmXrcSrq>("xrc_srqn"), {kSrq}},
      {NameIn<QpContext>("srqn_rmpn_xrqn"), {kSrq}},
      {NameIn<DctContext>("srqn_xrqn"), {kSrq}},
      {NameIn<CreateMkey::Reply>("mkey_index"), {kKey}},
      {NameIn<DataSegment>("lkey"), {kKey, true}},
      {NameIn<RepeatEntry>("memkey"), {kKey, true}},
      {NameIn<Eqe>("r_key"), {kKey, true}},
      {NameIn<RemoteSegment>("rkey"), {kKey, true, true}},
      {NameIn<CreateUmem::Reply>("umem_id"), {kUmem}},
      {NameIn<CqContext>("dbr_umem_id"), {kUmem}},
      {NameIn<WorkQueueContext>("wq_umem_id"), {kUmem}},
      {NameIn<CreateCq>("cq_umem_id"), {kUmem}},
      {NameIn<CreateMkey>("mkey_umem_id"), {kUmem}},
      {NameIn<CreateXrcSrq>("xrc_srq_umem_id"), {kUmem}},
      {NameIn<CommandHeader>("uid"), {kUserContext}},
      {NameIn<DestroyUctx>("target_uid"), {kUserContext}},
      {NameIn<QpContext>("xrcd"), {kXrcd}},
      {NameIn<DctContext>("counter_set_id"), {kCounterSet}},
      {NameIn<TirContext>("transport_domain"), {kTransportDomain}},
      {NameIn<CreateTis::Reply>("tisn"), {kTis}},
      {NameIn<SqContext>("tis_num_0"), {kTis}},
      {NameIn<CreateTir::Reply>("tirn"), {kTir}},
      {NameIn<CreateRqt::Reply>("rqtn"), {kQueueTable}},
      {NameIn<TirContext>("indirect_table"), {kQueueTable}},
      {NameIn<CreateFlowTable::Reply>("table_id"), {kFlowTable}},
      {NameIn<FlowTableContext>("table_miss_id"), {kFlowTable}},
      {NameIn<FlowContext>("group_id"), {kFlowGroup}},
      {NameIn<AllocFlowCounter::Reply>("flow_counter_id"), {kFlowCounter}},
  };
  const auto found = senses.find(field_name);
  return found != senses.end() ? found->second : Sense{};
}

}  // namespace wick::fw::internal
