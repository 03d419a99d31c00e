// Takes for each subnet the first routing that fits it and has no credit loop.
#include "routing/unicast.h"

#include "routing/route_walker.h"
#include "routing/routing.h"

namespace wick::emu::internal {
namespace {

class TableWriter {
 public:
  // Without `balances`, LIDs are spread by their digits, which is perfect in a regular tree.
  TableWriter(const Subnet& subnet, const SwitchGraph& graph, Routing& routing, bool balances)
      : subnet_(subnet),
        graph_(graph),
        routing_(routing),
        ways_(graph),
        loads_(balances ? subnet.ports.size() : 0),
        choices_(graph.size()) {}

  void Write() {
    WriteLaneMaps();
    for (u32 target = 0; target < graph_.size(); ++target) {
      for (u32 variant = 0; variant < routing_.variants(); ++variant) {
        ways_.Clear();
        routing_.FindWays(target, variant, ways_);
        farthest_first_.clear();
        AddEnd(target, graph_.switches[target].first_port, variant);
        for (const u32 end : graph_.switches[target].ends) AddEnd(target, end, variant);
      }
    }
    Flush();
  }

 private:
  // The tables lie far apart, so each is written for this many LIDs at a time.
  static constexpr size_t kBatch = 128;

  void WriteLaneMaps() {
    using enum Routing::Lanes;
    constexpr u32 kHalf = kSubnetLanes / 2;
    for (u32 at = 0; at < graph_.size(); ++at) {
      const SwitchGraph::Switch& each = graph_.switches[at];
      subnet_.ResetLanes(subnet_.NodeAt(each.first_port));
      for (size_t out = 0; out < each.links.size(); ++out) {
        const auto write = [&](u32 in, Routing::Lanes lanes) {
          for (u8 level = 0; level < kServiceLevels; ++level) {
            subnet_.SetLane(in, each.first_port + each.links[out].port, level,
                            level % kHalf + (lanes == kLate ? kHalf : 0));
          }
        };
        const Routing::Lanes first = routing_.LanesOf(at, std::nullopt, out);
        if (first == kAll) continue;
        write(each.first_port, first);
        for (const u32 end : each.ends) write(subnet_.ports[end].peer, first);
        for (size_t in = 0; in < each.links.size(); ++in)
          write(each.first_port + each.links[in].port, routing_.LanesOf(at, in, out));
      }
    }
  }

  bool IsOdd(u32 at) const { return !ways_.distance.empty() && ways_.distance[at] % 2 != 0; }

  // Each level of a tree spreads the LIDs by another of their digits.
  void ChooseByDigits(u32 turn) {
    for (u32 at = 0; at < graph_.size(); ++at) {
      const u32 count = ways_.Of(at).size();
      choices_[at] = count < 2 ? 0 : (IsOdd(at) ? turn / count : turn) % count;
    }
  }

  // Each switch takes the way that the fewest pairs of hosts use so far, on its own link and on the
  // one after. Looking ahead spares a switch that has lost one of two parallel links.
  void ChooseByLoad() {
    if (farthest_first_.empty()) {
      for (u32 at = 0; at < graph_.size(); ++at) {
        if (!ways_.Of(at).empty()) farthest_first_.push_back(at);
      }
      std::ranges::stable_sort(farthest_first_, std::greater(),
                               [this](u32 at) { return ways_.distance[at]; });
    }
    senders_.resize(graph_.size());
    std::ranges::transform(graph_.switches, senders_.begin(), &SwitchGraph::Switch::hosts);
    const auto load = [this](u32 at, u8 link) -> u64& {
      return loads_[graph_.switches[at].first_port + graph_.LinksOf(at)[link].port];
    };
    lightest_.assign(graph_.size(), 0);
    for (const u32 at : farthest_first_) {
      lightest_[at] = load(at, std::ranges::min(ways_.Of(at), {}, std::bind_front(load, at)));
    }
    for (const u32 at : farthest_first_) {
      if (senders_[at] == 0) continue;
      const std::span<const u8> ways = ways_.Of(at);
      const auto best = std::ranges::min_element(ways, {}, [&](u8 link) {
        const u32 next = graph_.LinksOf(at)[link].peer;
        return std::pair(std::max(load(at, link), lightest_[next] + senders_[next]),
                         load(at, link));
      });
      choices_[at] = best - ways.begin();
      load(at, *best) += senders_[at];
      senders_[graph_.LinksOf(at)[*best].peer] += senders_[at];
    }
  }

  void AddEnd(u32 target, u32 end, u32 variant) {
    const mad::PortInfo& info = subnet_.ports[end].info;
    if (info.lid() == 0 || variant >> info.lmc() != 0) return;
    ChooseByDigits(info.lid() >> info.lmc());
    if (!loads_.empty() && subnet_.NodeAt(end).IsHost()) ChooseByLoad();
    const u32 variants = routing_.variants();
    for (u32 offset = variant; offset >> info.lmc() == 0; offset += variants) {
      const size_t column = columns_.size();
      columns_.resize(column + graph_.size(), kNoRoute);
      const u32 shift = offset / variants;
      for (u32 at = 0; at < graph_.size(); ++at) {
        const std::span<const u8> ways = ways_.Of(at);
        if (ways.empty()) continue;
        // A port's further LIDs count through the choices of two levels.
        const u32 count = ways.size(),
                  choice = shift == 0
                               ? choices_[at]
                               : (choices_[at] + shift + (IsOdd(at) ? shift / count : 0)) % count;
        columns_[column + at] = graph_.LinksOf(at)[ways[choice]].port;
      }
      columns_[column + target] =
          subnet_.IsSwitch(end) ? 0 : subnet_.ports[subnet_.ports[end].peer].number;
      lids_.push_back(info.lid() + offset);
      if (lids_.size() == kBatch) Flush();
    }
  }

  void Flush() {
    for (u32 at = 0; at < graph_.size(); ++at) {
      const std::span<u8> table =
          subnet_.LinearTable(subnet_.NodeAt(graph_.switches[at].first_port));
      for (size_t i = 0; i < lids_.size(); ++i) {
        if (lids_[i] < table.size()) table[lids_[i]] = ~columns_[i * graph_.size() + at];
      }
    }
    lids_.clear();
    columns_.clear();
  }

  const Subnet& subnet_;
  const SwitchGraph& graph_;
  Routing& routing_;
  Ways ways_;
  std::vector<u64> loads_;     // By port.
  std::vector<u8> choices_;    // Among each switch's ways.
  std::vector<u64> lightest_;  // The least load on any of each switch's ways.
  std::vector<u32> farthest_first_, senders_;
  std::vector<u16> lids_;
  std::vector<u8> columns_;  // For each of those LIDs, each switch's port.
};

void RouteSwitches(const Subnet& subnet, const SwitchGraph& graph) {
  const auto suits = [&](const std::unique_ptr<Routing>& routing, bool balances) {
    if (!routing) return false;
    TableWriter(subnet, graph, *routing, balances).Write();
    return routing->is_proven() || !HasCreditLoop(subnet, graph);
  };
  const bool has_lmc = std::ranges::any_of(
      subnet.end_ports(), [&](u32 port) { return subnet.ports[port].info.lmc() != 0; });
  if (suits(RouteAsDragonfly(graph), false) || suits(RouteByDimensions(graph, has_lmc), false) ||
      suits(RouteShortest(graph), graph.has_parallel_links)) {
    return;
  }
  suits(RouteUpAndDown(graph), true);
}

}  // namespace

void RouteUnicast(const Subnet& subnet) {
  for (const SwitchGraph& graph : SwitchGraph::AllOf(subnet)) {
    if (graph.size() != 0) RouteSwitches(subnet, graph);
  }
}

}  // namespace wick::emu::internal
