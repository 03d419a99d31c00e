// Routes a dragonfly by its one global link between two groups. A packet takes at most a local
// link, that link and another local one, and the last has lanes of its own.
#include "routing/routing.h"

namespace wick::emu::internal {
namespace {

class DragonflyRouting final : public Routing {
 public:
  explicit DragonflyRouting(const SwitchGraph& graph) : graph_(graph) {}

  // Whether each switch's `count` links from `first` on are those within a group, and the others
  // join each two groups once.
  bool FindGroups(size_t first, size_t count) {
    group_.assign(graph_.size(), kUnreached);
    groups_ = 0;
    for (u32 at = 0; at < graph_.size(); ++at) {
      if (group_[at] != kUnreached) continue;
      group_[at] = groups_;
      for (const auto& link : std::span(graph_.LinksOf(at)).subspan(first, count)) {
        if (std::exchange(group_[link.peer], groups_) != kUnreached) return false;
      }
      ++groups_;
    }
    if (groups_ != (count + 1) * (graph_.LinksOf(0).size() - count) + 1) return false;
    owner_.assign(size_t{groups_} * groups_, kUnreached);
    for (u32 at = 0; at < graph_.size(); ++at) {
      const auto& links = graph_.LinksOf(at);
      for (size_t i = 0; i < links.size(); ++i) {
        if (IsLocal(at, i) != (i - first < count) || links[i].peer == at) return false;
        if (!IsLocal(at, i) &&
            std::exchange(OwnerOf(group_[at], group_[links[i].peer]), at) != kUnreached)
          return false;
      }
    }
    return true;
  }

  void FindWays(u32 target, u32 /*variant*/, Ways& ways) override {
    for (u32 at = 0; at < graph_.size(); ++at) {
      const u32 next = group_[at] == group_[target] ? target : OwnerOf(group_[at], group_[target]);
      const auto& links = graph_.LinksOf(at);
      for (size_t i = 0; i < links.size() && at != target; ++i) {
        const bool leads_on =
            next == at ? group_[links[i].peer] == group_[target] : links[i].peer == next;
        if (leads_on && links[i].is_up) ways.Add(at, i);
      }
    }
    if (graph_.has_cuts) AddDetours(graph_, target, ways);
  }

  Lanes LanesOf(u32 at, std::optional<u8> in, u8 out) const override {
    if (!IsLocal(at, out)) return Lanes::kAll;
    return in && !IsLocal(at, *in) ? Lanes::kLate : Lanes::kEarly;
  }
  bool is_proven() const override { return !graph_.has_cuts; }

 private:
  bool IsLocal(u32 at, size_t link) const {
    return group_[graph_.LinksOf(at)[link].peer] == group_[at];
  }
  // The switch of the first group that has the link to the second.
  u32& OwnerOf(u32 from, u32 to) { return owner_[size_t{from} * groups_ + to]; }

  const SwitchGraph& graph_;
  std::vector<u32> group_, owner_;
  u32 groups_ = 0;
};

}  // namespace

// The cables alone do not always tell local links from global ones, so the former must have a
// switch's first ports or its last.
std::unique_ptr<Routing> RouteAsDragonfly(const SwitchGraph& graph) {
  const size_t degree = graph.LinksOf(0).size();
  const auto fits = [&](const auto& each) {
    return each.hosts != 0 && each.links.size() == degree;
  };
  if (graph.has_parallel_links || !std::ranges::all_of(graph.switches, fits)) return nullptr;
  auto routing = std::make_unique<DragonflyRouting>(graph);
  for (size_t local = 1; local < degree; ++local) {
    if (graph.size() != (local + 1) * ((local + 1) * (degree - local) + 1)) continue;
    if (routing->FindGroups(0, local) || routing->FindGroups(degree - local, local)) return routing;
  }
  return nullptr;
}

}  // namespace wick::emu::internal
