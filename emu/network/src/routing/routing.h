// The ways in which the built-in manager can route a subnet. None knows how a topology was made:
// each goes by the cables.
#pragma once

#include <memory>

#include "routing/switch_graph.h"

namespace wick::emu::internal {

// For each switch, the links by which it may send towards one target. Any of them will do.
class Ways {
 public:
  explicit Ways(const SwitchGraph& graph) : counts_(graph.size()) {
    for (const auto& each : graph.switches) stride_ = std::max(stride_, each.links.size());
    links_.resize(graph.size() * stride_);
  }

  void Clear() { std::ranges::fill(counts_, 0); }
  void Clear(u32 at) { counts_[at] = 0; }
  void Add(u32 at, u8 link) { links_[at * stride_ + counts_[at]++] = link; }
  std::span<const u8> Of(u32 at) const { return {links_.data() + at * stride_, counts_[at]}; }

  // In links, from each switch. It stays empty unless the routing searches the graph.
  std::vector<u32> distance;

 private:
  size_t stride_ = 0;
  std::vector<u8> links_;
  std::vector<u32> counts_;
};

class Routing {
 public:
  // A routing may part the lanes of a link in two. Early lanes wait for late ones, and never the
  // other way round, which breaks loops of credits whatever the service level.
  enum class Lanes : u8 { kAll, kEarly, kLate };

  virtual ~Routing() = default;

  // `ways` is clear. Those for each variant differ, so that a port's LIDs get paths of their own.
  virtual void FindWays(u32 target, u32 variant, Ways& ways) = 0;
  virtual u32 variants() const { return 1; }
  // `in` and `out` are links of that switch. A packet that has not come from a switch has no `in`.
  virtual Lanes LanesOf(u32 /*at*/, std::optional<u8> /*in*/, u8 /*out*/) const {
    return Lanes::kAll;
  }
  // Whether the routes need no check for credit loops.
  virtual bool is_proven() const = 0;
};

// These two give null unless the cables have that shape. The graph must outlive each routing.
std::unique_ptr<Routing> RouteAsDragonfly(const SwitchGraph& graph);
std::unique_ptr<Routing> RouteByDimensions(const SwitchGraph& graph, bool wants_variants);
std::unique_ptr<Routing> RouteShortest(const SwitchGraph& graph);
std::unique_ptr<Routing> RouteUpAndDown(const SwitchGraph& graph);

// Mends ways that cut links have broken, and keeps as many as it can.
void AddDetours(const SwitchGraph& graph, u32 target, Ways& ways);

}  // namespace wick::emu::internal
