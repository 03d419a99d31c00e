#include "firmware/steering_capabilities.h"

#include "ethernet/nic.h"
#include "wick/fw/decode.h"

namespace wick::emu::internal {
namespace {

constexpr u8 kMostHeaderChanges = 32;

// Clears the fields whose names have one of these words in them.
fw::MatchSupport Without(fw::MatchSupport fields, std::initializer_list<std::string_view> words) {
  for (const fw::Field& field : fw::MatchSupport::kFields) {
    for (const std::string_view word : words) {
      if (field.name.find(word) != word.npos) fw::SetValue(field, fw::AsMutableBytes(fields), 0);
    }
  }
  return fields;
}

bool CanSteerBySoftware(const Capabilities& caps) {
  const fw::AllFlowTableCaps& tables = caps.flow_tables;
  const fw::DeviceMemoryCaps& memory = caps.device_memory;
  return caps.general.steering_format_version() != 0 && caps.general.nic_flow_table() &&
         caps.general.device_memory() && tables.tx_ft_support() &&
         (caps.general.general_obj_types() >> fw::CreateSwIcm::kObjectType & 1) != 0 &&
         tables.rx_drop_icm_address() != 0 && memory.steering_sw_icm_start_address() != 0;
}

fw::FlowTableProperties Settled(fw::FlowTableProperties table, const Capabilities& caps) {
  const fw::AllFlowTableCaps& all = caps.flow_tables;
  fw::MatchSupport fields = table.ft_field_support();
  if (!all.rx_outer_vxlan_vni()) fields = Without(fields, {"inner", "vxlan", "geneve", "gre"});
  if (!all.rx_outer_geneve_vni()) fields = Without(fields, {"geneve"});
  table.set_max_modify_header_actions(all.rx_max_modify_header_actions());
  if (table.max_modify_header_actions() == 0) {
    table.set_log_max_modify_header_context(0);
    fields = Without(fields, {"metadata"});
  }
  if (all.log_max_packet_reformat_context() == 0) {
    table.set_reformat(false)
        .set_decap(false)
        .set_reformat_l2_to_l3_tunnel(false)
        .set_reformat_l3_tunnel_to_l2(false)
        .set_reformat_and_vlan_action(false)
        .set_reformat_and_modify_action(false)
        .set_reformat_and_fwd_to_table(false);
  }
  if (!CanSteerBySoftware(caps)) table.set_sw_owner_v2(false);
  if (!table.sw_owner_v2() ||
      (caps.general.general_obj_types() >> fw::CreateSampler::kObjectType & 1) == 0) {
    table.set_log_max_ft_sampler_num(0).set_termination_table(false);
  }
  return table.set_ft_field_support(fields).set_ft_field_bitmask_support(fields);
}

}  // namespace

void AddSteeringCapabilities(Capabilities& caps) {
  const auto both = caps.flow_tables.receive()
                        .set_reformat(true)
                        .set_reformat_and_vlan_action(true)
                        .set_reformat_and_modify_action(true)
                        .set_reformat_and_fwd_to_table(true)
                        .set_sw_owner_v2(true)
                        .set_log_max_modify_header_context(kLogMaxNicObjects)
                        .set_max_modify_header_actions(kMostHeaderChanges);
  caps.flow_tables.set_encap_general_header(true)
      .set_log_max_packet_reformat_context(kLogMaxNicObjects)
      .set_max_encap_header_size(kLongestTunnelHeader)
      .set_receive(fw::FlowTableProperties(both)
                       .set_decap(true)
                       .set_reformat_l3_tunnel_to_l2(true)
                       .set_pop_vlan(true)
                       .set_termination_table(true)
                       .set_log_max_ft_sampler_num(kLogMaxNicObjects))
      .set_transmit(
          fw::FlowTableProperties(both).set_reformat_l2_to_l3_tunnel(true).set_push_vlan(true))
      .set_rx_drop_icm_address(AddressOf(Station::kDrop))
      .set_tx_drop_icm_address(AddressOf(Station::kDrop))
      .set_tx_allow_icm_address(AddressOf(Station::kAllow));
  caps.general.set_steering_format_version(fw::kSteeringFormatOf6Dx);
  caps.device_memory.set_log_sw_icm_alloc_granularity(kLogSteeringBlock)
      .set_steering_sw_icm_start_address(kEntryRange.start)
      .set_log_steering_sw_icm_size(kEntryRange.log_size)
      .set_header_modify_sw_icm_start_address(kActionRange.start)
      .set_log_header_modify_sw_icm_size(kActionRange.log_size)
      .set_header_modify_pattern_sw_icm_start_address(kPatternRange.start)
      .set_log_header_modify_pattern_sw_icm_size(kPatternRange.log_size);
  // The ConnectX-6 Dx's, which may use the registers C1, C3 and C5.
  caps.qos.set_flow_meter_old(true)
      .set_flow_meter(true)
      .set_log_max_flow_meter(12)
      .set_flow_meter_reg_id(0x2a);
}

void SettleSteeringCapabilities(Capabilities& caps) {
  fw::AllFlowTableCaps& tables = caps.flow_tables;
  const fw::FlowTableProperties transmit = Settled(tables.transmit(), caps);
  tables.set_receive(Settled(tables.receive(), caps))
      .set_transmit(tables.tx_ft_support() ? transmit : fw::FlowTableProperties());
  if (tables.log_max_packet_reformat_context() == 0) {
    tables.set_encap_general_header(false).set_max_encap_header_size(0);
  }
  u64 types = caps.general.general_obj_types();
  const auto lack = [&](u16 type) { types &= ~(u64{1} << type); };
  const bool by_software = tables.receive().sw_owner_v2();
  // Only software's tables lead to a meter.
  if (!by_software || !caps.general.qos() || !caps.qos.flow_meter_old() ||
      (types >> fw::CreateFlowMeter::kObjectType & 1) == 0) {
    lack(fw::CreateFlowMeter::kObjectType);
    caps.qos.set_flow_meter_old(false)
        .set_flow_meter(false)
        .set_log_max_flow_meter(0)
        .set_flow_meter_reg_id(0);
  }
  if (!by_software) {
    lack(fw::CreateSwIcm::kObjectType);
    lack(fw::CreateSampler::kObjectType);
    caps.general.set_steering_format_version(0);
    tables.set_rx_drop_icm_address(0).set_tx_drop_icm_address(0).set_tx_allow_icm_address(0);
    caps.device_memory.set_log_sw_icm_alloc_granularity(0)
        .set_steering_sw_icm_start_address(0)
        .set_log_steering_sw_icm_size(0)
        .set_header_modify_sw_icm_start_address(0)
        .set_log_header_modify_sw_icm_size(0)
        .set_header_modify_pattern_sw_icm_start_address(0)
        .set_log_header_modify_pattern_sw_icm_size(0);
  }
  caps.general.set_general_obj_types(types);
}

}  // namespace wick::emu::internal
