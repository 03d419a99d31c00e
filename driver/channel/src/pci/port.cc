#include "wick/internal/channel/port.h"

#include "wick/gid.h"
#include "wick/internal/channel/port_rules.h"
#include "wick/internet.h"
#include "wick/mad.h"

namespace wick::internal {
namespace {

// The size of the P_Key table, for the pkey_table_size that start-up sets.
constexpr uint32_t kPkeys = 128;

// Reads an attribute of the port by a MAD, for an adapter that lacks the vport commands.
template <class Attribute>
absl::StatusOr<Attribute> GetAttribute(ControlChannel& channel, mad::Attribute id,
                                       uint32_t modifier = 0) {
  constexpr uint16_t kIgnoreKeys = 3;
  using MadBytes = fw::ByteArray<mad::kBytes>;
  const auto request = mad::Mad()
                           .set_base_version(1)
                           .set_management_class(mad::kLidRouted)
                           .set_class_version(1)
                           .set_method(mad::kGet)
                           .set_attribute(id)
                           .set_modifier(modifier);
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

absl::StatusOr<fw::Pmtu> ReadMtu(ControlChannel& channel) {
  return AccessPort<fw::Pmtu>(channel, fw::RegisterId::kPmtu, fw::kReadRegister);
}

absl::Status QueryByManagement(ControlChannel& channel, const DeviceOptions& options,
                               PortInfo& port) {
  WICK_ASSIGN_OR_RETURN(const auto node, GetAttribute<mad::NodeInfo>(channel, mad::kNodeInfo));
  WICK_ASSIGN_OR_RETURN(const auto info,
                        GetAttribute<mad::PortInfo>(channel, mad::kPortInfo, fw::kOwnPort));
  port.state = info.state();
  port.lid = info.lid();
  port.manager_lid = info.manager_lid();
  fw::Store(port.gid.data(), fw::Be64(info.gid_prefix()));
  fw::Store(&port.gid[8], fw::Be64(node.port_guid()));
  const auto read = [&](uint16_t index) -> absl::StatusOr<uint16_t> {
    using Block = std::array<uint16_t, 32>;
    WICK_ASSIGN_OR_RETURN(const Block block,
                          GetAttribute<Block>(channel, mad::kPkeyTable, index / Block().size()));
    return fw::Be16(block[index % block.size()]);
  };
  return ChoosePkey(options, node.partitions(), read, port);
}

absl::Status QueryByVport(ControlChannel& channel, const DeviceOptions& options, PortInfo& port) {
  WICK_ASSIGN_OR_RETURN(const auto reply, Call(channel, fw::QueryHcaVportContext()));
  const fw::HcaVportContext context = reply.hca_vport_context();
  port.state = context.vport_state();
  port.lid = context.lid();
  port.manager_lid = context.sm_lid();
  port.grh_required = context.grh_required();
  WICK_ASSIGN_OR_RETURN(port.gid, CallForItem<Gid>(channel, fw::QueryHcaVportGid()));
  const auto read = [&](uint16_t index) -> absl::StatusOr<uint16_t> {
    WICK_ASSIGN_OR_RETURN(
        const auto entry,
        CallForItem<uint32_t>(channel, fw::QueryHcaVportPkey().set_pkey_index(index)));
    return fw::Be32(entry) & 0xffff;
  };
  return ChoosePkey(options, kPkeys, read, port);
}

}  // namespace

absl::Status OwnedPort::BringUp(ControlChannel& channel, const fw::GeneralCaps& caps,
                                bool virtual_function) {
  fixed_.ethernet = caps.port_type() == fw::PortType::kEthernet;
  fixed_.roce_is_off = fixed_.ethernet && !caps.roce();
  has_vport_commands_ = caps.ib_virt();
  WICK_ASSIGN_OR_RETURN(const fw::Pmtu found, ReadMtu(channel));
  const uint32_t largest = virtual_function ? found.oper_mtu() : found.max_mtu();
  const uint32_t largest_mtu = fixed_.ethernet ? largest - kFrameOverhead : kLargestPathMtu;
  WICK_RETURN_IF_ERROR(CheckPortOptions(options_, fixed_.ethernet, largest_mtu));
  // The link belongs to the physical function. An unknown id may be a virtual one, so a refusal
  // is not fatal: a link that stays down is reported when it is waited for.
  const auto try_to = [&](const char* what, const absl::Status& status) {
    if (!absl::IsInvalidArgument(status)) return status;
    Warn(options_, Annotate(status, what).ToString());
    return absl::OkStatus();
  };
  if (fixed_.ethernet && !virtual_function) {
    const uint32_t mtu =
        options_.mtu.value_or(std::min(kLargestPathMtu + kRoceOverhead, largest_mtu));
    WICK_RETURN_IF_ERROR(try_to("cannot set the port's MTU",
                                AccessPort(channel, fw::RegisterId::kPmtu, fw::kWriteRegister,
                                           fw::Pmtu().set_admin_mtu(mtu + kFrameOverhead))
                                    .status()));
  }
  if (!virtual_function) {
    WICK_RETURN_IF_ERROR(
        try_to("cannot switch the port on",
               AccessPort(channel, fw::RegisterId::kPaos, fw::kWriteRegister,
                          fw::Paos().set_ase(true).set_admin_status(fw::AdminStatus::kUp))
                   .status()));
  }
  if (fixed_.ethernet) return SetUpVport(channel, caps);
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
absl::Status OwnedPort::SetUpVport(ControlChannel& channel, const fw::GeneralCaps& caps) {
  WICK_ASSIGN_OR_RETURN(const auto vport, Call(channel, fw::QueryNicVportContext()));
  const Mac mac = fixed_.mac = vport.nic_vport_context().permanent_address();
  if (mac == Mac{}) {
    return absl::FailedPreconditionError(
        "the function has no MAC address; give it one with 'ip link set PF vf N mac ADDRESS'");
  }
  node_guid_ = vport.nic_vport_context().node_guid();
  fixed_.gid = options_.roce_address.value_or(NodeGid(mac[4] << 8 | mac[5]));

  WICK_ASSIGN_OR_RETURN(const fw::Pmtu mtu, ReadMtu(channel));
  SetMtus(options_, mtu.oper_mtu() - kFrameOverhead, fixed_);
  const auto entry = fw::MacEntry().set_mac_addr(mac);
  WICK_RETURN_IF_ERROR(Run(
      channel,
      fw::ModifyNicVportContext()
          .set_field_select(
              fw::NicVportSelect().set_roce_en(caps.roce()).set_mtu(true).set_addresses_list(true))
          .set_nic_vport_context(fw::NicVportContext()
                                     .set_roce_en(caps.roce())
                                     .set_mtu(fixed_.ethernet_mtu + kFrameOverhead)
                                     .set_allowed_list_size(1)),
      fw::AsBytes(entry)));
  // Any other function's entry is written by the manager of the embedded switch.
  if (caps.log_max_l2_table() != 0 && caps.eswitch_manager()) {
    WICK_RETURN_IF_ERROR(Run(channel, fw::SetL2TableEntry().set_mac_address(entry)));
  }
  return caps.roce() ? SetRoceAddress(channel, caps) : absl::OkStatus();
}

absl::Status OwnedPort::SetRoceAddress(ControlChannel& channel, const fw::GeneralCaps& caps) const {
  WICK_ASSIGN_OR_RETURN(const auto roce,
                        QueryCaps<fw::RoceCaps>(channel, fw::CapabilityType::kRoce));
  const bool is_ipv4 = IsIpv4(fixed_.gid);
  WICK_CHECK_CAPABILITY(roce, roce_address_table_size, 1, "RoCE addresses");
  WICK_RETURN_IF_ERROR(
      CheckOffered((roce.roce_version() >> static_cast<int>(fw::RoceVersion::kV2) & 1) != 0 &&
                       (roce.l3_type() & (is_ipv4 ? fw::kRoceIpv4 : fw::kRoceIpv6)) != 0,
                   is_ipv4 ? "RoCEv2 over IPv4" : "RoCEv2 over IPv6"));
  const auto address = fw::RoceAddress()
                           .set_source_l3_address(fixed_.gid)
                           .set_source_mac(fixed_.mac)
                           .set_roce_version(fw::RoceVersion::kV2)
                           .set_roce_l3_type(is_ipv4 ? fw::RoceL3::kIpv4 : fw::RoceL3::kIpv6);
  return Run(channel,
             fw::SetRoceAddress().set_vhca_port_num(VhcaPortOf(caps)).set_roce_address(address));
}

absl::StatusOr<PortInfo> OwnedPort::Query(ControlChannel& channel) const {
  PortInfo port = fixed_;
  WICK_ASSIGN_OR_RETURN(const fw::Pmtu mtu, ReadMtu(channel));
  SetMtus(options_, mtu.oper_mtu() - (port.ethernet ? kFrameOverhead : 0), port);
  if (port.ethernet) {
    WICK_ASSIGN_OR_RETURN(const auto vport, Call(channel, fw::QueryVportState()));
    port.state = vport.state() != 0 ? fw::PortState::kActive : fw::PortState::kDown;
  } else {
    WICK_RETURN_IF_ERROR(has_vport_commands_ ? QueryByVport(channel, options_, port)
                                             : QueryByManagement(channel, options_, port));
  }
  return port;
}

}  // namespace wick::internal
