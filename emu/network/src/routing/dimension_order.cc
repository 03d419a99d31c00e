// Routes a torus or a hypercube one dimension after another. No packet passes through the first
// switch of a ring along that ring, so the ring's credits make no loop. A ring of four counts as
// two dimensions of two, which leaves all its paths shortest.
#include "routing/routing.h"

namespace wick::emu::internal {
namespace {

// Finds the coordinates of switches from their cables, whatever the ports.
class Lattice {
 public:
  explicit Lattice(const SwitchGraph& graph) : neighbours_(graph.size()) {
    for (u32 at = 0; at < graph.size(); ++at) {
      for (const SwitchGraph::Link& link : graph.LinksOf(at)) {
        if (!AreNeighbours(at, link.peer)) neighbours_[at].push_back(link.peer);
      }
    }
  }

  // Each ring through switch 0 is an axis. Any other switch is the fourth corner of a square of
  // which three are known.
  bool Find() {
    switches = {0};
    for (const u32 first : neighbours_[0]) {
      if (std::ranges::count(switches, first) != 0) continue;
      const size_t plane = switches.size();
      u32 before = 0, radix = 1;
      for (u32 at = first; at != 0 && at != kUnreached; ++radix) {
        if (switches.size() + plane > neighbours_.size()) return false;
        switches.push_back(at);
        for (size_t i = 1; i < plane; ++i) {
          const size_t place = switches.size(), back = StrideOf(i);
          const u32 corner = Corner(switches[place - back], switches[place - plane],
                                    switches[place - back - plane]);
          if (corner == kUnreached) return false;
          switches.push_back(corner);
        }
        before = std::exchange(at, StraightOn(before, at));
      }
      radixes.push_back(radix);
    }
    std::vector<u32> sorted = switches;
    std::ranges::sort(sorted);
    size_t degree = 0;
    for (const u32 radix : radixes) degree += std::min(radix - 1, 2U);
    return sorted.size() == neighbours_.size() &&
           std::ranges::adjacent_find(sorted) == sorted.end() &&
           std::ranges::all_of(neighbours_,
                               [&](const auto& each) { return each.size() == degree; });
  }

  std::vector<u32> radixes;
  std::vector<u32>
      switches;  // In the order of their coordinates, of which the first changes fastest.

 private:
  bool AreNeighbours(u32 a, u32 b) const { return std::ranges::count(neighbours_[a], b) != 0; }
  u32 Corner(u32 a, u32 b, u32 opposite) const {
    for (const u32 each : neighbours_[a]) {
      if (each != opposite && AreNeighbours(b, each)) return each;
    }
    return kUnreached;
  }
  // Two links of one ring span no square.
  u32 StraightOn(u32 before, u32 at) const {
    for (const u32 next : neighbours_[at]) {
      if (next != before && Corner(before, next, at) == kUnreached) return next;
    }
    return kUnreached;
  }
  // Of the first dimension in which that place's coordinate is not zero.
  size_t StrideOf(size_t place) const {
    size_t stride = 1;
    for (size_t i = 0; place / stride % radixes[i] == 0; ++i) stride *= radixes[i];
    return stride;
  }

  std::vector<std::vector<u32>> neighbours_;
};

class DimensionRouting final : public Routing {
 public:
  DimensionRouting(const SwitchGraph& graph, const Lattice& lattice, bool wants_variants)
      : graph_(graph),
        radixes_(lattice.radixes),
        variants_(wants_variants && radixes_.size() > 1 ? 2 : 1),
        places_(graph.size() * radixes_.size()),
        headings_(graph.size()) {
    for (u32 place = 0; place < graph.size(); ++place) {
      for (u32 dimension = 0, rest = place; dimension < radixes_.size();
           rest /= radixes_[dimension++]) {
        PlaceOf(lattice.switches[place], dimension).coordinate = rest % radixes_[dimension];
      }
    }
  }

  // False unless each link is one step along one dimension.
  bool FindHeadings() {
    for (u32 at = 0; at < graph_.size(); ++at) {
      for (const SwitchGraph::Link& link : graph_.LinksOf(at)) {
        const size_t known = headings_[at].size();
        for (u32 dimension = 0; dimension < radixes_.size(); ++dimension) {
          const u32 steps = StepsOnwards(at, link.peer, dimension);
          if (steps > 1 && steps != radixes_[dimension] - 1) return false;
          if (steps != 0) headings_[at].push_back({static_cast<u8>(dimension), steps > 1});
        }
        if (headings_[at].size() != known + 1) return false;
      }
    }
    const auto dimensions = static_cast<u8>(radixes_.size());
    for (u32 at = 0; at < graph_.size(); ++at) {
      for (u8 dimension = 0; dimension < dimensions; ++dimension) {
        for (const bool goes_back : {false, true})
          PlaceOf(at, dimension).reach[goes_back] = Reach(at, {dimension, goes_back});
      }
    }
    return true;
  }

  // The second variant takes the dimensions from the last to the first.
  void FindWays(u32 target, u32 variant, Ways& ways) override {
    const int step = variant == 0 ? 1 : -1;
    for (u32 at = 0; at < graph_.size(); ++at) {
      if (at == target) continue;
      u8 dimension = variant == 0 ? 0 : radixes_.size() - 1;
      while (PlaceOf(at, dimension).coordinate == PlaceOf(target, dimension).coordinate)
        dimension += step;
      const Place& place = PlaceOf(at, dimension);
      u32 steps[2] = {StepsOnwards(at, target, dimension), StepsOnwards(target, at, dimension)};
      for (const int back : {0, 1}) {
        if (steps[back] > place.reach[back]) steps[back] = kUnreached;
      }
      const u32 fewest = std::min(steps[0], steps[1]);
      for (size_t i = 0; i < headings_[at].size() && fewest != kUnreached; ++i) {
        const Heading heading = headings_[at][i];
        if (heading.dimension == dimension && steps[heading.goes_back] == fewest &&
            graph_.LinksOf(at)[i].is_up)
          ways.Add(at, i);
      }
    }
    if (graph_.has_cuts) AddDetours(graph_, target, ways);
  }

  u32 variants() const override { return variants_; }
  // Detours and the second variant turn to an earlier dimension.
  Lanes LanesOf(u32 at, std::optional<u8> in, u8 out) const override {
    if (is_proven()) return Lanes::kAll;
    return in && headings_[at][*in].dimension > headings_[at][out].dimension ? Lanes::kLate
                                                                             : Lanes::kEarly;
  }
  bool is_proven() const override { return !graph_.has_cuts && variants_ == 1; }

 private:
  struct Heading {
    u8 dimension;
    bool goes_back;
    bool operator==(const Heading&) const = default;
  };
  struct Place {
    u16 coordinate;
    u16 reach[2];  // How many steps a packet may take from here, onwards and back.
  };

  Place& PlaceOf(u32 at, u32 dimension) { return places_[at * radixes_.size() + dimension]; }
  u32 StepsOnwards(u32 from, u32 to, u32 dimension) {
    const u32 near = PlaceOf(from, dimension).coordinate, far = PlaceOf(to, dimension).coordinate;
    return far >= near ? far - near : far + radixes_[dimension] - near;
  }
  // In a ring that is cut, the cut does what the first switch otherwise does.
  u16 Reach(u32 from, Heading heading) {
    const u32 radix = radixes_[heading.dimension];
    u32 steps = 0;
    for (u32 at = from; steps < radix; ++steps) {
      const auto& links = graph_.LinksOf(at);
      size_t i = 0;
      while (i < links.size() && (headings_[at][i] != heading || !links[i].is_up)) ++i;
      if (i == links.size()) return steps;
      at = links[i].peer;
    }
    const u32 coordinate = PlaceOf(from, heading.dimension).coordinate;
    return heading.goes_back && coordinate != 0 ? coordinate : radix - coordinate;
  }

  const SwitchGraph& graph_;
  const std::vector<u32> radixes_;
  const u32 variants_;
  std::vector<Place> places_;
  std::vector<std::vector<Heading>> headings_;  // Of each link.
};

}  // namespace

std::unique_ptr<Routing> RouteByDimensions(const SwitchGraph& graph, bool wants_variants) {
  // Two leaves and two spines make a square too.
  if (std::ranges::count(graph.switches, 0U, &SwitchGraph::Switch::hosts) != 0) return nullptr;
  Lattice lattice(graph);
  if (!lattice.Find()) return nullptr;
  auto routing = std::make_unique<DimensionRouting>(graph, lattice, wants_variants);
  return routing->FindHeadings() ? std::move(routing) : nullptr;
}

}  // namespace wick::emu::internal
