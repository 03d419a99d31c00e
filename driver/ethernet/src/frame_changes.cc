#include "frame_changes.h"

#include <linux/if_ether.h>
#include <netinet/in.h>

#include "wick/internal/channel/flow_parts.h"

namespace wick::internal {
namespace {

// A level above those of Linux's tables for programs' rules.
constexpr uint8_t kChangeTableLevel = 64;

using ChangeList = std::vector<uint64_t>;

void AddSetting(ChangeList& list, fw::HeaderField field, uint8_t bits, uint32_t value) {
  list.push_back(std::bit_cast<uint64_t>(fw::HeaderChange()
                                             .set_action_type(fw::ChangeType::kSet)
                                             .set_field(field)
                                             .set_length(bits)
                                             .set_data(value)));
}

void AddMac(ChangeList& list, fw::HeaderField high, const std::optional<Mac>& mac) {
  if (!mac) return;
  AddSetting(list, high, 32, Get32(mac->data()));
  AddSetting(list, fw::FieldAfter(high, 1), 16, Get16(&(*mac)[4]));
}

absl::Status AddAddress(ChangeList& list, fw::HeaderField ipv4, fw::HeaderField ipv6,
                        const std::optional<Gid>& ip, uint16_t ethertype) {
  if (!ip) return absl::OkStatus();
  if (ethertype != (IsIpv4(*ip) ? ETH_P_IP : ETH_P_IPV6)) {
    return absl::InvalidArgumentError(
        "to write the address " + FormatGid(*ip) +
        ", the match must name its IP version, by ethertype or address");
  }
  if (IsIpv4(*ip)) AddSetting(list, ipv4, 32, Ipv4Of(*ip));
  for (size_t i = 0; i < 4 && !IsIpv4(*ip); ++i) {
    AddSetting(list, fw::FieldAfter(ipv6, i), 32, Get32(&(*ip)[4 * i]));
  }
  return absl::OkStatus();
}

absl::StatusOr<ChangeList> ListRewrites(const FrameChanges& changes, const fw::HeaderMatch& seen) {
  using enum fw::HeaderField;
  const uint16_t type = seen.ethertype();
  const bool is_tcp = seen.ip_protocol() == IPPROTO_TCP;
  if ((changes.source_port || changes.destination_port) && !is_tcp &&
      seen.ip_protocol() != IPPROTO_UDP) {
    return absl::InvalidArgumentError("to write a port, the match must name TCP or UDP");
  }
  if ((changes.time_to_live || changes.dscp) && type != ETH_P_IP && type != ETH_P_IPV6) {
    return absl::InvalidArgumentError(
        "to write the TTL or DSCP, the match must name an IP version, by ethertype or address");
  }
  WICK_RETURN_IF_ERROR(CheckRange("the DSCP", changes.dscp.value_or(0), 0, 63));
  ChangeList list;
  AddMac(list, kSourceMacHigh, changes.source_mac);
  AddMac(list, kDestinationMacHigh, changes.destination_mac);
  WICK_RETURN_IF_ERROR(AddAddress(list, kSourceIpv4, kSourceIpv6, changes.source_ip, type));
  WICK_RETURN_IF_ERROR(
      AddAddress(list, kDestinationIpv4, kDestinationIpv6, changes.destination_ip, type));
  const auto add = [&](fw::HeaderField field, uint8_t bits, const auto& value) {
    if (value) AddSetting(list, field, bits, *value);
  };
  add(is_tcp ? kTcpSourcePort : kUdpSourcePort, 16, changes.source_port);
  add(is_tcp ? kTcpDestinationPort : kUdpDestinationPort, 16, changes.destination_port);
  add(type == ETH_P_IP ? kTtl : kHopLimit, 8, changes.time_to_live);
  add(kDscp, 6, changes.dscp);
  return list;
}

absl::StatusOr<std::vector<uint8_t>> HeadersOf(VxlanTunnel tunnel) {
  constexpr uint32_t kHasVni = 0x0800'0000;
  WICK_RETURN_IF_ERROR(CheckRange("the tunnel's VNI", tunnel.vni, 0, 0xffffff));
  if (tunnel.to.port == 0) tunnel.to.port = fw::kVxlanUdpPort;
  const uint32_t vxlan[] = {fw::Be32(kHasVni), fw::Be32(tunnel.vni << 8)};
  return UdpFrame(tunnel.from, tunnel.to, fw::AsBytes(vxlan));
}

absl::Status CheckDirection(const FrameChanges& changes, const fw::HeaderMatch& seen,
                            const FlowRule& rule) {
  const bool receives = rule.table_type == fw::kNicReceiveTable;
  if (rule.drops())
    return absl::InvalidArgumentError("a rule that drops frames cannot change them");
  if (receives ? changes.push_vlan || changes.enter_tunnel
               : changes.pop_vlan || changes.leave_tunnel) {
    return absl::InvalidArgumentError(
        "leave_tunnel and pop_vlan are for received frames, and push_vlan and enter_tunnel for "
        "sent ones");
  }
  if (changes.pop_vlan && !seen.cvlan_tag()) {
    return absl::InvalidArgumentError("pop_vlan needs a match on a VLAN");
  }
  return changes.push_vlan ? CheckVlan(*changes.push_vlan) : absl::OkStatus();
}

absl::Status CheckOffers(ControlChannel& channel, const FrameChanges& changes, uint8_t table_type,
                         size_t rewrites) {
  WICK_ASSIGN_OR_RETURN(const auto caps,
                        QueryCaps<fw::AllFlowTableCaps>(channel, fw::CapabilityType::kFlowTables));
  const fw::FlowTableProperties offered =
      table_type == fw::kNicReceiveTable ? caps.receive() : caps.transmit();
  WICK_CHECK_CAPABILITY(offered, max_modify_header_actions, rewrites, "rewriting these fields");
  WICK_CHECK_CAPABILITY(offered, decap, changes.leave_tunnel, "leave_tunnel");
  WICK_CHECK_CAPABILITY(offered, pop_vlan, changes.pop_vlan, "pop_vlan");
  WICK_CHECK_CAPABILITY(offered, push_vlan, changes.push_vlan.has_value(), "push_vlan");
  WICK_CHECK_CAPABILITY(offered, reformat, changes.enter_tunnel.has_value(), "enter_tunnel");
  return absl::OkStatus();
}

absl::Status CreateChangeTable(ControlChannel& channel, const FlowRule& rule, fw::FlowContext entry,
                               ChangeTable& made) {
  using namespace fw::flow_action;
  const uint8_t type = rule.table_type;
  const auto table = fw::FlowTableContext()
                         .set_level(kChangeTableLevel)
                         .set_decap_en((entry.action() & kDecap) != 0)
                         .set_reformat_en((entry.action() & kReformat) != 0);
  WICK_ASSIGN_OR_RETURN(
      made.table,
      CreateNumbered(
          channel,
          fw::AsBytes(fw::CreateFlowTable().set_table_type(type).set_flow_table_context(table))));
  const uint32_t id = made.table.number;
  WICK_ASSIGN_OR_RETURN(
      made.group,
      CreateNumbered(channel,
                     fw::AsBytes(fw::CreateFlowGroup().set_table_type(type).set_table_id(id))));
  std::vector<uint64_t> destinations;
  if (!rule.allows) destinations = {DestinationItem(fw::DestinationType::kTir, rule.tir.number)};
  entry.set_group_id(made.group.number)
      .set_action(entry.action() | (rule.allows ? kAllow : kForward))
      .set_destination_list_size(destinations.size());
  const auto command =
      fw::SetFlowTableEntry().set_table_type(type).set_table_id(id).set_flow_context(entry);
  WICK_ASSIGN_OR_RETURN(made.entry,
                        CreateNumbered(channel, WithList(command, ListBytes(destinations))));
  return absl::OkStatus();
}

}  // namespace

absl::Status AddChanges(ControlChannel& channel, const FrameChanges& changes,
                        const fw::HeaderMatch& seen, FlowRule& rule, ChangeTable& made) {
  using namespace fw::flow_action;
  WICK_ASSIGN_OR_RETURN(const ChangeList rewrites, ListRewrites(changes, seen));
  const uint16_t action = (changes.leave_tunnel ? kDecap : 0) | (changes.pop_vlan ? kPopVlan : 0) |
                          (rewrites.empty() ? 0 : kRewrite) | (changes.push_vlan ? kPushVlan : 0) |
                          (changes.enter_tunnel ? kReformat : 0);
  if (action == 0) return absl::OkStatus();
  WICK_RETURN_IF_ERROR(CheckDirection(changes, seen, rule));
  WICK_RETURN_IF_ERROR(CheckOffers(channel, changes, rule.table_type, rewrites.size()));
  if (!rewrites.empty()) {
    WICK_ASSIGN_OR_RETURN(
        made.rewrite,
        CreateNumbered(channel, RewriteCommand(rule.table_type, ListBytes(rewrites))));
  }
  if (changes.enter_tunnel) {
    WICK_ASSIGN_OR_RETURN(const auto headers, HeadersOf(*changes.enter_tunnel));
    WICK_ASSIGN_OR_RETURN(
        made.reformat,
        CreateNumbered(channel, ReformatCommand(fw::ReformatType::kToL2Tunnel, headers)));
  }
  const auto entry =
      fw::FlowContext()
          .set_action(action)
          .set_push_vlan(changes.push_vlan ? uint32_t{kVlanEthertype} << 16 | *changes.push_vlan
                                           : 0)
          .set_modify_header_id(made.rewrite.number)
          .set_packet_reformat_id(made.reformat.number);
  WICK_RETURN_IF_ERROR(CreateChangeTable(channel, rule, entry, made));
  rule.tir = {};
  rule.allows = false;
  rule.table = TargetOf(made.table);
  return absl::OkStatus();
}

}  // namespace wick::internal
