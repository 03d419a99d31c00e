#include "wick/internal/channel/port.h"

#include "wick/gid.h"
#include "wick/mad.h"

namespace wick::internal {
namespace {

constexpr uint32_t kLargestPathMtu = 4096;
// Ethernet with a VLAN tag and FCS, IPv6, UDP, the longest transport headers, and the ICRC.
constexpr uint32_t kRoceOverhead = 22 + 40 + 8 + 12 + 4 + 28 + 4;

// For an adapter that lacks the vport commands.
template <class Attribute>
absl::StatusOr<Attribute> GetAttribute(ControlChannel& channel, mad::Attribute id) {
  constexpr uint16_t kIgnoreKeys = 3;
  using MadBytes = fw::ByteArray<mad::kBytes>;
  const auto request = mad::Mad()
                           .set_base_version(1)
                           .set_management_class(mad::kLidRouted)
                           .set_class_version(1)
                           .set_method(mad::kGet)
                           .set_attribute(id)
                           .set_modifier(id == mad::kPortInfo ? 1 : 0);
  const auto command = fw::MadIfc()
                           .set_op_mod(kIgnoreKeys)
                           .set_port(fw::kOwnPort)
                           .set_mad(std::bit_cast<MadBytes>(request));
  WICK_ASSIGN_OR_RETURN(const auto reply, Call(channel, command));
  return mad::Recast<Attribute>(std::bit_cast<mad::Mad>(reply.response_mad_packet()).data());
}

template <class Register>
absl::StatusOr<Register> AccessPort(ControlChannel& channel, fw::RegisterId id, uint16_t direction,
                                    Register value = {}) {
  return CallForItem<Register>(channel,
                               fw::AccessRegister().set_register_id(id).set_op_mod(direction),
                               fw::AsBytes(value.set_local_port(fw::kOwnPort)));
}

absl::Status QueryByManagement(ControlChannel& channel, PortInfo& port) {
  WICK_ASSIGN_OR_RETURN(const auto node, GetAttribute<mad::NodeInfo>(channel, mad::kNodeInfo));
  WICK_ASSIGN_OR_RETURN(const auto info, GetAttribute<mad::PortInfo>(channel, mad::kPortInfo));
  port.state = info.state();
  port.lid = info.lid();
  port.manager_lid = info.manager_lid();
  fw::Store(port.gid.data(), fw::Be64(info.gid_prefix()));
  fw::Store(&port.gid[8], fw::Be64(node.port_guid()));
  return absl::OkStatus();
}

absl::Status QueryByVport(ControlChannel& channel, PortInfo& port) {
  WICK_ASSIGN_OR_RETURN(const auto reply, Call(channel, fw::QueryHcaVportContext()));
  const fw::HcaVportContext context = reply.hca_vport_context();
  port.state = context.vport_state();
  port.lid = context.lid();
  port.manager_lid = context.sm_lid();
  port.grh_required = context.grh_required();
  WICK_ASSIGN_OR_RETURN(port.gid, CallForItem<Gid>(channel, fw::QueryHcaVportGid()));
  return absl::OkStatus();
}

}  // namespace

absl::Status OwnedPort::BringUp(ControlChannel& channel, const fw::GeneralCaps& caps,
                                bool virtual_function, const DeviceOptions& options) {
  fixed_.ethernet = caps.port_type() == fw::PortType::kEthernet;
  has_vport_commands_ = caps.ib_virt();
  // The link belongs to the physical function. An unknown id may be a virtual one, so a refusal
  // is not fatal: a link that stays down is reported when it is waited for.
  const auto try_to = [&](const char* what, const absl::Status& status) {
    if (!absl::IsInvalidArgument(status)) return status;
    Warn(options, Annotate(status, what).ToString());
    return absl::OkStatus();
  };
  if (fixed_.ethernet && !virtual_function) {
    WICK_RETURN_IF_ERROR(
        try_to("cannot raise the port's MTU",
               AccessPort(channel, fw::RegisterId::kPmtu, fw::kWriteRegister,
                          fw::Pmtu().set_admin_mtu(kLargestPathMtu + kRoceOverhead))
                   .status()));
  }
  if (!virtual_function) {
    WICK_RETURN_IF_ERROR(
        try_to("cannot switch the port on",
               AccessPort(channel, fw::RegisterId::kPaos, fw::kWriteRegister,
                          fw::Paos().set_ase(true).set_admin_status(fw::AdminStatus::kUp))
                   .status()));
  }
  if (fixed_.ethernet) return SetUpRoce(channel, caps, options);
  if (has_vport_commands_) {
    WICK_ASSIGN_OR_RETURN(const auto reply, Call(channel, fw::QueryHcaVportContext()));
    node_guid_ = reply.hca_vport_context().node_guid();
  } else {
    WICK_ASSIGN_OR_RETURN(const auto node, GetAttribute<mad::NodeInfo>(channel, mad::kNodeInfo));
    node_guid_ = node.node_guid();
  }
  return absl::OkStatus();
}

// Does what the kernel's network device otherwise would.
absl::Status OwnedPort::SetUpRoce(ControlChannel& channel, const fw::GeneralCaps& caps,
                                  const DeviceOptions& options) {
  if (!caps.roce()) {
    return absl::FailedPreconditionError(
        "RoCE is turned off in the firmware; turn it on with 'mstconfig set ROCE_CONTROL=2'");
  }
  WICK_ASSIGN_OR_RETURN(const auto vport, Call(channel, fw::QueryNicVportContext()));
  const Mac mac = fixed_.mac = vport.nic_vport_context().permanent_address();
  if (mac == Mac{}) {
    return absl::FailedPreconditionError(
        "the function has no MAC address; give it one with 'ip link set PF vf N mac ADDRESS'");
  }
  node_guid_ = vport.nic_vport_context().node_guid();
  fixed_.gid = options.roce_address.value_or(NodeGid(mac[4] << 8 | mac[5]));

  WICK_ASSIGN_OR_RETURN(const auto mtu,
                        AccessPort<fw::Pmtu>(channel, fw::RegisterId::kPmtu, fw::kReadRegister));
  const auto entry = fw::MacEntry().set_mac_addr(mac);
  WICK_RETURN_IF_ERROR(
      Run(channel,
          fw::ModifyNicVportContext()
              .set_field_select(
                  fw::NicVportSelect().set_roce_en(true).set_mtu(true).set_addresses_list(true))
              .set_nic_vport_context(fw::NicVportContext()
                                         .set_roce_en(true)
                                         .set_mtu(mtu.oper_mtu())
                                         .set_allowed_list_size(1)),
          fw::AsBytes(entry)));
  if (caps.log_max_l2_table() != 0) {
    WICK_RETURN_IF_ERROR(Run(channel, fw::SetL2TableEntry().set_mac_address(entry)));
  }
  return Run(channel, fw::SetRoceAddress().set_roce_address(
                          fw::RoceAddress()
                              .set_source_l3_address(fixed_.gid)
                              .set_source_mac(mac)
                              .set_roce_version(fw::RoceVersion::kV2)
                              .set_roce_l3_type(IsIpv4(fixed_.gid) ? fw::RoceL3::kIpv4
                                                                   : fw::RoceL3::kIpv6)));
}

absl::StatusOr<PortInfo> OwnedPort::Query(ControlChannel& channel) const {
  PortInfo port = fixed_;
  WICK_ASSIGN_OR_RETURN(const auto mtu,
                        AccessPort<fw::Pmtu>(channel, fw::RegisterId::kPmtu, fw::kReadRegister));
  const uint32_t overhead = port.ethernet ? kRoceOverhead : 0;
  port.mtu = std::bit_floor(
      std::clamp<uint32_t>(mtu.oper_mtu(), 256 + overhead, kLargestPathMtu + overhead) - overhead);
  if (port.ethernet) {
    WICK_ASSIGN_OR_RETURN(const auto vport, Call(channel, fw::QueryVportState()));
    port.state = vport.state() != 0 ? fw::PortState::kActive : fw::PortState::kDown;
  } else {
    WICK_RETURN_IF_ERROR(has_vport_commands_ ? QueryByVport(channel, port)
                                             : QueryByManagement(channel, port));
  }
  return port;
}

}  // namespace wick::internal
