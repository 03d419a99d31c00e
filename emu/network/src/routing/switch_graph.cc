#include "routing/switch_graph.h"

namespace wick::emu::internal {

std::vector<SwitchGraph> SwitchGraph::AllOf(const Subnet& subnet) {
  std::vector<SwitchGraph> graphs(subnet.subnet_count());
  std::vector<u32> index_of_node(subnet.nodes.size());
  std::vector<u8> link_of_port(subnet.ports.size());
  for (u32 i = 0; i < subnet.nodes.size(); ++i) {
    const SubnetNode& node = subnet.nodes[i];
    if (!subnet.IsSwitch(node.first_port)) continue;
    SwitchGraph& graph = graphs[subnet.ports[node.first_port].subnet];
    index_of_node[i] = graph.size();
    graph.switches.push_back({node.first_port});
    for (u32 port = node.first_port + 1, links = 0; port <= node.first_port + node.port_count;
         ++port) {
      const u32 peer = subnet.ports[port].peer;
      if (peer != kNoPort && subnet.IsSwitch(peer)) link_of_port[port] = links++;
    }
  }
  for (SwitchGraph& graph : graphs) {
    std::vector<const Switch*> last_seen_from(graph.size());
    for (Switch& each : graph.switches) {
      for (u32 number = 1; number <= subnet.NodeAt(each.first_port).port_count; ++number) {
        const u32 peer = subnet.ports[each.first_port + number].peer;
        if (peer == kNoPort) continue;
        if (!subnet.IsSwitch(peer)) {
          each.ends.push_back(peer);
          each.hosts += subnet.NodeAt(peer).IsHost() ? 1 : 0;
          continue;
        }
        const u32 far = index_of_node[subnet.ports[peer].node];
        each.links.push_back({far, static_cast<u8>(number), link_of_port[peer], subnet.IsUp(peer)});
        graph.has_cuts |= !subnet.IsUp(peer);
        graph.has_parallel_links |= std::exchange(last_seen_from[far], &each) == &each;
      }
    }
  }
  return graphs;
}

}  // namespace wick::emu::internal
