// What a run has shown, as its JSON, its text and its page all give it.
#pragma once

#include <nlohmann/json.hpp>

#include "run/history.h"
#include "run/plan.h"

namespace wick::tool {

struct Outcome {
  // The share of the run for which the link was sending.
  double LoadOf(size_t link) const;
  // As in "leaf1[5] -> spine1[1]".
  std::string NameOf(size_t link) const;

  const emu::Topology& topology;
  std::vector<emu::Switches::Load> links;
  History history;
  emu::Time duration;
  std::vector<emu::Time> completions{};  // How long each flow took, rising.
  Json figures{};
};

// One line of the summary: the figure's key in the JSON, its name, and its value as text.
struct SummaryLine {
  std::string key, name, value;
};

Outcome Measure(const Cluster& cluster, const Workload& workload, History history);
std::vector<SummaryLine> Summarize(const Json& figures);
// The columns of the table of hottest links, and then its rows.
std::vector<std::vector<std::string>> TabulateHottest(const Json& figures);

std::string FormatSeconds(double seconds);
std::string FormatByteCount(double bytes);

}  // namespace wick::tool
