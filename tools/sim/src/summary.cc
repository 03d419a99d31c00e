// A run's figures as text, which the terminal and the page share.
#include "run/outcome.h"

namespace wick::tool {
namespace {

std::string Percent(double share) { return absl::StrFormat("%.0f%%", 100 * share); }
std::string Rate(double gbps) { return absl::StrFormat("%.*f Gb/s", gbps < 10 ? 3 : 1, gbps); }

std::string InUnits(double value, double step, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; value >= 999.95 && unit + 1 != units.end(); ++unit) value /= step;
  return absl::StrFormat("%.4g %s", value, *unit);
}

}  // namespace

std::string FormatSeconds(double seconds) {
  return InUnits(seconds * 1e9, 1000, {"ns", "µs", "ms", "s"});
}

std::string FormatByteCount(double bytes) {
  return InUnits(bytes, 1024, {"B", "KiB", "MiB", "GiB"});
}

std::vector<SummaryLine> Summarize(const Json& figures) {
  std::vector<SummaryLine> lines = {
      {"hosts", "Hosts", figures["hosts"].dump()},
      {"finished_flows", "Flows finished",
       figures["finished_flows"].dump() + " of " + figures["flows"].dump()},
      {"verified_bytes", "Data verified", FormatByteCount(figures["verified_bytes"])},
      {"seconds", "Virtual time", FormatSeconds(figures["seconds"])},
      {"gbps", "Throughput", Rate(figures["gbps"])},
      {"line_gbps", "A host's link", Rate(figures["line_gbps"])}};
  if (figures.contains("completion_seconds")) {
    for (const auto& [key, name] : {std::pair("least", "Quickest flow"),
                                    {"p50", "Median flow"},
                                    {"p90", "90% of flows"},
                                    {"p99", "99% of flows"},
                                    {"most", "Slowest flow"}}) {
      lines.push_back({std::string("completion_seconds.") + key, name,
                       FormatSeconds(figures["completion_seconds"][key])});
    }
    lines.push_back({"jain_index", "Jain's index",
                     absl::StrFormat("%.3f", figures["jain_index"].get<double>())});
  }
  if (figures.contains("bystander")) {
    lines.push_back({"bystander.gbps", "Bystander", Rate(figures["bystander"]["gbps"])});
  }
  lines.push_back({"lost_packets", "Packets lost", figures["lost_packets"].dump()});
  for (const auto& [key, name] : {std::pair("retransmitted_packets", "Packets sent again"),
                                  {"early_packets", "Packets out of order"},
                                  {"marks", "Congestion marks"},
                                  {"notifications", "CNPs"},
                                  {"pauses", "PFC pauses"}}) {
    if (figures[key] != 0) lines.push_back({key, name, figures[key].dump()});
  }
  return lines;
}

std::vector<std::vector<std::string>> TabulateHottest(const Json& figures) {
  std::vector<std::vector<std::string>> rows = {
      {"Load", "Rate", "Stalled", "Longest queue", "Link"}};
  for (const Json& link : figures["hottest_links"]) {
    rows.push_back({Percent(link["load"]), Rate(link["gbps"]), Percent(link["stalled"]),
                    FormatByteCount(link["most_queued_bytes"]), link["link"]});
  }
  return rows;
}

}  // namespace wick::tool
