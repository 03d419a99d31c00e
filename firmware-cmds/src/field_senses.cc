// The fields whose values differ between equal runs, and why.
#include <unordered_map>

#include "field_paths.h"
#include "wick/fw/bar.h"
#include "wick/fw/cqe.h"
#include "wick/fw/flow_actions.h"
#include "wick/fw/tags.h"
#include "wick/internal/firmware_cmds/command_table.h"

namespace wick::fw::internal {
namespace {

// Checks a field's spelling when compiling, against any one layout that has the field.
template <class AnyLayout>
consteval std::string_view NameIn(std::string_view name) {
  return FieldAt(AnyLayout::kLayout, name).name;
}

using Senses = std::unordered_map<std::string_view, Sense>;

// Adds each field that the table of commands names as an object's number, or as its parent's.
Senses WithThoseOfTheTable(Senses senses) {
  const auto add = [&](const Field& field, Code creator) {
    if (!field.name.empty()) senses.try_emplace(field.name, Sense{FactsOf(creator)->meaning});
  };
  for (const CommandFacts& command : CommandTable()) {
    add(command.number, command.creator);
    for (const Parent& parent : command.parents) add(parent.number, parent.creator);
  }
  return senses;
}

}  // namespace

Sense SenseOf(std::string_view field_name) {
  using enum Meaning;
  static const auto& senses = *new Senses(WithThoseOfTheTable({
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
      {NameIn<CreateTir::Reply>("icm_address_39_32"), {kIncidental}},
      {NameIn<CreateTir::Reply>("icm_address_31_0"), {kIncidental}},
      {NameIn<FlowTableContext>("sw_owner_icm_root_0"), {kIncidental}},
      {NameIn<FlowMeterContext>("sw_steering_icm_address_rx"), {kIncidental}},
      {NameIn<FlowMeterContext>("sw_steering_icm_address_tx"), {kIncidental}},
      // Numbers of objects, in fields that the table of commands does not name.
      {NameIn<CqContext>("c_eqn"), {kEq}},
      {NameIn<EqDoorbell>("eqn"), {kEq}},
      {NameIn<Eqe>("failed_cqn"), {kCq}},
      {NameIn<ArmRq>("srq_number"), {kSrq}},
      {NameIn<QpContext>("remote_qpn"), {kQueue, false, true}},
      {NameIn<AddressVector>("dqp"), {kQueue, false, true}},
      {NameIn<Cqe>("source_qpn"), {kQueue, false, true}},
      {NameIn<DataSegment>("lkey"), {kKey, true}},
      {NameIn<RepeatEntry>("memkey"), {kKey, true}},
      {NameIn<Eqe>("r_key"), {kKey, true}},
      {NameIn<RemoteSegment>("rkey"), {kKey, true, true}},
      {NameIn<FlowTableContext>("table_miss_id"), {kFlowTable}},
  }));
  const auto found = senses.find(field_name);
  return found != senses.end() ? found->second : Sense{};
}

}  // namespace wick::fw::internal
