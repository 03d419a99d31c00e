// Commands for flow tables, their groups and entries, and flow counters.
#include "firmware/steering_commands.h"

namespace wick::emu::internal {
namespace {

using namespace fw;

template <class Command>
Nic& SteeringOf(const Firmware& firmware, const Command& in) {
  Nic& nic = NicOf(firmware);
  RequireParameter(!in.other_vport(), "only the function's own tables are offered");
  PropertiesOf(firmware, in.table_type());
  return nic;
}

template <class Command>
FlowTable& TableOf(const Firmware& firmware, const Command& in, const Call& call) {
  return *UseTableOfType(SteeringOf(firmware, in), call, in.table_type(), in.table_id());
}

Ref<FlowTable> UseLaterTable(const Nic& nic, const Call& call, const FlowTable& from, u32 id,
                             bool ignores_level = false) {
  RequireParameter(!from.is_termination, "a termination table leads to no other");
  Ref<FlowTable> next = UseTableOfType(nic, call, from.type, id);
  Require(next->level > from.level || ignores_level,
          {CommandStatus::kBadParameter, syndrome::kBadFlowLevel},
          "table %#x has level %d, which is not above %d", id, next->level, from.level);
  return next;
}

// A bond's parting table sends the first port's frames on, where any other table sends its misses.
Ref<FlowTable> MissTableOf(const Nic& nic, const Call& call, const FlowTable& table,
                           const FlowTableContext& context, bool parts_ports) {
  if (parts_ports) {
    const u32 next = context.lag_master_next_table_id();
    return next != 0 ? UseLaterTable(nic, call, table, next) : Ref<FlowTable>();
  }
  RequireAtMost("table_miss_action", context.table_miss_action(), kMissToTable);
  if (context.table_miss_action() == kMissByDefault) return {};
  return UseLaterTable(nic, call, table, context.table_miss_id());
}

u64 FirstEntryOf(const Firmware& firmware, const FlowTableContext& context) {
  constexpr u64 kEntryBytes = 1 << kLogEntryBytes;
  const u64 address = context.sw_owner_icm_root_0();
  RequireParameter(
      address % kEntryBytes == 0 && kEntryRange.Holds(address, kEntryBytes) &&
          firmware.engine.objects.steering_memory.Find(address, kEntryBytes) != nullptr,
      "sw_owner_icm_root_0 is %#x, where no steering entry is allocated", address);
  RequireParameter(context.table_miss_action() == kMissByDefault && !context.termination_table(),
                   "only its entries say where a table of software's leads");
  return address;
}

void NewTable(Firmware& firmware, const CreateFlowTable& in, CreateFlowTable::Reply& out,
              Call& call) {
  Nic& nic = SteeringOf(firmware, in);
  const FlowTableContext context = in.flow_table_context();
  const FlowTableProperties offered = PropertiesOf(firmware, in.table_type());
  const bool receives = in.table_type() == kNicReceiveTable;
  RequireOffer(!context.reformat_en() || offered.reformat(), "reformat");
  RequireOffer(!context.decap_en() || offered.decap(), "decap");
  RequireOffer(!context.sw_owner() || offered.sw_owner_v2(), "sw_owner_v2");
  RequireOffer(!context.termination_table() || offered.termination_table(), "termination_table");
  RequireAtMost("op_mod", in.op_mod(), receives ? kLagDemuxTable : 0);
  const bool parts_ports = in.op_mod() == kLagDemuxTable;
  RequireParameter(
      !parts_ports || (firmware.core.card().bond().has_vport && nic.parting_table == nullptr),
      "a LAG demux table needs CREATE_VPORT_LAG, and there can be only one");
  RequireAtMost("log_size", context.log_size(), offered.log_max_ft_size());
  auto table = std::make_unique<FlowTable>();
  table->level = context.level();
  table->log_size = context.log_size();
  table->type = in.table_type();
  table->may_reformat = context.reformat_en();
  table->may_decap = context.decap_en();
  table->is_termination = context.termination_table();
  if (context.sw_owner()) table->first_entry = FirstEntryOf(firmware, context);
  if (context.sw_owner() && receives) table->pipeline = nic.ClaimPipeline();
  table->miss = MissTableOf(nic, call, *table, context, parts_ports);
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
  RequireParameter(!table.first_entry, "software owns the table");
  table.miss = MissTableOf(NicOf(firmware), call, table, in.flow_table_context(), parts_ports);
}

void GetTable(Firmware& firmware, const QueryFlowTable& in, QueryFlowTable::Reply& out,
              Call& call) {
  const FlowTable& table = TableOf(firmware, in, call);
  const bool has_address = PropertiesOf(firmware, table.type).sw_owner_v2();
  const u64 address = table.first_entry.value_or(AddressOf(Station::kTable, table.number));
  out.set_flow_table_context(FlowTableContext()
                                 .set_reformat_en(table.may_reformat)
                                 .set_decap_en(table.may_decap)
                                 .set_sw_owner(table.first_entry.has_value())
                                 .set_termination_table(table.is_termination)
                                 .set_table_miss_action(table.miss ? kMissToTable : kMissByDefault)
                                 .set_table_miss_id(table.miss ? table.miss->number : 0)
                                 .set_level(table.level)
                                 .set_log_size(table.log_size)
                                 .set_sw_owner_icm_root_0(has_address ? address : 0));
}

void ChooseRoot(Firmware& firmware, const SetFlowTableRoot& in, SetFlowTableRoot::Reply&,
                Call& call) {
  Nic& nic = SteeringOf(firmware, in);
  const FlowTable* table = in.op_mod() == kDisconnectRoot ? nullptr : &TableOf(firmware, in, call);
  if (in.table_type() == kNicReceiveTable) return nic.SetRoot(table);
  nic.transmit_root = table;
}

void FreeTable(Firmware& firmware, const DestroyFlowTable& in, DestroyFlowTable::Reply&,
               Call& call) {
  Nic& nic = SteeringOf(firmware, in);
  const FlowTable* table = &call.FindUnused(nic.tables, TableOf(firmware, in, call).number);
  if (table == nic.transmit_root) nic.transmit_root = nullptr;
  if (table == nic.root()) nic.SetRoot(nullptr);
  if (table == nic.parting_table) nic.parting_table = nullptr;
  call.Destroy(nic.tables, in.table_id());
}

// The bits that a mask may have. The capabilities offer the fields of each kind all together.
FlowMatch OfferedMatchBits(const MatchSupport& offered) {
  FlowMatch bits = offered.outer_vxlan_vni() ? KnownMatchBits() : Widened(KnownHeaderBits());
  if (!offered.outer_geneve_vni()) {
    bits.set_geneve_vni(0).set_geneve_oam(false).set_geneve_opt_len(0).set_geneve_protocol_type(0);
  }
  const u32 registers = offered.metadata_reg_c_0() ? ~0U : 0;
  return bits.set_metadata_reg_a(registers)
      .set_metadata_reg_c_0(registers)
      .set_metadata_reg_c_1(registers)
      .set_metadata_reg_c_2(registers)
      .set_metadata_reg_c_3(registers)
      .set_metadata_reg_c_4(registers)
      .set_metadata_reg_c_5(registers);
}

void NewGroup(Firmware& firmware, const CreateFlowGroup& in, CreateFlowGroup::Reply& out,
              Call& call) {
  constexpr size_t kCriteriaOffset = 0x40, kCriteriaBytes = 0x200;
  FlowTable& table = TableOf(firmware, in, call);
  auto group = std::make_unique<FlowGroup>();
  group->table = Ref(table);
  group->first = in.start_flow_index();
  group->last = in.end_flow_index();
  group->whole_mask = in.whole_criteria();
  group->mask = OuterOf(group->whole_mask);
  group->is_wide = IsWide(group->whole_mask);
  RequireParameter(!table.first_entry, "software owns the table");
  RequireParameter(group->first <= group->last && group->last >> table.log_size == 0,
                   "indexes %d to %d are not a range of the table", group->first, group->last);
  const auto next = table.groups.lower_bound(group->first);
  RequireParameter(table.GroupOf(group->first) == nullptr &&
                       (next == table.groups.end() || next->first > group->last),
                   "another group has some of the indexes %d to %d", group->first, group->last);
  RequireParameter(
      NamesOnly(AsBytes(in).subspan(kCriteriaOffset, kCriteriaBytes),
                OfferedMatchBits(PropertiesOf(firmware, table.type).ft_field_support())),
      "the mask names a field that the capabilities do not offer");
  RequireParameter((CriteriaOf(group->whole_mask) & ~in.match_criteria_enable()) == 0,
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

void AddDestination(const Nic& nic, Call& call, const FlowTable& table, bool ignores_level,
                    FlowEntry& entry) {
  const auto destination = call.TakeItem<FlowDestination>();
  const DestinationType type = destination.destination_type();
  const u32 id = destination.destination_id();
  RequireParameter(type == DestinationType::kFlowTable || table.type == kNicReceiveTable,
                   "a transmit rule forwards only to a table");
  if (type == DestinationType::kTir) return entry.tirs.push_back(call.Use(nic.tirs, id));
  RequireParameter((type == DestinationType::kFlowTable || type == DestinationType::kSampler) &&
                       !entry.next_table && !entry.sampler,
                   "a rule forwards to TIRs, and to at most one table or sampler");
  if (type == DestinationType::kFlowTable) {
    entry.next_table = UseLaterTable(nic, call, table, id, ignores_level);
    return;
  }
  entry.sampler = call.Use(nic.samplers, id);
  RequireParameter(
      !table.is_termination && (ignores_level || entry.sampler->context.level() > table.level),
      "sampler %#x does not come after the table", id);
}

FlowEntry ReadEntry(const Firmware& firmware, const SetFlowTableEntry& in, Call& call,
                    const FlowGroup& group) {
  const Nic& nic = NicOf(firmware);
  const FlowContext context = in.flow_context();
  const FlowTable& table = *group.table;
  const FlowTableProperties limits = PropertiesOf(firmware, table.type);
  const u16 fate = context.action() & ~(flow_action::kCount | flow_action::kChanges);
  Require(
      fate == flow_action::kAllow || fate == flow_action::kDrop || fate == flow_action::kForward,
      {CommandStatus::kBadParameter, syndrome::kRuleWithoutAction},
      "action %#x must either allow, drop or forward, and may count or change a frame",
      context.action());
  RequireParameter((fate == flow_action::kForward) == (context.destination_list_size() != 0),
                   "a rule has destinations if it forwards, and only then");
  RequireAtMost("destination_list_size", context.destination_list_size(),
                1U << limits.log_max_destination());
  RequireAtMost("flow_counter_list_size", context.flow_counter_list_size(),
                1U << limits.log_max_flow_counter());
  RequireParameter(!context.extended_destination(), "extended destinations are not offered");
  RequireParameter(context.flow_tag() == 0 || table.type == kNicReceiveTable,
                   "only a receive rule can tag a frame");

  FlowEntry entry;
  entry.value = Masked(context.whole_value(), group.whole_mask);
  entry.action = context.action();
  entry.tag = context.flow_tag();
  RequireParameter(WordsOf(entry.value) == WordsOf(context.whole_value()),
                   "the value has bits that the group's mask lacks");
  ReadChanges(firmware, call, table, context, entry);
  for (u32 i = 0; i < context.destination_list_size(); ++i) {
    AddDestination(nic, call, table, in.ignore_flow_level(), entry);
  }
  for (u32 i = 0; i < context.flow_counter_list_size(); ++i) {
    entry.counters.push_back(
        call.Use(nic.flow_counters, call.TakeItem<FlowCounterEntry>().flow_counter_id()));
  }
  return entry;
}

void ChooseWayFor(Nic& nic, const FlowGroup& group, FlowEntry& entry) {
  const bool is_plain =
      !group.is_wide && !entry.sampler && (entry.action & flow_action::kChanges) == 0;
  entry.pipeline =
      is_plain || group.table->type != kNicReceiveTable ? nullptr : nic.ClaimPipeline();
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
    Require(found == group->entries.end() && !group->HasValue(wanted.value),
            CommandStatus::kBadResourceState, "the group has an entry with that index or value");
    FlowEntry& entry = group->entries[index] = std::move(wanted);
    group->List(entry);
    return ChooseWayFor(NicOf(firmware), *group, entry);
  }
  Require(found != group->entries.end(), CommandStatus::kBadResource, "entry %d does not exist",
          index);
  FlowEntry& entry = found->second;
  const u8 parts = in.modify_enable_mask();
  if (parts & entry_part::kAction) {
    entry.action = wanted.action;
    entry.rewrite = std::move(wanted.rewrite);
    entry.reformat = std::move(wanted.reformat);
    entry.pushed_vlan = wanted.pushed_vlan;
  }
  if (parts & entry_part::kTag) entry.tag = wanted.tag;
  if (parts & entry_part::kCounters) entry.counters = std::move(wanted.counters);
  if (parts & entry_part::kDestinations) {
    entry.tirs = std::move(wanted.tirs);
    entry.next_table = std::move(wanted.next_table);
    entry.sampler = std::move(wanted.sampler);
  }
  ChooseWayFor(NicOf(firmware), *group, entry);
}

void FreeEntry(Firmware& firmware, const DeleteFlowTableEntry& in, DeleteFlowTableEntry::Reply&,
               Call& call) {
  FlowGroup* group = TableOf(firmware, in, call).GroupOf(in.flow_index());
  Require(group != nullptr && group->entries.contains(in.flow_index()), CommandStatus::kBadResource,
          "entry %d does not exist", in.flow_index());
  group->Unlist(group->entries[in.flow_index()]);
  group->entries.erase(in.flow_index());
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
    Handle<DeallocFlowCounter, FreeFlowCounter>(), Handle<QueryFlowTable, GetTable>(),
};

}  // namespace

FlowTableProperties PropertiesOf(const Firmware& firmware, u8 table_type) {
  const AllFlowTableCaps& caps = firmware.caps.flow_tables;
  RequireParameter(
      table_type == kNicReceiveTable || (table_type == kNicTransmitTable && caps.tx_ft_support()),
      "tables of type %d are not offered", table_type);
  return table_type == kNicReceiveTable ? caps.receive() : caps.transmit();
}

Ref<FlowTable> UseTableOfType(const Nic& nic, const Call& call, u8 table_type, u32 id) {
  Ref<FlowTable> table = call.Use(nic.tables, id);
  RequireParameter(table->type == table_type, "table %#x has the type %d, not %d", id, table->type,
                   table_type);
  return table;
}

std::span<const Handler> SteeringHandlers() { return kSteeringHandlers; }

}  // namespace wick::emu::internal
