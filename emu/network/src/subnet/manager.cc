#include "wick/internal/network/manager.h"

#include "wick/emu/fabric.h"

namespace wick::emu::internal {
namespace {

constexpr u32 kUnreached = UINT32_MAX;

// The links that are up between switches.
class SwitchGraph {
 public:
  explicit SwitchGraph(const Subnet& subnet) : subnet_(subnet), links_(subnet.nodes.size()) {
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
        if (distance[peer] != kUnreached) continue;
        distance[peer] = distance[queue[next]] + 1;
        queue.push_back(peer);
      }
    }
  }
  void Forget() { distance.assign(subnet_.nodes.size(), kUnreached); }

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

void RouteUnicast(Subnet& subnet, SwitchGraph& graph) {
  std::vector<u32> ways;
  for (const u32 root : graph.switches) {
    const SubnetNode& last = subnet.nodes[root];
    std::vector<std::pair<u16, u8>> ends = {{subnet.ports[last.first_port].info.lid(), 0}};
    for (const SubnetPort& port : subnet.ports.subspan(last.first_port + 1, last.port_count)) {
      if (port.peer == kNoPort || subnet.IsSwitch(port.peer)) continue;
      ends.emplace_back(subnet.ports[port.peer].info.lid(), port.number);
    }
    graph.Forget();
    graph.Reach(root);
    for (const u32 node : graph.switches) {
      graph.FindWays(node, ways);
      const std::span<u8> table = subnet.LinearTable(subnet.nodes[node]);
      for (const auto& [lid, last_port] : ends) {
        // Each level of a tree spreads the LIDs by another of their digits.
        const size_t turn = ways.empty() || graph.distance[node] % 2 == 0 ? lid : lid / ways.size();
        const u8 way = ways.empty() ? kNoRoute : subnet.ports[ways[turn % ways.size()]].number;
        table[lid % table.size()] = ~(node == root ? last_port : way);
      }
    }
  }
}

u16& MaskWord(const Subnet& subnet, u32 port, u32 group) {
  return subnet.MulticastMask(subnet.NodeAt(port), group)[subnet.ports[port].number / 16];
}
u16 MaskBit(const Subnet& subnet, u32 port) { return 1 << subnet.ports[port].number % 16; }

// Joins the switch ports that face a group's members by one spanning tree.
void RouteGroup(Subnet& subnet, SwitchGraph& graph, u32 group) {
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
    if (graph.distance[node] == kUnreached) graph.Reach(node);
    for (graph.FindWays(node, ways); !ways.empty(); graph.FindWays(node, ways)) {
      const u32 peer = subnet.ports[ways[0]].peer;
      for (const u32 end : {ways[0], peer}) MaskWord(subnet, end, group) |= MaskBit(subnet, end);
      node = subnet.ports[peer].node;
    }
  }
}

}  // namespace

void StartManager(Subnet& subnet) {
  const auto hub = std::ranges::find(subnet.nodes, 0U, &SubnetNode::number);
  const bool has_switch = hub != subnet.nodes.end();
  subnet.manager_port() = has_switch ? hub->first_port : subnet.PortOf(1);
  const u16 manager_lid = has_switch ? Fabric::kManagerLid : 1;
  u32 last = subnet.adapter_count();
  for (u32 port = 0; port < subnet.ports.size(); ++port) {
    // A node's first port has the node's number for its LID.
    const u32 number = subnet.NodeAt(port).number;
    const u32 node = subnet.PortIdOf(port) == number ? number : 0;
    const bool needs_lid =
        subnet.IsSwitch(port) ? subnet.ports[port].number == 0 : subnet.ports[port].peer != kNoPort;
    if (!needs_lid) continue;
    const u32 lid = port == subnet.manager_port() ? manager_lid : node != 0 ? node : ++last;
    subnet.ports[port].info.set_lid(lid).set_manager_lid(manager_lid);
  }
  for (SubnetNode& node : subnet.nodes) node.info.set_linear_top(manager_lid);
  mad::PortInfo& own = subnet.ports[subnet.manager_port()].info;
  own.set_capability_mask(own.capability_mask() | mad::kIsManager);
  Sweep(subnet);
}

void Sweep(Subnet& subnet) {
  SwitchGraph graph(subnet);
  RouteUnicast(subnet, graph);
  for (u32 group = 0; group < kMulticastGroups; ++group) RouteGroup(subnet, graph, group);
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
  SwitchGraph graph(subnet);
  RouteGroup(subnet, graph, group);
}

}  // namespace wick::emu::internal
