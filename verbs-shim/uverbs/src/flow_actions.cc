#include "flow_actions.h"

#include "wick/internal/channel/flow_parts.h"
#include "wick/internal/uverbs/raw_packet.h"

namespace wick::shim {
namespace {

std::vector<uint8_t> AllBytesOf(const Request& request, uint16_t attribute) {
  std::vector<uint8_t> bytes(request.SizeOf(attribute));
  request.Read(attribute, bytes);
  return bytes;
}

void CreateOnAdapter(FlowAction& action, FlowAction::Kind kind, Bytes command) {
  fw::AllocModifyHeaderContext::Reply reply;
  action.kind = kind;
  action.object = Check(action.hca.channel.Create(command, fw::AsMutableBytes(reply)));
  action.number = internal::CreatedNumber(command, fw::AsBytes(reply));
}

// The firmware's type for a reformat. Nothing for the removal of an L2 tunnel, which needs no
// object in the firmware.
std::optional<fw::ReformatType> ReformatTypeOf(const fw::AllFlowTableCaps& caps, uint8_t table_type,
                                               uint64_t wanted) {
  const bool receives = table_type == fw::kNicReceiveTable;
  const auto require = [](bool is_offered) {
    Require(is_offered, EOPNOTSUPP, "tables of that type do not offer that reformat");
  };
  switch (wanted) {
    case MLX5_IB_UAPI_FLOW_ACTION_PACKET_REFORMAT_TYPE_L2_TO_L2_TUNNEL:
      require(!receives && caps.encap_general_header());
      return fw::ReformatType::kToL2Tunnel;
    case MLX5_IB_UAPI_FLOW_ACTION_PACKET_REFORMAT_TYPE_L2_TO_L3_TUNNEL:
      require(!receives && caps.transmit().reformat_l2_to_l3_tunnel());
      return fw::ReformatType::kToL3Tunnel;
    case MLX5_IB_UAPI_FLOW_ACTION_PACKET_REFORMAT_TYPE_L3_TUNNEL_TO_L2:
      require(receives && caps.receive().reformat_l3_tunnel_to_l2());
      return fw::ReformatType::kFromL3Tunnel;
    default:
      require(wanted == MLX5_IB_UAPI_FLOW_ACTION_PACKET_REFORMAT_TYPE_L2_TUNNEL_TO_L2 && receives &&
              caps.receive().decap());
      return std::nullopt;
  }
}

}  // namespace

void FlowAction::AddTo(internal::FlowRule& rule) const {
  internal::FlowRule::Target& target = kind == Kind::kRewrite ? rule.rewrite : rule.reformat;
  Require(kind == Kind::kDecap ? !rule.decaps : target.object == nullptr,
          "a rule takes one action of each kind");
  if (kind == Kind::kDecap) {
    rule.decaps = true;
  } else {
    target = {object.get(), number};
  }
}

fw::AllFlowTableCaps FlowTableCapsOf(const Hca& hca) {
  return Check(
      internal::QueryCaps<fw::AllFlowTableCaps>(hca.channel, fw::CapabilityType::kFlowTables));
}

uint8_t TableTypeOf(const Hca& hca, uint64_t type) {
  RequireRawPackets(hca);
  if (type == MLX5_IB_UAPI_FLOW_TABLE_TYPE_NIC_RX) return fw::kNicReceiveTable;
  Require(type == MLX5_IB_UAPI_FLOW_TABLE_TYPE_NIC_TX && FlowTableCapsOf(hca).tx_ft_support(),
          EOPNOTSUPP, "flow tables of type %d are not offered", type);
  return fw::kNicTransmitTable;
}

void NewRewriteAction(Request& request) {
  Hca& hca = request.hca;
  const uint8_t type =
      TableTypeOf(hca, request.In<uint64_t>(MLX5_IB_ATTR_CREATE_MODIFY_HEADER_FT_TYPE));
  const auto changes = AllBytesOf(request, MLX5_IB_ATTR_CREATE_MODIFY_HEADER_ACTIONS_PRM);
  Require(!changes.empty() && changes.size() % sizeof(fw::HeaderChange) == 0,
          "it needs at least one change, and each has 8 bytes");
  const fw::AllFlowTableCaps caps = FlowTableCapsOf(hca);
  const size_t most =
      (type == fw::kNicReceiveTable ? caps.receive() : caps.transmit()).max_modify_header_actions();
  Require(changes.size() <= most * sizeof(fw::HeaderChange), EOPNOTSUPP,
          "the adapter makes at most %d changes in one action", most);
  const auto action = std::make_shared<FlowAction>(hca);
  CreateOnAdapter(*action, FlowAction::Kind::kRewrite, internal::RewriteCommand(type, changes));
  request.SetValue(MLX5_IB_ATTR_CREATE_MODIFY_HEADER_HANDLE, request.Add(action));
}

void NewReformatAction(Request& request) {
  Hca& hca = request.hca;
  const uint8_t table_type =
      TableTypeOf(hca, request.In<uint64_t>(MLX5_IB_ATTR_CREATE_PACKET_REFORMAT_FT_TYPE));
  const fw::AllFlowTableCaps caps = FlowTableCapsOf(hca);
  const auto action = std::make_shared<FlowAction>(hca);
  if (const auto type = ReformatTypeOf(
          caps, table_type, request.In<uint64_t>(MLX5_IB_ATTR_CREATE_PACKET_REFORMAT_TYPE))) {
    const auto header = AllBytesOf(request, MLX5_IB_ATTR_CREATE_PACKET_REFORMAT_DATA_BUF);
    Require(!header.empty() && header.size() <= caps.max_encap_header_size(),
            "it needs a header of at most %d bytes", caps.max_encap_header_size());
    CreateOnAdapter(*action, FlowAction::Kind::kReformat, internal::ReformatCommand(*type, header));
  }
  request.SetValue(MLX5_IB_ATTR_CREATE_PACKET_REFORMAT_HANDLE, request.Add(action));
}

void FreeFlowAction(Request& request) {
  request.Remove<FlowAction>(request.Value(UVERBS_ATTR_DESTROY_FLOW_ACTION_HANDLE));
}

}  // namespace wick::shim
