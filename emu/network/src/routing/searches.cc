// The routings that suit any graph.
#include <deque>
#include <set>

#include "routing/routing.h"

namespace wick::emu::internal {
namespace {

// Measures how far switches are from the root, over the links that `may_come` allows, by which a
// packet would come from `far` to `near`. It passes over those that have a distance already.
template <class Filter>
void Measure(const SwitchGraph& graph, u32 root, std::vector<u32>& distance,
             std::vector<u32>& queue, Filter may_come) {
  distance[root] = 0;
  queue.push_back(root);
  for (size_t next = queue.size() - 1; next < queue.size(); ++next) {
    const u32 near = queue[next];
    for (const SwitchGraph::Link& link : graph.LinksOf(near)) {
      if (!link.is_up || distance[link.peer] != kUnreached || !may_come(link.peer, near)) continue;
      distance[link.peer] = distance[near] + 1;
      queue.push_back(link.peer);
    }
  }
}

template <class Filter>
void AddStepsCloser(const SwitchGraph& graph, u32 at, Ways& ways, Filter may_go) {
  const auto& links = graph.LinksOf(at);
  const u32 closer = ways.distance[at] - 1;
  for (size_t i = 0; i < links.size(); ++i) {
    if (ways.distance[links[i].peer] == closer && links[i].is_up && may_go(at, links[i].peer))
      ways.Add(at, i);
  }
}

constexpr auto kAnyStep = [](u32 /*from*/, u32 /*to*/) { return true; };

class ShortestRouting final : public Routing {
 public:
  explicit ShortestRouting(const SwitchGraph& graph) : graph_(graph) {}

  void FindWays(u32 target, u32 /*variant*/, Ways& ways) override {
    ways.distance.assign(graph_.size(), kUnreached);
    reached_.clear();
    Measure(graph_, target, ways.distance, reached_, kAnyStep);
    for (const u32 at : std::span(reached_).subspan(1)) AddStepsCloser(graph_, at, ways, kAnyStep);
  }
  bool is_proven() const override { return false; }

 private:
  const SwitchGraph& graph_;
  std::vector<u32> reached_;
};

// Switches are ranked by their distance from a root, and no path goes up after it has gone down.
// The root is a switch with hosts. In a tree of any fatness, every shortest path between hosts is
// then allowed, and only those between spines must pass the root.
class UpDownRouting final : public Routing {
 public:
  explicit UpDownRouting(const SwitchGraph& graph) : graph_(graph), rank_(graph.size()) {
    // A spine that the root has no link to is of no use, so the root is the leaf that has the most.
    const u32 most_hosts = std::ranges::max(graph.switches, {}, &SwitchGraph::Switch::hosts).hosts;
    std::vector<std::pair<bool, size_t>> merits;
    for (const SwitchGraph::Switch& each : graph.switches) {
      std::set<u32> neighbours;
      for (const SwitchGraph::Link& link : each.links) {
        if (link.is_up) neighbours.insert(link.peer);
      }
      merits.emplace_back(2 * each.hosts > most_hosts, neighbours.size());
    }
    std::vector<u32> roots(graph.size()), depth(graph.size(), kUnreached);
    for (u32 at = 0; at < graph.size(); ++at) roots[at] = at;
    std::ranges::stable_sort(roots, std::greater(), [&](u32 at) { return merits[at]; });
    for (const u32 root : roots) {
      if (depth[root] == kUnreached) Measure(graph, root, depth, from_top_, kAnyStep);
    }
    for (u32 rank = 0; rank < graph.size(); ++rank) rank_[from_top_[rank]] = rank;
  }

  // A switch that can reach the target by going only down must do so, since packets that come down
  // to it follow the same entry of its table.
  void FindWays(u32 target, u32 /*variant*/, Ways& ways) override {
    const auto goes_down = [this](u32 from, u32 to) { return rank_[from] < rank_[to]; };
    const auto goes_up = [this](u32 from, u32 to) { return rank_[from] > rank_[to]; };
    ways.distance.assign(graph_.size(), kUnreached);
    above_.clear();
    Measure(graph_, target, ways.distance, above_, goes_down);
    for (const u32 at : std::span(above_).subspan(1)) AddStepsCloser(graph_, at, ways, goes_down);
    for (const u32 at : from_top_) {
      if (ways.distance[at] != kUnreached) continue;
      u32 nearest = kUnreached;
      for (const SwitchGraph::Link& link : graph_.LinksOf(at)) {
        if (link.is_up && goes_up(at, link.peer))
          nearest = std::min(nearest, ways.distance[link.peer]);
      }
      if (nearest == kUnreached) continue;
      ways.distance[at] = nearest + 1;
      AddStepsCloser(graph_, at, ways, goes_up);
    }
  }
  bool is_proven() const override { return true; }

 private:
  const SwitchGraph& graph_;
  std::vector<u32> rank_, from_top_, above_;
};

}  // namespace

std::unique_ptr<Routing> RouteShortest(const SwitchGraph& graph) {
  return std::make_unique<ShortestRouting>(graph);
}

std::unique_ptr<Routing> RouteUpAndDown(const SwitchGraph& graph) {
  return std::make_unique<UpDownRouting>(graph);
}

// The switches whose ways arrive are found from the target outwards. When no more are, one next to
// them gets a new way, by preference one that has none.
void AddDetours(const SwitchGraph& graph, u32 target, Ways& ways) {
  std::vector<bool> arrives(graph.size());
  std::deque<std::pair<u32, u8>> offers[3];  // Of a switch and its link, the best kind first.
  for (u32 near = target; near != kUnreached;) {
    arrives[near] = true;
    for (const SwitchGraph::Link& link : graph.LinksOf(near)) {
      if (!link.is_up || arrives[link.peer]) continue;
      const std::span<const u8> own = ways.Of(link.peer);
      offers[std::ranges::count(own, link.back) != 0 ? 0
             : own.empty()                           ? 1
                                                     : 2]
          .emplace_back(link.peer, link.back);
    }
    near = kUnreached;
    for (auto& kind : offers) {
      while (!kind.empty() && arrives[kind.front().first]) kind.pop_front();
      if (kind.empty()) continue;
      near = kind.front().first;
      const auto& links = graph.LinksOf(near);
      const u32 next = links[kind.front().second].peer;
      ways.Clear(near);
      for (size_t i = 0; i < links.size(); ++i) {
        if (links[i].peer == next && links[i].is_up) ways.Add(near, i);
      }
      break;
    }
  }
  for (u32 at = 0; at < graph.size(); ++at) {
    if (!arrives[at]) ways.Clear(at);
  }
}

}  // namespace wick::emu::internal
