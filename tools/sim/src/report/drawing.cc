#include "report/drawing.h"

#include <cmath>
#include <numeric>
#include <set>

#include "report/placement.h"
#include "wick/internal/options/html.h"

namespace wick::tool {
namespace {

std::string ColourOf(double load) {
  constexpr std::array<std::array<double, 3>, 5> kStops = {
      {{214, 222, 232}, {122, 184, 214}, {240, 170, 60}, {224, 80, 40}, {130, 10, 40}}};
  const double place = load * (kStops.size() - 1);
  const size_t below = std::min(static_cast<size_t>(place), kStops.size() - 2);
  std::string colour = "#";
  for (size_t i = 0; i < 3; ++i) {
    absl::StrAppendFormat(&colour, "%02x",
                          std::lround(std::lerp(kStops[below][i], kStops[below + 1][i],
                                                place - static_cast<double>(below))));
  }
  return colour;
}

// The busier direction of each cable, with the busiest last, so that those are drawn on top.
std::vector<size_t> CablesByLoad(const Outcome& outcome) {
  std::vector<size_t> links(outcome.links.size()), cables;
  std::iota(links.begin(), links.end(), 0);
  std::ranges::stable_sort(links, std::greater(),
                           [&](size_t link) { return outcome.LoadOf(link); });
  std::set<std::pair<uint32_t, uint32_t>> far_ends;
  for (const size_t index : links) {
    const emu::Switches::Load& link = outcome.links[index];
    const emu::Topology::Port& port = outcome.topology.nodes[link.node].ports[link.port];
    if (!far_ends.contains({link.node, link.port})) cables.push_back(index);
    far_ends.emplace(port.peer, port.peer_port);
  }
  std::ranges::reverse(cables);
  return cables;
}

std::string DrawCable(const Outcome& outcome, const Placement& placement, size_t index,
                      double width) {
  const emu::Switches::Load& link = outcome.links[index];
  const Placement::Spot &from = placement.spots[link.node],
                        &to = placement
                                  .spots[outcome.topology.nodes[link.node].ports[link.port].peer];
  // A cable within a row bends, to clear the nodes between its ends.
  const double bend =
      !placement.is_ring && from.y == to.y ? std::min(std::abs(from.x - to.x) / 3, 60.0) : 0;
  const double load = outcome.LoadOf(index);
  return absl::StrFormat(
      R"(<path d="M%.1f %.1fQ%.1f %.1f %.1f %.1f" stroke="%s" stroke-width="%.2f"><title>%s: %.0f%%</title></path>)",
      from.x, from.y, (from.x + to.x) / 2, (from.y + to.y) / 2 - bend, to.x, to.y, ColourOf(load),
      0.6 * width + 2 * load * load * load, AsHtml(outcome.NameOf(index)), 100 * load);
}

double WidthOfName(const emu::Topology::Node& node) {
  constexpr double kLetterWidth = 6.5;
  return kLetterWidth * static_cast<double>(LabelOf(node).size()) + 8;
}

// Nodes that are spaced alike show their names together or not at all.
std::set<double> RoomsTooSmallForNames(const emu::Topology& topology, const Placement& placement) {
  std::set<double> rooms;
  for (size_t node = 0; node < placement.spots.size(); ++node) {
    const double room = placement.spots[node].room;
    if (WidthOfName(topology.nodes[node]) > std::min(0.95 * room, 200.0)) rooms.insert(room);
  }
  return rooms;
}

std::string DrawNode(const emu::Topology::Node& node, const Placement::Spot& spot, bool is_named) {
  const std::string label = LabelOf(node);
  const double width = is_named ? WidthOfName(node) : std::min(0.75 * spot.room, 14.0),
               height = is_named ? 18 : 9;
  std::string html = absl::StrFormat(
      R"(<rect class="%s" x="%.1f" y="%.1f" width="%.1f" height="%g" rx="%g"><title>%s</title></rect>)",
      node.is_adapter() ? "host" : "switch", spot.x - width / 2, spot.y - height / 2, width, height,
      node.is_adapter() ? std::min(width, height) / 2 : 1.5, AsHtml(label));
  if (is_named)
    absl::StrAppendFormat(&html, R"(<text x="%.1f" y="%.1f">%s</text>)", spot.x, spot.y + 4,
                          AsHtml(label));
  return html;
}

}  // namespace

std::string DrawFabric(const Outcome& outcome) {
  const Placement placement = Placement::Of(outcome.topology);
  const std::vector<size_t> cables = CablesByLoad(outcome);
  const double width = std::clamp(24 / std::sqrt(static_cast<double>(cables.size())), 0.3, 2.5);
  std::string html = absl::StrFormat(R"(<svg id="fabric" viewBox="0 0 %g %g" role="img">)",
                                     Placement::kWidth, placement.height);
  for (const size_t cable : cables) html += DrawCable(outcome, placement, cable, width) + '\n';
  const std::set<double> too_small = RoomsTooSmallForNames(outcome.topology, placement);
  for (size_t node = 0; node < placement.spots.size(); ++node) {
    const Placement::Spot& spot = placement.spots[node];
    html += DrawNode(outcome.topology.nodes[node], spot, !too_small.contains(spot.room)) + '\n';
  }
  std::string colours = ColourOf(0);
  for (int quarter = 1; quarter <= 4; ++quarter) colours += "," + ColourOf(quarter / 4.0);
  return html +
         absl::StrFormat(
             R"(</svg><p class="scale">idle <i style="background:linear-gradient(90deg,%s);"></i> always busy</p>)",
             colours);
}

}  // namespace wick::tool
