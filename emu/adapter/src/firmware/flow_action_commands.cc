// Commands for what flow tables' entries use: rewrites, tunnels' headers and ports, meters and
// samplers. Also for the memory of software's own tables.
#include <linux/if_ether.h>

#include "firmware/steering_commands.h"

namespace wick::emu::internal {
namespace {

using namespace fw;

FieldChange::Part CheckedPart(u8 table_type, HeaderField field, u32 offset, u32 length) {
  const int code = static_cast<int>(field);
  RequireParameter(WidthOf(field) != 0, "field %#x cannot be rewritten", code);
  RequireParameter(offset + length <= WidthOf(field),
                   "field %#x has %d bits, and not %d from bit %d", code, WidthOf(field), length,
                   offset);
  RequireParameter(
      field != (table_type == kNicReceiveTable ? HeaderField::kRegisterA : HeaderField::kRegisterB),
      "register A is for transmit tables, and register B for receive tables");
  return {field, offset};
}

FieldChange ReadChange(u8 table_type, const HeaderChange& given) {
  const ChangeType type = given.action_type();
  RequireParameter(type >= ChangeType::kSet && type <= ChangeType::kCopy,
                   "action_type %d is not set, add or copy", static_cast<int>(type));
  // An addition takes its field whole.
  const bool adds = type == ChangeType::kAdd;
  const u32 length = adds ? WidthOf(given.field()) : given.length() != 0 ? given.length() : 32;
  const auto part = CheckedPart(table_type, given.field(), adds ? 0 : given.offset(), length);
  if (type != ChangeType::kCopy) return {type, part, length, given.data()};
  const auto copy = std::bit_cast<HeaderCopy>(given);
  return {type, CheckedPart(table_type, copy.dst_field(), copy.dst_offset(), length), length, 0,
          part};
}

void NewRewrite(Firmware& firmware, const AllocModifyHeaderContext& in,
                AllocModifyHeaderContext::Reply& out, Call& call) {
  Nic& nic = NicOf(firmware);
  const FlowTableProperties offered = PropertiesOf(firmware, in.table_type());
  RequireOffer(offered.max_modify_header_actions() != 0, "max_modify_header_actions");
  RequireParameter(in.num_of_actions() != 0, "num_of_actions is zero");
  RequireAtMost("num_of_actions", in.num_of_actions(), offered.max_modify_header_actions());
  auto rewrite = std::make_unique<HeaderRewrite>();
  rewrite->table_type = in.table_type();
  for (u32 i = 0; i < in.num_of_actions(); ++i) {
    rewrite->changes.push_back(ReadChange(in.table_type(), call.TakeItem<HeaderChange>()));
  }
  out.set_modify_header_id(call.Add(nic.rewrites, std::move(rewrite)).number);
}

void FreeRewrite(Firmware& firmware, const DeallocModifyHeaderContext& in,
                 DeallocModifyHeaderContext::Reply&, Call& call) {
  call.Destroy(NicOf(firmware).rewrites, in.modify_header_id());
}

void NewReformat(Firmware& firmware, const AllocPacketReformatContext& in,
                 AllocPacketReformatContext::Reply& out, Call& call) {
  Nic& nic = NicOf(firmware);
  const AllFlowTableCaps& caps = firmware.caps.flow_tables;
  const ReformatType type = in.reformat_type();
  const size_t size = in.reformat_data_size();
  RequireOffer(caps.log_max_packet_reformat_context() != 0, "log_max_packet_reformat_context");
  RequireParameter(type <= ReformatType::kToL3Tunnel, "reformat_type %d is not offered",
                   static_cast<int>(type));
  RequireAtMost("reformat_data_size", size, caps.max_encap_header_size());
  RequireParameter(size >= ETH_HLEN && size % 2 == 0,
                   "a header of %d bytes is odd, or shorter than Ethernet's", size);
  RequireParameter(type != ReformatType::kFromL3Tunnel || size == ETH_HLEN ||
                       size == ETH_HLEN + wick::internal::kVlanTagBytes,
                   "a packet that leaves a tunnel gets an Ethernet header of 14 or 18 bytes");
  const Bytes start = AsBytes(in).subspan(kReformatDataOffset);
  Require(call.list.size() >= size - start.size(), CommandStatus::kBadInputLength,
          "the input ends before its header does");
  auto reformat = std::make_unique<Reformat>();
  reformat->type = type;
  reformat->header.resize(size);
  std::ranges::copy(call.list.first(size - start.size()),
                    std::ranges::copy(start, reformat->header.begin()).out);
  const u64 limit = u64{1} << caps.log_max_packet_reformat_context();
  out.set_packet_reformat_id(call.Add(nic.reformats, std::move(reformat), limit).number);
}

void FreeReformat(Firmware& firmware, const DeallocPacketReformatContext& in,
                  DeallocPacketReformatContext::Reply&, Call& call) {
  call.Destroy(NicOf(firmware).reformats, in.packet_reformat_id());
}

void AddVxlanPort(Firmware& firmware, const AddVxlanUdpDport& in, AddVxlanUdpDport::Reply&, Call&) {
  std::set<u16>& ports = NicOf(firmware).vxlan_ports;
  RequireOffer(firmware.caps.flow_tables.rx_outer_vxlan_vni(), "outer_vxlan_vni");
  RequireParameter(in.vxlan_udp_port() != 0, "vxlan_udp_port is zero");
  Require(!ports.contains(in.vxlan_udp_port()), CommandStatus::kBadResourceState,
          "port %d has been added already", in.vxlan_udp_port());
  Require(ports.size() < kMostVxlanPorts, CommandStatus::kNoResources,
          "all %d places for VXLAN ports are in use", ports.size());
  ports.insert(in.vxlan_udp_port());
}

void DeleteVxlanPort(Firmware& firmware, const DeleteVxlanUdpDport& in, DeleteVxlanUdpDport::Reply&,
                     Call&) {
  Require(NicOf(firmware).vxlan_ports.erase(in.vxlan_udp_port()) != 0, CommandStatus::kBadResource,
          "port %d has not been added", in.vxlan_udp_port());
}

void NewMeter(Firmware& firmware, const CreateFlowMeter& in, CreateFlowMeter::Reply& out,
              Call& call) {
  Nic& nic = NicOf(firmware);
  const QosCaps& caps = firmware.caps.qos;
  const FlowMeterContext context = in.meter();
  const MeterParameters parameters = context.flow_meter_params();
  RequireOffer(caps.flow_meter_old(), "flow_meter_old");
  RequireAtMost("log_obj_range", in.log_obj_range(), 0);
  RequireParameter((caps.flow_meter_reg_id() >> context.return_reg_id() & 1) != 0,
                   "flow_meter_reg_id does not offer register C%d", context.return_reg_id());
  RequireParameter(parameters.valid() && parameters.start_color() <= MeterColor::kGreen,
                   "its parameters are not marked valid, or start_color is no colour");
  auto meter = std::make_unique<FlowMeter>();
  meter->context = context;
  meter->buckets = TokenBuckets(parameters, firmware.core.now);
  meter->next_table =
      UseTableOfType(nic, call, context.table_type(), context.destination_table_id());
  const u64 limit = u64{1} << caps.log_max_flow_meter();
  out.set_flow_meter_id(call.Add(nic.meters, std::move(meter), limit).number);
}

void ChangeMeter(Firmware& firmware, const ModifyFlowMeter& in, ModifyFlowMeter::Reply&,
                 Call& call) {
  using namespace meter_part;
  FlowMeter& meter = call.Find(NicOf(firmware).meters, in.flow_meter_id());
  const u64 parts = in.meter().modify_field_select();
  RequireParameter(parts < kExcessRate << 1,
                   "modify_field_select names a field that cannot change");
  const MeterParameters wanted = in.meter().flow_meter_params();
  MeterParameters now = meter.context.flow_meter_params();
  if (parts & kActive) meter.context.set_active(in.meter().active());
  if (parts & kCommittedBurst) {
    now.set_cbs_exponent(wanted.cbs_exponent()).set_cbs_mantissa(wanted.cbs_mantissa());
  }
  if (parts & kCommittedRate) {
    now.set_cir_exponent(wanted.cir_exponent()).set_cir_mantissa(wanted.cir_mantissa());
  }
  if (parts & kExcessBurst) {
    now.set_ebs_exponent(wanted.ebs_exponent()).set_ebs_mantissa(wanted.ebs_mantissa());
  }
  if (parts & kExcessRate) {
    now.set_eir_exponent(wanted.eir_exponent()).set_eir_mantissa(wanted.eir_mantissa());
  }
  meter.context.set_flow_meter_params(now);
  meter.buckets = TokenBuckets(now, firmware.core.now);
}

void GetMeter(Firmware& firmware, const QueryFlowMeter& in, QueryFlowMeter::Reply& out,
              Call& call) {
  const FlowMeter& meter = call.Find(NicOf(firmware).meters, in.flow_meter_id());
  const u64 address = AddressOf(Station::kMeter, meter.number);
  const bool receives = meter.context.table_type() == kNicReceiveTable;
  out.set_meter(FlowMeterContext(meter.context)
                    .set_sw_steering_icm_address_rx(receives ? address : 0)
                    .set_sw_steering_icm_address_tx(receives ? 0 : address));
}

void FreeMeter(Firmware& firmware, const DestroyFlowMeter& in, DestroyFlowMeter::Reply&,
               Call& call) {
  call.Destroy(NicOf(firmware).meters, in.flow_meter_id());
}

void NewSampler(Firmware& firmware, const CreateSampler& in, CreateSampler::Reply& out,
                Call& call) {
  Nic& nic = NicOf(firmware);
  const SamplerContext context = in.sampler();
  const u8 type = context.table_type();
  RequireOffer(PropertiesOf(firmware, type).log_max_ft_sampler_num() != 0,
               "log_max_ft_sampler_num");
  RequireAtMost("log_obj_range", in.log_obj_range(), 0);
  RequireParameter(context.sample_ratio() != 0, "sample_ratio is zero");
  auto sampler = std::make_unique<FlowSampler>();
  sampler->context = context;
  sampler->sample_table = UseTableOfType(nic, call, type, context.sample_table_id());
  sampler->next_table = UseTableOfType(nic, call, type, context.default_table_id());
  RequireParameter(sampler->sample_table->is_termination,
                   "its samples must go to a termination table");
  Require(context.ignore_flow_level() ||
              std::min(sampler->sample_table->level, sampler->next_table->level) > context.level(),
          {CommandStatus::kBadParameter, syndrome::kBadFlowLevel},
          "both of its tables must have levels above %d", context.level());
  out.set_sampler_id(call.Add(nic.samplers, std::move(sampler)).number);
}

void GetSampler(Firmware& firmware, const QuerySampler& in, QuerySampler::Reply& out, Call& call) {
  const FlowSampler& sampler = call.Find(NicOf(firmware).samplers, in.sampler_id());
  out.set_sampler(
      SamplerContext(sampler.context)
          .set_sw_steering_icm_address_rx(AddressOf(Station::kSampler, sampler.number)));
}

void FreeSampler(Firmware& firmware, const DestroySampler& in, DestroySampler::Reply&, Call& call) {
  call.Destroy(NicOf(firmware).samplers, in.sampler_id());
}

void RequireSoftwareSteering(const Firmware& firmware) {
  RequireOffer(PropertiesOf(firmware, kNicReceiveTable).sw_owner_v2(), "sw_owner_v2");
}

void NewSteeringBlock(Firmware& firmware, const CreateSwIcm& in, CreateSwIcm::Reply& out,
                      Call& call) {
  Nic& nic = NicOf(firmware);
  DeviceMemory& memory = firmware.engine.objects.steering_memory;
  RequireSoftwareSteering(firmware);
  RequireAtMost("log_obj_range", in.log_obj_range(), 0);
  RequireAtMost("log_sw_icm_size", in.log_sw_icm_size(), kEntryRange.log_size);
  const u64 start = in.sw_icm_start_addr(), size = u64{1} << in.log_sw_icm_size();
  RequireParameter((start | size) % (1 << kLogSteeringBlock) == 0,
                   "its start and size must be multiples of 2^log_sw_icm_alloc_granularity");
  RequireParameter(kEntryRange.Holds(start, size) || kActionRange.Holds(start, size) ||
                       kPatternRange.Holds(start, size),
                   "%d bytes at %#x lie outside the ranges that the capabilities give", size,
                   start);
  Require(!memory.Overlaps(start, size), CommandStatus::kBadResourceState,
          "another block has some of the %d bytes at %#x", size, start);
  Call::RequireRoom(nic.steering_blocks);
  auto block = std::make_unique<SteeringBlock>();
  block->memory = &memory.Add(start, size);
  out.set_sw_icm_id(call.Add(nic.steering_blocks, std::move(block)).number);
}

void FreeSteeringBlock(Firmware& firmware, const DestroySwIcm& in, DestroySwIcm::Reply&,
                       Call& call) {
  Nic& nic = NicOf(firmware);
  const DeviceMemoryBlock& memory = *call.Find(nic.steering_blocks, in.sw_icm_id()).memory;
  Require(memory.users == 0, CommandStatus::kBadResourceState, "the block still has %d keys",
          memory.users);
  firmware.engine.objects.steering_memory.Remove(memory);
  call.Destroy(nic.steering_blocks, in.sw_icm_id());
}

// The model keeps no copy of steering memory, so it has nothing to wait for.
void Synchronize(Firmware& firmware, const SyncSteering&, SyncSteering::Reply&, Call&) {
  RequireSoftwareSteering(firmware);
}

constexpr Handler kFlowActionHandlers[] = {
    Handle<AllocModifyHeaderContext, NewRewrite>(),
    Handle<DeallocModifyHeaderContext, FreeRewrite>(),
    Handle<AllocPacketReformatContext, NewReformat>(),
    Handle<DeallocPacketReformatContext, FreeReformat>(),
    Handle<AddVxlanUdpDport, AddVxlanPort>(),
    Handle<DeleteVxlanUdpDport, DeleteVxlanPort>(),
    Handle<CreateFlowMeter, NewMeter>(),
    Handle<ModifyFlowMeter, ChangeMeter>(),
    Handle<QueryFlowMeter, GetMeter>(),
    Handle<DestroyFlowMeter, FreeMeter>(),
    Handle<CreateSampler, NewSampler>(),
    Handle<QuerySampler, GetSampler>(),
    Handle<DestroySampler, FreeSampler>(),
    Handle<CreateSwIcm, NewSteeringBlock>(),
    Handle<DestroySwIcm, FreeSteeringBlock>(),
    Handle<SyncSteering, Synchronize>(),
};

}  // namespace

void ReadChanges(const Firmware& firmware, const Call& call, const FlowTable& table,
                 const FlowContext& context, FlowEntry& entry) {
  using namespace flow_action;
  const Nic& nic = NicOf(firmware);
  const FlowTableProperties offered = PropertiesOf(firmware, table.type);
  const auto wants = [&](u16 action) { return (context.action() & action) != 0; };
  RequireOffer(!wants(kPopVlan) || offered.pop_vlan(), "pop_vlan");
  RequireOffer(!wants(kPushVlan) || offered.push_vlan(), "push_vlan");
  RequireParameter(!wants(kDecap) || table.may_decap, "the table was made without decap_en");
  RequireParameter(!wants(kReformat) || table.may_reformat,
                   "the table was made without reformat_en");
  RequireParameter(!wants(kDecap) || !wants(kReformat), "a rule either decaps or reformats");
  if (wants(kPushVlan)) {
    entry.pushed_vlan = context.push_vlan();
    const u32 type = entry.pushed_vlan >> 16;
    RequireParameter(type == ETH_P_8021Q || type == ETH_P_8021AD,
                     "push_vlan has the ethertype %#x, which is no tag's", type);
  }
  if (wants(kRewrite)) {
    entry.rewrite = call.Use(nic.rewrites, context.modify_header_id());
    RequireParameter(entry.rewrite->table_type == table.type,
                     "its modify-header context is for another type of table");
  }
  if (wants(kReformat)) {
    entry.reformat = call.Use(nic.reformats, context.packet_reformat_id());
    RequireParameter(
        (entry.reformat->type == ReformatType::kFromL3Tunnel) == (table.type == kNicReceiveTable),
        "frames enter tunnels in transmit tables, and leave them in receive tables");
  }
}

std::span<const Handler> FlowActionHandlers() { return kFlowActionHandlers; }

}  // namespace wick::emu::internal
