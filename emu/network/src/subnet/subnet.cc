// Lays a subnet out in memory, and trains its links.
#include "wick/internal/network/subnet.h"

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "subnet/topology_rules.h"
#include "wick/emu/route.h"
#include "wick/node_address.h"

namespace wick::emu::internal {
namespace {

constexpr u32 kLaneMapBytes = 8;

u32 MaskWords(u32 port_count) { return port_count / 16 + 1; }

constexpr u16 kQuantumSwitch = 0xd2f0, kQuantumRouter = 0xc839;

}  // namespace

std::string SubnetNode::Description() const {
  return {description.begin(), std::ranges::find(description, 0)};
}

bool SubnetNode::IsHost() const { return number != 0 && !IsAggregationNode(Description()); }

// Where each part goes. The small tables come first, so that they share pages.
struct Subnet::Plan {
  explicit Plan(const Topology& topology) {
    const auto count = static_cast<u32>(topology.nodes.size());
    for (const Topology::Node& node : topology.nodes) {
      first_ports.push_back(ports);
      ports += node.ports.size();
      adapters += node.is_adapter() ? 1 : 0;
      const size_t cables = node.ports.size() - std::ranges::count(node.ports, Topology::kUnwired,
                                                                   &Topology::Port::peer);
      end_ports += node.is_switch ? 1 : cables;
      router_ports += node.is_router ? cables : 0;
    }
    end = sizeof(Header) + count * sizeof(SubnetNode) + ports * sizeof(SubnetPort);
    Take((adapters + end_ports + router_ports) * sizeof(u32));
    for (const Topology::Node& node : topology.nodes) {
      const size_t size = node.ports.size();
      pkeys.push_back(
          Take(2 * (node.is_switch ? size * kSwitchPkeys : (size - 1) * kPkeyTableSize)));
      lane_maps.push_back(Take(kLaneMapBytes * size * (node.is_switch ? size : 1)));
    }
    for (const Topology::Node& node : topology.nodes) {
      const size_t masks = size_t{2} * kMulticastGroups * MaskWords(node.ports.size() - 1);
      tables.push_back(Take(node.is_switch ? masks + kFirstMulticastLid : 0));
    }
    for (const Topology::Node& node : topology.nodes) {
      const size_t throttled = node.is_switch ? 0 : node.ports.size() - 1;
      congestion.push_back(Take(kCongestionAgentBytes + throttled * sizeof(CongestionTables)));
    }
  }
  u64 Take(size_t bytes) { return std::exchange(end, end + bytes); }

  u32 ports = 0, adapters = 0, end_ports = 0, router_ports = 0;
  u64 end = 0;
  std::vector<u32> first_ports;
  std::vector<u64> pkeys, lane_maps, tables, congestion;
};

Gid SubnetPort::gid() const {
  return std::bit_cast<Gid>(std::array{fw::Be64(info.gid_prefix()), fw::Be64(guid)});
}

size_t Subnet::BytesFor(const Topology& topology) { return Plan(topology).end; }

Subnet::Subnet(void* memory) : header_(static_cast<Header*>(memory)) { Locate(); }

void Subnet::Locate() {
  nodes = At<SubnetNode>(sizeof(Header), header_->nodes);
  ports = At<SubnetPort>(sizeof(Header) + nodes.size_bytes(), header_->ports);
  const auto indexes = At<u32>(sizeof(Header) + nodes.size_bytes() + ports.size_bytes(),
                               header_->adapters + header_->end_ports + header_->router_ports);
  hosts_ = indexes.first(header_->adapters);
  by_guid_ = indexes.subspan(header_->adapters, header_->end_ports);
  router_ports_ = indexes.last(header_->router_ports);
}

Subnet::Subnet(void* memory, const Topology& topology) : header_(static_cast<Header*>(memory)) {
  const Plan plan(topology);
  header_->generation = 1;
  header_->nodes = topology.nodes.size();
  header_->ports = plan.ports;
  header_->adapters = plan.adapters;
  header_->end_ports = plan.end_ports;
  header_->router_ports = plan.router_ports;
  header_->manager_port = kNoPort;
  Locate();
  for (u32 i = 0, adapters = 0; i < nodes.size(); ++i) {
    const Topology::Node& wanted = topology.nodes[i];
    SubnetNode& node = nodes[i];
    using enum SubnetNode::Kind;
    node.kind = wanted.is_switch ? kSwitch : wanted.is_router ? kRouter : kAdapter;
    node.number = wanted.is_adapter() ? ++adapters : 0;
    node.first_port = plan.first_ports[i];
    node.port_count = wanted.ports.size() - 1;
    node.device_id = wanted.is_switch   ? kQuantumSwitch
                     : wanted.is_router ? kQuantumRouter
                                        : Profile().device_id;
    node.guid = wanted.guid;
    node.lane_maps_at = plan.lane_maps[i];
    node.congestion_at = plan.congestion[i];
    node.linear_at = plan.tables[i];
    node.multicast_at = node.linear_at + kFirstMulticastLid;
    wanted.name.copy(node.name, sizeof(node.name) - 1);
    wanted.description.copy(reinterpret_cast<char*>(node.description.data()), sizeof(mad::Data));
    node.info.set_linear_capacity(kFirstMulticastLid)
        .set_multicast_capacity(kMulticastGroups)
        .set_has_port_changed(true)
        .set_partitions(kSwitchPkeys)
        .set_can_enforce_inbound(true)
        .set_can_enforce_outbound(true);
    if (wanted.is_adapter()) hosts_[adapters - 1] = node.first_port + 1;
    for (u32 number = node.port_count + 1; number-- > (wanted.is_switch ? 0 : 1);) {
      const Topology::Port& cable = wanted.ports[number];
      const bool is_wired = cable.peer != Topology::kUnwired;
      SubnetPort& port = ports[node.first_port + number];
      port.node = i;
      port.number = number;
      port.peer = is_wired ? plan.first_ports[cable.peer] + cable.peer_port : kNoPort;
      port.pkeys_at =
          plan.pkeys[i] +
          sizeof(u16) * (wanted.is_switch ? number * kSwitchPkeys : (number - 1) * kPkeyTableSize);
      AddPort(node.first_port + number, cable);
      if (is_wired && wanted.is_adapter()) hosts_[adapters - 1] = node.first_port + number;
    }
    if (!wanted.is_switch) {
      ports[node.first_port].node = i;
      ports[node.first_port].peer = kNoPort;
    }
  }
  for (u32 port = 0; port < ports.size(); ++port) {
    if (ports[port].peer < port) Train(port);
  }
  IndexEndPorts();
  FindSubnets();
}

void Subnet::IndexEndPorts() {
  auto end = by_guid_.begin(), router = router_ports_.begin();
  for (u32 port = 0; port < ports.size(); ++port) {
    if (IsSwitch(port) ? ports[port].number != 0 : ports[port].peer == kNoPort) continue;
    *end++ = port;
    if (IsRouter(port)) *router++ = port;
  }
  std::ranges::sort(by_guid_, {}, [this](u32 port) { return ports[port].guid; });
}

// The first subnet is that of the first switch. It also has whatever no router is cabled to.
void Subnet::FindSubnets() {
  header_->subnets = 1;
  if (router_ports_.empty()) return;
  std::vector<bool> is_found(ports.size());
  const auto spread = [&](u32 from, u32 subnet) {
    for (std::vector<u32> pending = {from}; !pending.empty();) {
      const u32 first = EndPort(pending.back());
      pending.pop_back();
      if (is_found[first]) continue;
      for (u32 port = first; port <= first + (IsSwitch(first) ? NodeAt(first).port_count : 0);
           ++port) {
        is_found[port] = true;
        ports[port].subnet = subnet;
        if (ports[port].peer != kNoPort) pending.push_back(ports[port].peer);
      }
    }
  };
  const auto hub = std::ranges::find(nodes, SubnetNode::Kind::kSwitch, &SubnetNode::kind);
  spread(hub != nodes.end() ? hub->first_port : hosts_[0], 0);
  for (const u32 port : router_ports_) {
    if (!is_found[port]) spread(port, header_->subnets++);
  }
}

void Subnet::AddPort(u32 index, const Topology::Port& wanted) {
  // The capability bits: traps, lane maps, a system GUID, extended speeds, a second mask, and
  // notices of changes to the mask.
  constexpr u32 kCapabilities = 1 << 3 | 1 << 6 | 1 << 11 | 1 << 14 | 1 << 15 | 1 << 22;
  constexpr u32 kCanReregister = 1 << 25;
  constexpr u8 kFourLanes = 3, kTimeout = 18, kResponseTime = 16, kWeight = 64;
  SubnetPort& port = ports[index];
  const bool is_end = EndPort(index) == index, is_inner = port.number == 0;
  // A port that has no cable still needs a GUID of its own.
  port.guid = wanted.guid != 0 ? wanted.guid : NodeAt(index).guid ^ u64 { port.number } << 32;
  port.takes_model_rate = wanted.takes_model_rate || wanted.peer == Topology::kUnwired;
  SetCable(index, wanted.rate);
  port.info.set_gid_prefix(is_end ? kDefaultPrefix : 0)
      .set_capability_mask(is_end ? kCapabilities | (is_inner ? 0 : kCanReregister) : 0)
      .set_state(is_inner ? fw::PortState::kActive : fw::PortState::kDown)
      .set_physical_state(is_inner ? mad::kLinkUp : mad::kPolling)
      .set_state_when_down(mad::kPolling)
      .set_neighbor_mtu(mad::kMtu4096)
      .set_mtu_capability(mad::kMtu4096)
      .set_lanes(kFourLanes)
      .set_lanes_in_use(kFourLanes)
      .set_high_entries(kArbitrationEntries)
      .set_low_entries(kArbitrationEntries)
      .set_guids(is_end ? 1 : 0)
      .set_subnet_timeout(kTimeout)
      .set_response_time(kResponseTime);
  for (u8 lane = 0; lane < kSubnetLanes; ++lane) port.low[lane] = {lane, kWeight};
  Pkeys(index)[0] = 0xffff;
}

void Subnet::SetCable(u32 index, LinkRate rate) {
  SubnetPort& port = ports[index];
  port.cable = rate;
  OfferRate(rate, port.info);
  // A switch's port 0 speaks for all its ports, whatever their cables.
  if (EndPort(index) == index) {
    port.info.set_capability_mask2(
        RateCapabilities(IsSwitch(index) ? LinkRate{4, mad::kXdr} : rate));
  }
}

void Subnet::FitAdapter(u32 port, const Profile& model) {
  const bool is_first = !header_->has_model.exchange(true);
  for (SubnetNode& node : is_first ? nodes : nodes.subspan(ports[port].node, 1)) {
    if (node.number != 0) node.device_id = model.device_id;
    for (u32 index = node.first_port; index <= node.first_port + node.port_count; ++index) {
      // A width or speed that a manager has switched off stays off while the model is the same.
      if (!ports[index].takes_model_rate || ports[index].cable == model.link_rate) continue;
      SetCable(index, model.link_rate);
      if (ports[index].peer != kNoPort) SetCable(ports[index].peer, model.link_rate);
      NoteChange();
    }
  }
}

void Subnet::Train(u32 index) {
  if (ports[index].peer == kNoPort) return;
  const u32 ends[] = {index, ports[index].peer};
  const mad::PortInfo a = ports[ends[0]].info, b = ports[ends[1]].info;
  const PhysicalLayer &near = ports[ends[0]].physical, &far = ports[ends[1]].physical;
  u8 widths = a.width_enabled() & b.width_enabled();
  for (size_t bit = 0; bit < std::size(LinkRate::kWidths); ++bit) {
    if (!near.Trains(LinkRate::kWidths[bit])) widths &= ~(1 << bit);
  }
  const u8 width = mad::WidestOf(widths);
  const u8 speed = std::bit_floor<u8>(a.speed_enabled() & b.speed_enabled());
  const bool is_up = near.can_train() && far.can_train() && width != 0 && speed != 0 &&
                     a.physical_state() != mad::kDisabled && b.physical_state() != mad::kDisabled;
  for (const u32 end : ends) {
    mad::PortInfo& info = ports[end].info;
    if (IsUp(end)) ++ports[end][Tally::kLinkDowned];
    if (IsUp(end) || is_up) NodeAt(end).info.set_has_port_changed(true);
    info.set_state(is_up ? fw::PortState::kInit : fw::PortState::kDown);
    if (info.physical_state() == mad::kDisabled) continue;
    info.set_physical_state(is_up ? mad::kLinkUp : mad::kPolling);
    if (!is_up) continue;
    info.set_width_active(width).set_speed_active(speed);
    mad::AgreeOnExtendedSpeed(end == index ? b : a, info);
  }
  NoteChange();
}

std::span<u16> Subnet::Pkeys(u32 port) const {
  return At<u16>(ports[port].pkeys_at, IsSwitch(port) ? kSwitchPkeys : kPkeyTableSize);
}

CongestionTables& Subnet::Throttling(u32 port) const {
  const SubnetNode& node = NodeAt(port);
  return At<CongestionTables>(node.congestion_at + kCongestionAgentBytes,
                              node.port_count)[ports[port].number - 1];
}

MutableBytes Subnet::CongestionAgentMemory(const SubnetNode& node) const {
  return At<u8>(node.congestion_at, kCongestionAgentBytes);
}

std::span<u8> Subnet::LaneMap(u32 in, u32 out) const {
  const SubnetNode& node = NodeAt(out);
  const u64 row = IsSwitch(out) ? ports[in].number * (node.port_count + 1) : 0;
  return At<u8>(node.lane_maps_at + (row + ports[out].number) * kLaneMapBytes, kLaneMapBytes);
}

void Subnet::SetLane(u32 in, u32 out, u8 level, u8 lane) const {
  u8& pair = LaneMap(in, out)[level / 2];
  const u32 shift = level % 2 == 0 ? 4 : 0;
  pair = (pair & ~(0xf << shift)) | (lane ^ level % kSubnetLanes) << shift;
  NodeAt(out).has_lane_maps = true;
}

void Subnet::ResetLanes(SubnetNode& node) const {
  if (!std::exchange(node.has_lane_maps, false)) return;
  const size_t size = node.port_count + 1, rows = IsSwitch(node.first_port) ? size : 1;
  std::ranges::fill(At<u8>(node.lane_maps_at, rows * size * kLaneMapBytes), 0);
}

std::span<u8> Subnet::LinearTable(const SubnetNode& node) const {
  return At<u8>(node.linear_at, kFirstMulticastLid);
}

std::span<u16> Subnet::MulticastMask(const SubnetNode& node, u32 group) const {
  const u32 words = MaskWords(node.port_count);
  return At<u16>(node.multicast_at + sizeof(u16) * words * group, words);
}

u32 Subnet::CablesOf(u32 node) const {
  if (node - 1 >= adapter_count()) return 0;
  const SubnetNode& host = NodeAt(hosts_[node - 1]);
  return std::ranges::count_if(ports.subspan(host.first_port + 1, host.port_count),
                               [](const SubnetPort& port) { return port.peer != kNoPort; });
}

u32 Subnet::PortOf(u32 port_id) const {
  u32 port = hosts_[wick::internal::NodeOfPortId(port_id) - 1];
  for (u32 left = wick::internal::IndexOfPortId(wick::internal::PhysicalPortId(port_id));
       left > 0;) {
    if (ports[++port].peer != kNoPort) --left;
  }
  return port;
}

u32 Subnet::PortIdOf(u32 port) const {
  const u32 node = port != kNoPort ? NodeAt(port).number : 0;
  if (node == 0) return 0;
  if (port == hosts_[node - 1]) return node;
  if (ports[port].peer == kNoPort) return 0;
  u32 index = 0;
  for (u32 earlier = hosts_[node - 1]; earlier < port; ++earlier) {
    if (ports[earlier].peer != kNoPort) ++index;
  }
  return index < wick::internal::kMaxPortsOfNode ? wick::internal::PortId(node, index) : 0;
}

u64 Subnet::FunctionGuid(u32 port) const {
  return wick::internal::IndexOfPortId(PortIdOf(port)) == 0 ? NodeAt(port).guid : ports[port].guid;
}

u32 Subnet::PortOfLid(u16 lid) const {
  const auto found = std::ranges::find_if(ports, [&](auto& port) { return port.HasLid(lid); });
  return found != ports.end() ? found - ports.begin() : kNoPort;
}

u32 Subnet::PortOfGuid(u64 guid) const {
  const auto found =
      std::ranges::lower_bound(by_guid_, guid, {}, [this](u32 port) { return ports[port].guid; });
  return found != by_guid_.end() && ports[*found].guid == guid ? *found : kNoPort;
}

u32 Subnet::PortOfGid(const Gid& gid) const {
  u32 port = PortOfGuid(fw::Be64(fw::Load<u64>(&gid[8])));
  // A virtual function's GID stands for the port that it is behind.
  const u32 host = wick::internal::PhysicalPortId(wick::internal::VirtualPortIdOfGid(gid));
  if (port == kNoPort &&
      wick::internal::IndexOfPortId(host) < CablesOf(wick::internal::NodeOfPortId(host))) {
    port = PortOf(host);
  }
  const u64 prefix = fw::Be64(fw::Load<u64>(gid.data()));
  return port != kNoPort && ports[port].info.gid_prefix() == prefix ? port : kNoPort;
}

std::string Subnet::NameOf(u32 port) const {
  return absl::StrFormat("\"%s\"[%d]", NodeAt(port).Description(), ports[port].number);
}

absl::StatusOr<u32> Subnet::FindPort(const std::string& name, u32 number) const {
  auto found = std::ranges::find(nodes, name, &SubnetNode::name);
  if (found == nodes.end()) {
    found = std::ranges::find_if(nodes, [&](const SubnetNode& node) {
      return absl::EqualsIgnoreCase(name, node.name) || name == node.Description() ||
             (node.number != 0 && name == std::to_string(node.number));
    });
  }
  if (found == nodes.end()) return absl::NotFoundError("the topology has no node '" + name + "'");
  if (number == 0 || number > found->port_count ||
      ports[found->first_port + number].peer == kNoPort) {
    return absl::NotFoundError(absl::StrFormat("'%s' has no cable in port %d", name, number));
  }
  return found->first_port + number;
}

Topology Subnet::ToTopology() const {
  Topology topology;
  for (const SubnetNode& node : nodes) {
    auto& copy = topology.nodes.emplace_back(Topology::Node{IsSwitch(node.first_port),
                                                            node.name,
                                                            node.Description(),
                                                            node.guid,
                                                            {},
                                                            IsRouter(node.first_port)});
    for (const SubnetPort& port : ports.subspan(node.first_port, node.port_count + 1)) {
      copy.ports.push_back(port.peer == kNoPort
                               ? Topology::Port{.guid = copy.is_switch ? node.guid : 0}
                               : Topology::Port{ports[port.peer].node, ports[port.peer].number,
                                                port.cable, port.guid});
    }
  }
  return topology;
}

}  // namespace wick::emu::internal
