// Commands for flow tables, their groups and entries, and flow counters.
#include "firmware/ethernet_commands.h"

namespace wick::emu::internal {
namespace {

using namespace fw;

template <class Command>
Nic& SteeringOf(const Firmware& firmware, const Command& in) {
  RequireParameter(!in.other_vport() && in.table_type() == kNicReceiveTable,
                   "only the function's own NIC receive tables are offered");
  return NicOf(firmware);
}

template <class Command>
FlowTable& TableOf(const Firmware& firmware, const Command& in, const Call& call) {
  return call.Find(SteeringOf(firmware, in).tables, in.table_id());
}

Ref<FlowTable> UseLaterTable(const Nic& nic, const Call& call, u8 level, u32 id) {
  Ref<FlowTable> next = call.Use(nic.tables, id);
  Require(next->level > level, {CommandStatus::kBadParameter, syndrome::kBadFlowLevel},
          "table %#x has level %d, which is not above %d", id, next->level, level);
  return next;
}

// A bond's parting table sends the first port's frames on, where any other table sends its misses.
Ref<FlowTable> MissTableOf(const Nic& nic, const Call& call, u8 level,
                           const FlowTableContext& context, bool parts_ports) {
  if (parts_ports) {
    const u32 next = context.lag_master_next_table_id();
    return next != 0 ? UseLaterTable(nic, call, level, next) : Ref<FlowTable>();
  }
  RequireAtMost("table_miss_action", context.table_miss_action(), kMissToTable);
  if (context.table_miss_action() == kMissByDefault) return {};
  return UseLaterTable(nic, call, level, context.table_miss_id());
}

void NewTable(Firmware& firmware, const CreateFlowTable& in, CreateFlowTable::Reply& out,
              Call& call) {
  Nic& nic = SteeringOf(firmware, in);
  const FlowTableContext context = in.flow_table_context();
  RequireParameter(!context.reformat_en() && !context.decap_en() && !context.sw_owner(),
                   "tunnels and software steering are not offered");
  RequireAtMost("op_mod", in.op_mod(), kLagDemuxTable);
  const bool parts_ports = in.op_mod() == kLagDemuxTable;
  RequireParameter(
      !parts_ports || (firmware.core.card().bond().has_vport && nic.parting_table == nullptr),
      "a LAG demux table needs CREATE_VPORT_LAG, and there can be only one");
  RequireAtMost("log_size", context.log_size(),
                firmware.caps.flow_tables.receive().log_max_ft_size());
  auto table = std::make_unique<FlowTable>();
  table->level = context.level();
  table->log_size = context.log_size();
  table->miss = MissTableOf(nic, call, table->level, context, parts_ports);
  const FlowTable& added = call.Add(nic.tables, std::move(table));
  if (parts_ports) nic.parting_table = &added;
  out.set_table_id(added.number);
}

void ChangeTable(Firmware& firmware, const ModifyFlowTable& in, ModifyFlowTable::Reply&,
                 Call& call) {
  FlowTable& table = TableOf(firmware, in, call);
  const bool parts_ports = &table == NicOf(firmware).parting_table;
  RequireParameter(
      in.modify_field_select() == (parts_ports ? kSelectLagNextTable : kSelectMissTable),
      "only the table that follows it can change");
  table.miss =
      MissTableOf(NicOf(firmware), call, table.level, in.flow_table_context(), parts_ports);
}

void ChooseRoot(Firmware& firmware, const SetFlowTableRoot& in, SetFlowTableRoot::Reply&,
                Call& call) {
  SteeringOf(firmware, in)
      .SetRoot(in.op_mod() == kDisconnectRoot ? nullptr : &TableOf(firmware, in, call));
}

void FreeTable(Firmware& firmware, const DestroyFlowTable& in, DestroyFlowTable::Reply&,
               Call& call) {
  Nic& nic = SteeringOf(firmware, in);
  const FlowTable* table = &call.FindUnused(nic.tables, in.table_id());
  if (table == nic.root()) nic.SetRoot(nullptr);
  if (table == nic.parting_table) nic.parting_table = nullptr;
  call.Destroy(nic.tables, in.table_id());
}

// The vendor's match is longer than ours, and has more fields.
bool NamesOnlyKnownFields(Bytes match) {
  std::vector<u8> rest(match.begin(), match.end());
  for (const Field& field : HeaderMatch::kFields) {
    for (u32 bit = field.first_bit; bit < field.first_bit + field.width; ++bit) {
      rest[bit / 8] &= ~(0x80 >> bit % 8);
    }
  }
  return std::ranges::all_of(rest, [](u8 byte) { return byte == 0; });
}

void NewGroup(Firmware& firmware, const CreateFlowGroup& in, CreateFlowGroup::Reply& out,
              Call& call) {
  constexpr size_t kCriteriaOffset = 0x40, kCriteriaBytes = 0x200;
  FlowTable& table = TableOf(firmware, in, call);
  auto group = std::make_unique<FlowGroup>();
  group->table = Ref(table);
  group->first = in.start_flow_index();
  group->last = in.end_flow_index();
  group->mask = in.match_criteria();
  RequireParameter(group->first <= group->last && group->last >> table.log_size == 0,
                   "indexes %d to %d are not a range of the table", group->first, group->last);
  const auto next = table.groups.lower_bound(group->first);
  RequireParameter(table.GroupOf(group->first) == nullptr &&
                       (next == table.groups.end() || next->first > group->last),
                   "another group has some of the indexes %d to %d", group->first, group->last);
  RequireParameter(NamesOnlyKnownFields(AsBytes(in).subspan(kCriteriaOffset, kCriteriaBytes)),
                   "the mask names a field that the capabilities do not offer");
  RequireParameter((CriteriaOf(group->mask) & ~in.match_criteria_enable()) == 0,
                   "the mask names a part that match_criteria_enable leaves out");
  FlowGroup& added = call.Add(NicOf(firmware).groups, std::move(group));
  table.groups[added.first] = &added;
  out.set_group_id(added.number);
}

void FreeGroup(Firmware& firmware, const DestroyFlowGroup& in, DestroyFlowGroup::Reply&,
               Call& call) {
  FlowTable& table = TableOf(firmware, in, call);
  FlowGroup& group = call.Find(NicOf(firmware).groups, in.group_id());
  RequireParameter(group.table.get() == &table, "the group is of another table");
  Require(group.entries.empty(), CommandStatus::kBadResourceState, "the group has %d entries",
          group.entries.size());
  table.groups.erase(group.first);
  call.Destroy(NicOf(firmware).groups, group.number);
}

FlowEntry ReadEntry(const Firmware& firmware, const SetFlowTableEntry& in, Call& call,
                    const FlowGroup& group) {
  const Nic& nic = NicOf(firmware);
  const FlowContext context = in.flow_context();
  const FlowTableProperties limits = firmware.caps.flow_tables.receive();
  const u16 fate = context.action() & ~flow_action::kCount;
  Require(
      fate == flow_action::kAllow || fate == flow_action::kDrop || fate == flow_action::kForward,
      {CommandStatus::kBadParameter, syndrome::kRuleWithoutAction},
      "action %#x must either allow, drop or forward, and may count", context.action());
  RequireParameter((fate == flow_action::kForward) == (context.destination_list_size() != 0),
                   "a rule has destinations if it forwards, and only then");
  RequireAtMost("destination_list_size", context.destination_list_size(),
                1U << limits.log_max_destination());
  RequireAtMost("flow_counter_list_size", context.flow_counter_list_size(),
                1U << limits.log_max_flow_counter());

  FlowEntry entry;
  entry.value = Masked(context.match_value(), group.mask);
  entry.action = context.action();
  entry.tag = context.flow_tag();
  RequireParameter(entry.value == WordsOf(context.match_value()),
                   "the value has bits that the group's mask lacks");
  for (u32 i = 0; i < context.destination_list_size(); ++i) {
    const auto destination = call.TakeItem<FlowDestination>();
    if (destination.destination_type() == DestinationType::kTir) {
      entry.tirs.push_back(call.Use(nic.tirs, destination.destination_id()));
      continue;
    }
    RequireParameter(
        destination.destination_type() == DestinationType::kFlowTable && !entry.next_table,
        "a rule forwards to TIRs, and to at most one table");
    const u32 id = destination.destination_id();
    entry.next_table = in.ignore_flow_level() ? call.Use(nic.tables, id)
                                              : UseLaterTable(nic, call, group.table->level, id);
  }
  for (u32 i = 0; i < context.flow_counter_list_size(); ++i) {
    entry.counters.push_back(
        call.Use(nic.flow_counters, call.TakeItem<FlowCounterEntry>().flow_counter_id()));
  }
  return entry;
}

void SetEntry(Firmware& firmware, const SetFlowTableEntry& in, SetFlowTableEntry::Reply&,
              Call& call) {
  const u32 index = in.flow_index();
  FlowGroup* group = TableOf(firmware, in, call).GroupOf(index);
  RequireParameter(group != nullptr && group->number == in.flow_context().group_id(),
                   "index %d is not one of group %#x", index, in.flow_context().group_id());
  FlowEntry wanted = ReadEntry(firmware, in, call, *group);
  const auto found = group->entries.find(index);
  if (in.op_mod() == kNewEntry) {
    Require(found == group->entries.end() && !group->by_value.contains(wanted.value),
            CommandStatus::kBadResourceState, "the group has an entry with that index or value");
    const FlowEntry& entry = group->entries[index] = std::move(wanted);
    group->by_value[entry.value] = &entry;
    group->table->ForgetRecent();
    return;
  }
  Require(found != group->entries.end(), CommandStatus::kBadResource, "entry %d does not exist",
          index);
  FlowEntry& entry = found->second;
  const u8 parts = in.modify_enable_mask();
  if (parts & entry_part::kAction) entry.action = wanted.action;
  if (parts & entry_part::kTag) entry.tag = wanted.tag;
  if (parts & entry_part::kCounters) entry.counters = std::move(wanted.counters);
  if (parts & entry_part::kDestinations) {
    entry.tirs = std::move(wanted.tirs);
    entry.next_table = std::move(wanted.next_table);
  }
}

void FreeEntry(Firmware& firmware, const DeleteFlowTableEntry& in, DeleteFlowTableEntry::Reply&,
               Call& call) {
  FlowGroup* group = TableOf(firmware, in, call).GroupOf(in.flow_index());
  Require(group != nullptr && group->entries.contains(in.flow_index()), CommandStatus::kBadResource,
          "entry %d does not exist", in.flow_index());
  group->by_value.erase(group->entries[in.flow_index()].value);
  group->entries.erase(in.flow_index());
  group->table->ForgetRecent();
}

void NewFlowCounter(Firmware& firmware, const AllocFlowCounter& in, AllocFlowCounter::Reply& out,
                    Call& call) {
  RequireParameter(in.flow_counter_bulk() == 0, "counters come one at a time");
  out.set_flow_counter_id(
      call.Add(NicOf(firmware).flow_counters, std::make_unique<FlowCounter>()).number);
}

void GetFlowCounter(Firmware& firmware, const QueryFlowCounter& in, QueryFlowCounter::Reply&,
                    Call& call) {
  const ObjectTable<FlowCounter>& counters = NicOf(firmware).flow_counters;
  if (in.num_of_counters() == 0) call.Find(counters, in.flow_counter_id());
  // A query of several may span numbers that are not in use.
  for (u32 i = 0; i < std::max<u32>(in.num_of_counters(), 1); ++i) {
    FlowCounter unused;
    const u32 id = in.flow_counter_id() + i;
    FlowCounter& counter = counters.Find(id) != nullptr ? call.Find(counters, id) : unused;
    call.AppendToReply(TrafficCounter().set_packets(counter.packets).set_octets(counter.octets));
    if (in.clear()) counter.packets = counter.octets = 0;
  }
}

void FreeFlowCounter(Firmware& firmware, const DeallocFlowCounter& in, DeallocFlowCounter::Reply&,
                     Call& call) {
  call.Destroy(NicOf(firmware).flow_counters, in.flow_counter_id());
}

constexpr Handler kSteeringHandlers[] = {
    Handle<CreateFlowTable, NewTable>(),           Handle<ModifyFlowTable, ChangeTable>(),
    Handle<SetFlowTableRoot, ChooseRoot>(),        Handle<DestroyFlowTable, FreeTable>(),
    Handle<CreateFlowGroup, NewGroup>(),           Handle<DestroyFlowGroup, FreeGroup>(),
    Handle<SetFlowTableEntry, SetEntry>(),         Handle<DeleteFlowTableEntry, FreeEntry>(),
    Handle<AllocFlowCounter, NewFlowCounter>(),    Handle<QueryFlowCounter, GetFlowCounter>(),
    Handle<DeallocFlowCounter, FreeFlowCounter>(),
};

}  // namespace

std::span<const Handler> SteeringHandlers() { return kSteeringHandlers; }

}  // namespace wick::emu::internal
