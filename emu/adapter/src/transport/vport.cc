#include "transport/vport.h"

#include "wick/gid.h"

namespace wick::emu::internal {
namespace {

Framing FramingOf(const fw::RoceAddress& address) {
  if (address.roce_version() == fw::RoceVersion::kV1) return Framing::kRoceV1;
  return address.roce_l3_type() == fw::RoceL3::kIpv4 ? Framing::kRoceIpv4 : Framing::kRoceIpv6;
}

const Port& DeadPort() {
  static const auto* const card =
      new Card({}, LinkType::kInfiniBand, std::array{PlannedIdentity(0)});
  return card->port(0);
}

}  // namespace

fw::AddressPath PathOf(const fw::AddressVector& vector, bool ethernet) {
  return fw::AddressPath()
      .set_fl(vector.fl())
      .set_grh(vector.grh())
      .set_rlid(vector.rlid())
      .set_mlid(vector.mlid())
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

Vport::Vport(Core& core, Port& port, Link& link) : core_(core), port_(port), link_(link) {
  port_.on_carrier = [this](bool up) { link_.OnCarrier(up); };
  port_.vport = this;
  ChooseWayIn();
}

Vport::~Vport() {
  port_.on_carrier = nullptr;
  port_.vport = nullptr;
}

void Vport::ChooseWayIn() {
  const Card& card = core_.card();
  const bool is_first = &port_ == &card.port(0), in_bond = card.bond().is_active;
  // A virtual function's packets have met the cable's errors at the physical port already.
  const bool is_noisy = port_.cable().is_noisy() && !core_.config.virtual_function;
  is_bonded_ = in_bond && is_first;
  diverts_ = is_asleep_ || is_noisy || in_bond || port_.embedded_switch != nullptr;
  const bool is_direct =
      !is_asleep_ && !is_noisy && (!in_bond || (is_first && card.bond().ports[0] == 0));
  common_port_ = is_direct && !core_.config.options.transactions ? &port_ : &DeadPort();
}

Vport& Vport::WayOutOfBond(u8 affinity, u32 number) const {
  const Card& card = core_.card();
  return *card.port(card.bond().ports[(affinity != 0 ? affinity - 1 : number) % 2]).vport;
}

void Vport::Reset() {
  roce_table_.clear();
  deleted_addresses_.clear();
  first_ipv4_ = {};
  roce_enabled = false;
  mtu = kDefaultEthernetMtu;
}

const fw::RoceAddress* Vport::RoceAddressAt(u32 index) const {
  if (index >= roce_table_.size() || roce_table_[index].source_l3_address() == Gid{})
    return nullptr;
  return &roce_table_[index];
}

// When a bond changes its active port, Linux deletes each address and adds it again at another
// index. Paths that name the old index must go on working.
const fw::RoceAddress* Vport::SourceAt(u32 index) const {
  if (const fw::RoceAddress* address = RoceAddressAt(index)) return address;
  const auto deleted = deleted_addresses_.find(index);
  if (deleted == deleted_addresses_.end()) return nullptr;
  const auto moved = std::ranges::find_if(roce_table_, [&](const fw::RoceAddress& each) {
    return std::ranges::equal(each.w, deleted->second.w);
  });
  return moved != roce_table_.end() ? &*moved : nullptr;
}

void Vport::SetRoceAddress(u32 index, const fw::RoceAddress& address) {
  if (index >= roce_table_.size()) roce_table_.resize(index + 1);
  if (RoceAddressAt(index) != nullptr) deleted_addresses_[index] = roce_table_[index];
  roce_table_[index] = address;
  FindFirstIpv4();
  port_.OutdateRoutes();
}

void Vport::FindFirstIpv4() {
  const auto found = std::ranges::find_if(roce_table_, [](const fw::RoceAddress& each) {
    return FramingOf(each) == Framing::kRoceIpv4 && IsIpv4(each.source_l3_address()) &&
           !wick::internal::IsGroupMac(each.source_mac());
  });
  first_ipv4_ = {};
  if (found == roce_table_.end() || !port_.is_ethernet()) return;
  first_ipv4_ = {.address = fw::Be32(Ipv4Of(found->source_l3_address())), .mac = 0};
  Store(&fw::AsMutableBytes(first_ipv4_.mac)[sizeof(u64) - sizeof(Mac)], found->source_mac());
}

const fw::RoceAddress* Vport::FindRoceAddress(const Gid& gid) const {
  const auto found = std::ranges::find(roce_table_, gid, &fw::RoceAddress::source_l3_address);
  return found == roce_table_.end() || gid == Gid{} ? nullptr : &*found;
}

std::optional<Route> Vport::RouteFor(const fw::AddressPath& path) const {
  Route route{.dgid = path.rgid_rip(),
              .traffic_class = path.tclass(),
              .hop_limit = path.hop_limit(),
              .flow_label = path.flow_label()};
  if (!port_.is_ethernet() || path.fl()) {
    route.framing = path.grh() ? Framing::kGlobal : Framing::kLocal;
    route.dlid = path.rlid();
    route.slid = port_.lid() | (path.mlid() & ((1 << port_.lmc()) - 1));
    route.service_level = path.sl();
    route.sgid = port_.GidAt(path.src_addr_index());
    return route;
  }
  const fw::RoceAddress* source = SourceAt(path.src_addr_index());
  if (source == nullptr || !roce_enabled) return std::nullopt;
  route.framing = FramingOf(*source);
  route.dmac = path.rmac();
  route.smac = source->source_mac();
  route.sgid = source->source_l3_address();
  route.service_level = path.eth_prio();
  if (source->vlan_valid()) route.vlan = source->vlan_id();
  if (route.framing != Framing::kRoceV1) {
    route.traffic_class = path.dscp() << 2 | kEcnCapable;
    route.udp_source_port = takes_source_ports ? path.udp_sport() : kMinRoceSourcePort;
  }
  return route;
}

// Subnet management has a lane of its own, which works as soon as the link is up.
bool Vport::PassesAsSmp(const Packet& packet) const {
  return port_.is_attached() && port_.state() != fw::PortState::kDown &&
         packet.framing == Framing::kLocal && ParseRoute(packet).lane == kManagementLane;
}

void Vport::SendWhileInactive(const Packet& packet) {
  if (PassesAsSmp(packet)) return link_.Send(packet);
  ++core_.counters.discarded;
}

bool Vport::AcceptFor(const Vport& addressee, const Packet& packet) {
  if (PassesAsSmp(packet)) return true;
  if (port_.state() != fw::PortState::kActive || !addressee.IsAddressedHere(packet)) return false;
  Count(counters.received[IsMulticast(packet) ? 1 : 0], packet);
  return true;
}

bool Vport::IsAddressedHere(const Packet& packet) const {
  if (packet.framing == Framing::kLocal) return port_.HasLid(DestinationLid(packet));
  if (IsMulticast(packet)) return true;  // The demultiplexer checks whether any QP has joined.
  if (!port_.is_ethernet()) {
    return port_.HasLid(DestinationLid(packet)) && DestinationGid(packet) == port_.GidAt(0);
  }
  return roce_enabled && RoceIndexOf(packet);
}

std::optional<u8> Vport::RoceIndexOf(const Packet& packet) const {
  if (LinkOf(packet.framing) != LinkType::kRoce) return std::nullopt;
  const Gid gid = DestinationGid(packet);
  const auto found = std::ranges::find_if(roce_table_, [&](const fw::RoceAddress& address) {
    return address.source_l3_address() == gid && FramingOf(address) == packet.framing &&
           address.source_mac() == DestinationMac(packet);
  });
  return found != roce_table_.end() ? std::optional<u8>(found - roce_table_.begin()) : std::nullopt;
}

}  // namespace wick::emu::internal
