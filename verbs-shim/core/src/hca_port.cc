#include "wick/internal/core/hca_port.h"

#include <netinet/ip.h>

#include "wick/emu/ethernet_network.h"
#include "wick/internal/card/bond_ports.h"
#include "wick/internal/channel/port_rules.h"
#include "wick/internal/core/errors.h"
#include "wick/internal/objects/hardware_of.h"
#include "wick/internal/view/adapter_view.h"

namespace wick::shim {
namespace {

// Linux's rule, by which both ends of a connection pick the same port.
uint16_t UdpSourcePort(uint32_t flow_label) {
  return ((flow_label & 0x3fff) ^ (flow_label & 0xfc000) >> 14) | 0xc000;
}

}  // namespace

Port::Port(Backend& backend, const Settings::Adapter& adapter)
    : settings(adapter),
      backend_(backend),
      at_open_(Query()),
      gids_(GidTableOf(at_open_, address(), backend.device().info().virtual_function)) {
  for (size_t i = 0; is_ethernet() && i < gids_.size(); ++i) {
    const bool is_v2 = gids_[i].type == IB_UVERBS_GID_TYPE_ROCE_V2;
    const auto entry = fw::RoceAddress()
                           .set_source_l3_address(gids_[i].gid)
                           .set_source_mac(mac())
                           .set_roce_version(is_v2 ? fw::RoceVersion::kV2 : fw::RoceVersion::kV1)
                           .set_roce_l3_type(is_v2 && !IsIpv4(gids_[i].gid) ? fw::RoceL3::kIpv6
                                                                            : fw::RoceL3::kIpv4);
    const internal::Hardware& hardware = internal::HardwareOf(backend.device());
    Check(
        internal::Run(*hardware.channel, fw::SetRoceAddress()
                                             .set_roce_address_index(i)
                                             .set_vhca_port_num(internal::VhcaPortOf(hardware.caps))
                                             .set_roce_address(entry)));
  }
}

PortInfo Port::Query() const {
  FollowInterface();
  PortInfo port = Check(backend_.device().QueryPort());
  if (followed_ && follows_only_interface()) {
    const bool is_up =
        followed_->has_carrier() && (settings.is_bond() || port.state == fw::PortState::kActive);
    port.state = is_up ? fw::PortState::kActive : fw::PortState::kDown;
  }
  return port;
}

bool Port::is_interface_up() const {
  const std::optional<LinkState> link = backend_.link_state();
  return !link || !link->set.is_down;
}

void Port::FollowLinks(const LinkState& link, bool is_first) const {
  internal::ControlChannel& channel = *internal::HardwareOf(backend_.device()).channel;
  const bool is_hashed = settings.role == Settings::Adapter::Role::kHashedBond;
  const fw::LagContext ports = internal::BondPorts(
      is_hashed ? BondMode::kHashed : BondMode::kActiveBackup, link.has_link, link.active_port);
  Check(is_first
            ? internal::Run(channel, fw::CreateLag().set_ctx(ports))
            : internal::Run(channel,
                            fw::ModifyLag().set_field_select(fw::kSelectLagRemap).set_ctx(ports)));
}

void Port::FollowInterface() const {
  const std::optional<LinkState> link = backend_.link_state();
  const std::optional<LinkState> before = std::exchange(followed_, link);
  if (!is_ethernet() || link == before) return;
  if (settings.is_bond()) FollowLinks(*link, !before);
  if (before && link->set == before->set) return;
  internal::ControlChannel& channel = *internal::HardwareOf(backend_.device()).channel;
  const auto write = [&](fw::RegisterId id, auto value) {
    if (backend_.device().info().virtual_function) return;  // The link is not its own.
    Check(internal::CallForItem<decltype(value)>(
        channel, fw::AccessRegister().set_register_id(id).set_op_mod(fw::kWriteRegister),
        fw::AsBytes(value.set_local_port(fw::kOwnPort))));
  };
  const uint16_t mtu =
      (link->set.mtu != 0 ? link->set.mtu : settings.mtu) + internal::kFrameOverhead;
  write(fw::RegisterId::kPmtu, fw::Pmtu().set_admin_mtu(mtu));
  Check(internal::Run(channel, fw::ModifyNicVportContext()
                                   .set_field_select(fw::NicVportSelect().set_mtu(true))
                                   .set_nic_vport_context(fw::NicVportContext().set_mtu(mtu))));
  write(fw::RegisterId::kPaos,
        fw::Paos().set_ase(true).set_admin_status(link->set.is_down ? fw::AdminStatus::kDown
                                                                    : fw::AdminStatus::kUp));
}

std::optional<uint8_t> Port::FindGid(const Gid& gid, ib_uverbs_gid_type type) const {
  for (size_t i = 0; i < gids_.size(); ++i) {
    if (gids_[i].gid == gid && gids_[i].type == type) return i;
  }
  return std::nullopt;
}

std::optional<Mac> Port::FindMac(const Gid& gid) const {
  if (internal::IsGroup(gid)) return internal::GroupMac(gid);
  const bool has_nodes = backend_.device().info().emulated;
  if (!IsIpv4(gid)) {
    const std::optional<Mac> found = internal::MacOfLinkLocal(gid);
    const uint32_t port_id = found && has_nodes ? internal::PortIdOfMac(*found) : 0;
    return port_id == 0 || backend_.FindPort(port_id) ? found : std::nullopt;
  }
  if (Ipv4Of(gid) == address()) return mac();
  if (backend_.has_router()) return emu::EthernetNetwork::kRouterMac;
  const uint32_t port_id = has_nodes ? internal::PortIdOfGid(gid, backend_.CountNodes()) : 0;
  if (port_id != 0 && backend_.FindPort(port_id)) return internal::NodeMac(port_id);
  // The addresses of a node's later ports are free for other stations while they are not in use.
  return port_id == 0 || internal::IndexOfPortId(port_id) != 0 ? backend_.FindNeighbour(Ipv4Of(gid))
                                                               : std::nullopt;
}

fw::AddressPath Port::Resolve(const ib_uverbs_ah_attr& address, uint32_t flow) const {
  Require(address.port_num == fw::kOwnPort, "the address names port %d, but there is only port 1",
          address.port_num);
  Require(address.is_global || !(is_ethernet() || at_open_.grh_required),
          "on this port an address needs a GRH; set is_global");
  const ib_uverbs_global_route& grh = address.grh;
  const auto gid = fw::Load<Gid>(grh.dgid);
  std::optional<internal::GlobalRoute> global;
  if (address.is_global) {
    Require(grh.sgid_index < gid_table_size(), "the GID table has no index %d", grh.sgid_index);
    Require(!is_ethernet() || grh.sgid_index < gids_.size(), ENODATA,
            "entry %d of the GID table is empty", grh.sgid_index);
    global = {gid, grh.sgid_index, grh.hop_limit, grh.traffic_class, grh.flow_label};
  }
  if (!is_ethernet()) {
    return internal::InfiniBandPath(address.dlid, address.sl, global)
        .set_mlid(address.src_path_bits);
  }
  const GidEntry& source = gids_[grh.sgid_index];
  const bool is_v2 = source.type == IB_UVERBS_GID_TYPE_ROCE_V2;
  Require(IsIpv4(source.gid) == IsIpv4(gid) || internal::IsGroup(gid), ENETUNREACH,
          "of GID %d and the destination, only one is IPv4", grh.sgid_index);
  // On RoCEv1, Linux reads a link-local address's MAC address out of it, and asks nobody.
  std::optional<Mac> found = is_v2 ? std::nullopt : internal::MacOfLinkLocal(gid);
  if (!found) {
    const std::optional<LinkState> link = backend_.link_state();
    if (link && !internal::IsGroup(gid)) {
      Require(!link->set.is_down, ENETUNREACH, "%s is down", settings.interface);
      Require(link->has_carrier() || gid == source.gid, ETIMEDOUT, "%s has no link",
              settings.interface);
    }
    found = FindMac(gid);
    // Linux takes it from the route, whatever the program has asked for.
    if (!internal::IsGroup(gid)) global->hop_limit = IPDEFTTL;
  }
  Require(found.has_value(), ETIMEDOUT, "nobody answers for the destination's address");
  const uint16_t udp_port = UdpSourcePort(grh.flow_label != 0 ? grh.flow_label : flow);
  return internal::RocePath(*found, address.sl & 7, *global,
                            is_v2 ? std::optional(udp_port) : std::nullopt);
}

}  // namespace wick::shim
