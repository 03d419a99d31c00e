#include "transport/port.h"

#include "wick/gid.h"
#include "wick/node_address.h"

namespace wick::emu::internal {
namespace {

constexpr u16 kDefaultEthernetMtu = 1522;
constexpr u8 kEcnCapable = 2;

Framing FramingOf(const fw::RoceAddress& address) {
  if (address.roce_version() == fw::RoceVersion::kV1) return Framing::kRoceV1;
  return address.roce_l3_type() == fw::RoceL3::kIpv4 ? Framing::kRoceIpv4 : Framing::kRoceIpv6;
}

}  // namespace

fw::AddressPath PathOf(const fw::AddressVector& vector, bool ethernet) {
  return fw::AddressPath()
      .set_fl(vector.fl())
      .set_grh(vector.grh())
      .set_rlid(vector.rlid())
      .set_udp_sport(vector.rlid())
      .set_sl(vector.sl())
      .set_eth_prio(ethernet ? vector.sl() >> 1 : 0)
      .set_src_addr_index(vector.gid_index())
      .set_hop_limit(vector.hop_limit())
      .set_tclass(vector.tclass())
      .set_dscp(vector.tclass() >> 2)
      .set_flow_label(vector.flow_label())
      .set_rgid_rip(vector.rgid())
      .set_rmac(vector.rmac());
}

Port::Port(Core& core, Link& link)
    : core_(core), link_(link), guid_(wick::internal::NodeGuid(core.config.node)) {
  Reset();
}

Mac Port::mac() const { return wick::internal::NodeMac(core_.config.node); }
Gid Port::GidAt(u32 index) const {
  return std::bit_cast<Gid>(std::array{fw::Be64(gid_prefix_), fw::Be64(index == 0 ? guid_ : 0)});
}

void Port::Announce(fw::PortChange change) const {
  if (on_change) on_change(change);
}

void Port::SwitchOnAfter(Time delay) {
  delay == Time{} ? SwitchOn(true) : training_.Arm(core_.now + delay);
}

void Port::PullCable(bool out) {
  if (out && cables_out_ == 0) {
    const bool was_on = is_on_ || training_.armed();
    SwitchOn(false);
    is_to_be_on_ = was_on;
  }
  cables_out_ += out ? 1 : -1;
  if (cables_out_ == 0) SwitchOn(is_to_be_on_);
}

void Port::SwitchOn(bool on) {
  training_.Cancel();
  is_to_be_on_ = on;
  if (cables_out_ != 0 || on == std::exchange(is_on_, on)) return;
  state_ = on ? fw::PortState::kInit : fw::PortState::kDown;
  if (!on) {
    ++counters.link_downed;
    Announce(fw::PortChange::kDown);
  } else if (!is_ethernet()) {
    Announce(fw::PortChange::kInitialized);
  }
  Sync(/*even_if_unchanged=*/true);
  link_.OnCarrier(on);
}

void Port::Configure(u16 lid, u16 manager_lid, fw::PortState state) {
  if (!is_on_ || is_attached()) return;
  const bool renumbered = lid != lid_ && state_ == fw::PortState::kActive;
  const bool activated = state == fw::PortState::kActive && state_ != state;
  lid_ = lid;
  manager_lid_ = manager_lid;
  state_ = state;
  ++generation_;
  if (renumbered) Announce(fw::PortChange::kLid);
  if (activated) Announce(fw::PortChange::kActive);
}

void Port::Reset() {
  SwitchOn(false);
  roce_table_.clear();
  roce_enabled = false;
  ethernet_mtu = vport_mtu = kDefaultEthernetMtu;
  capability_mask = 0;
  description = {};
  const std::string text = core_.config.options.profile.name + " (Wick emulator)";
  text.copy(reinterpret_cast<char*>(description.w), sizeof(description));
}

const fw::RoceAddress* Port::RoceAddressAt(u32 index) const {
  if (index >= roce_table_.size() || roce_table_[index].source_l3_address() == Gid{})
    return nullptr;
  return &roce_table_[index];
}

void Port::SetRoceAddress(u32 index, const fw::RoceAddress& address) {
  if (index >= roce_table_.size()) roce_table_.resize(index + 1);
  roce_table_[index] = address;
  ++generation_;
}

const fw::RoceAddress* Port::FindRoceAddress(const Gid& gid) const {
  const auto found = std::ranges::find(roce_table_, gid, &fw::RoceAddress::source_l3_address);
  return found == roce_table_.end() || gid == Gid{} ? nullptr : &*found;
}

std::optional<Route> Port::RouteFor(const fw::AddressPath& path) const {
  Route route{.dgid = path.rgid_rip(),
              .traffic_class = path.tclass(),
              .hop_limit = path.hop_limit(),
              .flow_label = path.flow_label()};
  if (!is_ethernet() || path.fl()) {
    route.framing = path.grh() ? Framing::kGlobal : Framing::kLocal;
    route.dlid = path.rlid();
    route.slid = lid_ | (path.mlid() & ((1 << lmc_) - 1));
    route.service_level = path.sl();
    route.sgid = GidAt(path.src_addr_index());
    return route;
  }
  const fw::RoceAddress* source = RoceAddressAt(path.src_addr_index());
  if (source == nullptr || !roce_enabled) return std::nullopt;
  route.framing = FramingOf(*source);
  route.dmac = path.rmac();
  route.smac = source->source_mac();
  route.sgid = source->source_l3_address();
  route.service_level = path.eth_prio();
  if (source->vlan_valid()) route.vlan = source->vlan_id();
  if (route.framing != Framing::kRoceV1) {
    route.traffic_class = path.dscp() << 2 | kEcnCapable;
    route.udp_source_port = path.udp_sport();
  }
  return route;
}

// Subnet management has a lane of its own, which works as soon as the link is up.
bool Port::PassesAsSmp(const Packet& packet) const {
  return is_attached() && state_ != fw::PortState::kDown && packet.framing == Framing::kLocal &&
         ParseRoute(packet).lane == kManagementLane;
}

void Port::SendWhileInactive(const Packet& packet) {
  if (PassesAsSmp(packet)) return link_.Send(packet);
  ++core_.counters.discarded;
}

bool Port::Accept(const Packet& packet) {
  if (PassesAsSmp(packet)) return true;
  if (state_ != fw::PortState::kActive || !IsAddressedHere(packet)) return false;
  Count(counters.received[IsMulticast(packet) ? 1 : 0], packet);
  return true;
}

bool Port::IsAddressedHere(const Packet& packet) const {
  const auto has_own_lid = [&] { return (DestinationLid(packet) ^ lid_) >> lmc_ == 0; };
  if (packet.framing == Framing::kLocal) return has_own_lid();
  if (IsMulticast(packet)) return true;  // The table of groups has the last word.
  if (!is_ethernet()) return has_own_lid() && DestinationGid(packet) == GidAt(0);
  return roce_enabled && RoceIndexOf(packet);
}

std::optional<u8> Port::RoceIndexOf(const Packet& packet) const {
  if (LinkOf(packet.framing) != LinkType::kRoce) return std::nullopt;
  const Gid gid = DestinationGid(packet);
  const auto found = std::ranges::find_if(roce_table_, [&](const fw::RoceAddress& address) {
    return address.source_l3_address() == gid && FramingOf(address) == packet.framing &&
           address.source_mac() == DestinationMac(packet);
  });
  return found != roce_table_.end() ? std::optional<u8>(found - roce_table_.begin()) : std::nullopt;
}

}  // namespace wick::emu::internal
