#include "report/placement.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace wick::tool {
namespace {

using emu::Topology;
using Row = std::vector<uint32_t>;

template <class Visitor>
void VisitPeers(const Topology::Node& node, Visitor visit) {
  for (const Topology::Port& port : node.ports) {
    if (port.peer != Topology::kUnwired) visit(port.peer);
  }
}

// The first row has the adapters, and each later one the switches and routers a hop further from
// the hosts. Those that no host reaches come last.
std::vector<Row> RowsOf(const Topology& topology) {
  std::vector<Row> rows(1);
  std::vector<bool> is_placed(topology.nodes.size());
  for (uint32_t node = 0; node < topology.nodes.size(); ++node) {
    is_placed[node] = topology.nodes[node].is_adapter();
    if (is_placed[node]) rows[0].push_back(node);
  }
  Row next;
  const auto place = [&](uint32_t node) {
    if (!is_placed[node]) next.push_back(node);
    is_placed[node] = true;
  };
  const auto add_row = [&] {
    std::ranges::sort(next);
    if (!next.empty()) rows.push_back(next);
    return !std::exchange(next, {}).empty();
  };
  for (const uint32_t host : topology.Hosts()) VisitPeers(topology.nodes[rows[0][host - 1]], place);
  while (add_row()) {
    for (const uint32_t node : rows.back()) VisitPeers(topology.nodes[node], place);
  }
  for (uint32_t node = 0; node < topology.nodes.size(); ++node) place(node);
  add_row();
  return rows;
}

// Sorts a row by where its nodes' peers lie in another, so that few lines cross.
void FollowRow(const Topology& topology, const Row& guide, Row& row) {
  std::vector<double> places(topology.nodes.size(), -1), middles(topology.nodes.size());
  for (size_t i = 0; i < guide.size(); ++i) places[guide[i]] = static_cast<double>(i);
  for (const uint32_t node : row) {
    double sum = 0, count = 0;
    VisitPeers(topology.nodes[node], [&](uint32_t peer) {
      if (places[peer] >= 0) sum += places[peer], ++count;
    });
    middles[node] = count > 0 ? sum / count : static_cast<double>(guide.size());
  }
  std::ranges::stable_sort(row, {}, [&](uint32_t node) { return middles[node]; });
}

}  // namespace

Placement Placement::Of(const Topology& topology) {
  constexpr double kMargin = 24, kRowHeight = 130, kRingHeight = 720;
  std::vector<Row> rows = RowsOf(topology);
  if (rows.size() > 2) FollowRow(topology, rows[2], rows[1]);
  for (size_t row = 2; row < rows.size(); ++row) FollowRow(topology, rows[row - 1], rows[row]);
  if (rows.size() > 1) FollowRow(topology, rows[1], rows[0]);

  const bool is_ring = rows.size() == 2 && rows[1].size() > 1;
  const double height =
      is_ring
          ? kRingHeight
          : 2 * kMargin + kRowHeight * static_cast<double>(std::max<size_t>(rows.size() - 1, 1));
  Placement placement = {std::vector<Spot>(topology.nodes.size()), height, is_ring};
  for (size_t row = 0; row < rows.size(); ++row) {
    const auto count = static_cast<double>(rows[row].size());
    const double radius = (height / 2 - kMargin) * (row == 0 ? 1 : 0.84),
                 turn = 2 * std::numbers::pi;
    for (size_t i = 0; i < rows[row].size(); ++i) {
      const double share = (static_cast<double>(i) + 0.5) / count;
      placement.spots[rows[row][i]] =
          is_ring ? Spot{kWidth / 2 + radius * std::sin(turn * share),
                         height / 2 - radius * std::cos(turn * share),
                         std::min(turn * radius / count, 2 * kRowHeight)}
                  : Spot{kWidth * share, height - kMargin - kRowHeight * static_cast<double>(row),
                         kWidth / count};
    }
  }
  return placement;
}

}  // namespace wick::tool
