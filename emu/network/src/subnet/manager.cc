#include "wick/internal/network/manager.h"

#include <bitset>

#include "absl/strings/str_format.h"
#include "routing/unicast.h"
#include "wick/emu/fabric.h"

namespace wick::emu::internal {
namespace {

constexpr u32 kOffTree = UINT32_MAX;

// The links that are up between switches, for the trees of multicast groups.
class TreeGraph {
 public:
  explicit TreeGraph(const Subnet& subnet) : subnet_(subnet), links_(subnet.nodes.size()) {
    for (u32 port = 0; port < subnet.ports.size(); ++port) {
      const SubnetPort& near = subnet.ports[port];
      if (!subnet.IsSwitch(port)) continue;
      if (near.number == 0) switches.push_back(near.node);
      if (near.peer != kNoPort && subnet.IsUp(port) && subnet.IsSwitch(near.peer)) {
        links_[near.node].push_back({port, subnet.ports[near.peer].node});
      }
    }
  }

  // Measures the distances to a switch, from all that have none yet.
  void Reach(u32 root) {
    distance[root] = 0;
    std::vector<u32> queue = {root};
    for (size_t next = 0; next < queue.size(); ++next) {
      for (const auto& [port, peer] : links_[queue[next]]) {
        if (distance[peer] != kOffTree) continue;
        distance[peer] = distance[queue[next]] + 1;
        queue.push_back(peer);
      }
    }
  }
  void Forget() { distance.assign(subnet_.nodes.size(), kOffTree); }

  // The ports that lead a step closer.
  void FindWays(u32 node, std::vector<u32>& ways) const {
    ways.clear();
    for (const auto& [port, peer] : links_[node]) {
      if (distance[peer] < distance[node]) ways.push_back(port);
    }
  }

  std::vector<u32> switches, distance;

 private:
  const Subnet& subnet_;
  std::vector<std::vector<std::pair<u32, u32>>> links_;
};

u16& MaskWord(const Subnet& subnet, u32 port, u32 group) {
  return subnet.MulticastMask(subnet.NodeAt(port), group)[subnet.ports[port].number / 16];
}
u16 MaskBit(const Subnet& subnet, u32 port) { return 1 << subnet.ports[port].number % 16; }

// Joins the switch ports that face a group's members by one spanning tree.
void RouteGroup(Subnet& subnet, TreeGraph& graph, u32 group) {
  std::vector<u32> with_members, ways;
  for (const u32 index : graph.switches) {
    const SubnetNode& node = subnet.nodes[index];
    if (std::ranges::all_of(subnet.MulticastMask(node, group), std::logical_not())) continue;
    for (u32 port = node.first_port + 1; port <= node.first_port + node.port_count; ++port) {
      if ((MaskWord(subnet, port, group) & MaskBit(subnet, port)) == 0) continue;
      if (const u32 peer = subnet.ports[port].peer; peer == kNoPort || subnet.IsSwitch(peer)) {
        MaskWord(subnet, port, group) &= ~MaskBit(subnet, port);
      } else {
        with_members.push_back(index);
      }
    }
  }
  graph.Forget();
  for (u32 node : with_members) {
    if (graph.distance[node] == kOffTree) graph.Reach(node);
    for (graph.FindWays(node, ways); !ways.empty(); graph.FindWays(node, ways)) {
      const u32 peer = subnet.ports[ways[0]].peer;
      for (const u32 end : {ways[0], peer}) MaskWord(subnet, end, group) |= MaskBit(subnet, end);
      node = subnet.ports[peer].node;
    }
  }
}

void RouteGroups(Subnet& subnet) {
  TreeGraph graph(subnet);
  std::bitset<kMulticastGroups> is_used;
  for (const u32 node : graph.switches) {
    for (u32 group = 0; group < kMulticastGroups; ++group) {
      if (std::ranges::any_of(subnet.MulticastMask(subnet.nodes[node], group), std::identity()))
        is_used.set(group);
    }
  }
  for (u32 group = 0; group < kMulticastGroups; ++group) {
    if (is_used[group]) RouteGroup(subnet, graph, group);
  }
}

// In each subnet the manager sits on the first switch, or else on some other port.
std::vector<u32> SeatManagers(const Subnet& subnet) {
  std::vector<u32> seats(subnet.subnet_count(), kNoPort);
  seats[0] = subnet.PortOf(1);
  if (subnet.ports[seats[0]].subnet != 0) seats[0] = kNoPort;
  for (const u32 port : subnet.end_ports()) {
    u32& seat = seats[subnet.ports[port].subnet];
    if (seat == kNoPort || (subnet.IsSwitch(port) && (port < seat || !subnet.IsSwitch(seat))))
      seat = port;
  }
  return seats;
}

// A node's first port goes by the node's number. LIDs are unique across all subnets.
void AssignLids(const Subnet& subnet, u32 lmc) {
  u32 last = subnet.adapter_count();
  std::vector<u32> singles;  // With an LMC, these come after all blocks of LIDs.
  for (u32 port = 0; port < subnet.ports.size(); ++port) {
    mad::PortInfo& info = subnet.ports[port].info;
    const u32 number = subnet.NodeAt(port).number;
    const bool is_manager = port == subnet.manager_port();
    if (subnet.IsSwitch(port) ? subnet.ports[port].number != 0
                              : subnet.ports[port].peer == kNoPort && !is_manager)
      continue;
    if (number != 0) {
      info.set_lid((subnet.PortIdOf(port) == number ? number : ++last) << lmc).set_lmc(lmc);
    } else if (is_manager) {
      info.set_lid(Fabric::kManagerLid);
    } else if (lmc == 0) {
      info.set_lid(++last);
    } else {
      singles.push_back(port);
    }
  }
  u32 next = (last + 1) << lmc;
  for (const u32 port : singles) subnet.ports[port].info.set_lid(next++);
}

}  // namespace

absl::Status CheckLmc(const Topology& topology, u32 lmc) {
  if (lmc > kLargestLmc) {
    return absl::InvalidArgumentError(
        absl::StrFormat("an LMC goes from 0 to %d, not %d", kLargestLmc, lmc));
  }
  u64 lids = (1 << lmc) - 1;  // The block that has LID 0 goes unused.
  for (const Topology::Node& node : topology.nodes) {
    const u64 cables = node.ports.size() -
                       std::ranges::count(node.ports, Topology::kUnwired, &Topology::Port::peer);
    lids += node.is_switch ? 1 : node.is_router ? cables : std::max<u64>(cables, 1) << lmc;
  }
  if (lids <= Topology::kMaxLids) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("with an LMC of %d the topology needs %d LIDs, and a subnet has only %d", lmc,
                      lids, Topology::kMaxLids));
}

void StartManager(Subnet& subnet) { StartManager(subnet, 0); }

void StartManager(Subnet& subnet, u32 lmc) {
  constexpr u64 kSitePrefix = u64{0xfec0} << 48;
  const std::vector<u32> seats = SeatManagers(subnet);
  subnet.manager_port() = seats[0];
  AssignLids(subnet, lmc);
  for (SubnetPort& port : subnet.ports) {
    if (port.info.lid() == 0) continue;
    port.info.set_manager_lid(subnet.ports[seats[port.subnet]].info.lid());
    if (port.subnet != 0) port.info.set_gid_prefix(kSitePrefix | port.subnet);
  }
  for (SubnetNode& node : subnet.nodes) node.info.set_linear_top(Fabric::kManagerLid);
  for (const u32 seat : seats) {
    SubnetPort& own = subnet.ports[seat];
    own.has_builtin_manager = true;
    own.info.set_capability_mask(own.info.capability_mask() | mad::kIsManager);
  }
  Sweep(subnet);
}

void Sweep(Subnet& subnet) {
  RouteUnicast(subnet);
  RouteGroups(subnet);
  for (u32 port = 0; port < subnet.ports.size(); ++port) {
    if (subnet.IsUp(port)) subnet.ports[port].info.set_state(fw::PortState::kActive);
  }
  subnet.NoteChange();
}

void SetMembership(Subnet& subnet, u32 member, u32 group, bool is_member) {
  const u32 port = subnet.ports[member].peer;
  if (port == kNoPort || !subnet.IsSwitch(port)) return;
  u16& word = MaskWord(subnet, port, group);
  word = is_member ? word | MaskBit(subnet, port) : word & ~MaskBit(subnet, port);
  TreeGraph graph(subnet);
  RouteGroup(subnet, graph, group);
}

}  // namespace wick::emu::internal
