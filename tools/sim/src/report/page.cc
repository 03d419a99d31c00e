#include "report/page.h"

#include "report/chart.h"
#include "report/drawing.h"
#include "wick/internal/options/html.h"

namespace wick::tool {
namespace {

constexpr char kReportHead[] = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2128; background: #fff; max-width: 72rem;
  margin: 1.5rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 1.6rem; }
h2 { margin: 1.6rem 0 .4rem; padding-bottom: .2rem; font-size: 1.15rem; border-bottom: 1px solid #d8dee4; }
p, dt, th, figure ul { color: #59636e; font-weight: normal; }
p { margin: .2rem 0; }
#failure { color: #a4262c; background: #fdeeee; padding: .6rem .8rem; margin: .8rem 0; }
dl { display: grid; grid-template-columns: repeat(auto-fill, minmax(9rem, 1fr)); gap: .6rem 1rem; }
dt { font-size: .85rem; }
dd { margin: 0; font-size: 1.15rem; font-weight: 600; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .15rem .8rem; text-align: right; white-space: nowrap; }
th:last-child, td:last-child { text-align: left; white-space: normal; }
svg { width: 100%; font-size: 11px; }
#fabric path { fill: none; }
#fabric text { text-anchor: middle; fill: #fff; pointer-events: none; }
.switch { fill: #24303f; }
.host { fill: #5f6f82; }
.scale { text-align: center; font-size: .85rem; }
.scale i { display: inline-block; width: 14rem; height: .6rem; }
section { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(28rem, 100%), 1fr)); gap: 1rem; }
figure { margin: 0; }
figcaption { font-weight: 600; }
figure ul { list-style: none; margin: 0; padding: 0; font-size: .8rem; columns: 2; }
figure i { display: inline-block; width: .9rem; margin: 0 .4rem .2rem 0; border-top: 3px solid; }
.chart path { stroke: #e3e8ee; }
.chart text { fill: #59636e; }
polyline { fill: none; stroke: currentColor; stroke-width: 1.5; stroke-linejoin: round; }
.c0 { color: #0b62a4; } .c1 { color: #d9601a; } .c2 { color: #1a8a5a; } .c3 { color: #b8237a; }
.c4 { color: #7457c5; } .c5 { color: #a88400; } .c6 { color: #2aa7c0; } .c7 { color: #66717e; }
</style>
)";

using Reading = std::function<double(const History::Sample& before, const History::Sample& now)>;

const Chart::Axis kTimeAxis = {1000, FormatSeconds};

// A sample tells of the time since the one before it, and is drawn at the middle of that.
Chart::Line OverTime(const Outcome& outcome, std::string name, const Reading& read) {
  Chart::Line line = {std::move(name), {}};
  const History::Sample start = {{}, std::vector<emu::Time>(outcome.links.size()), {}};
  const History::Sample* before = &start;
  for (const History::Sample& sample : outcome.history.samples()) {
    if (sample.at <= before->at) continue;
    line.points.emplace_back(std::chrono::duration<double>(sample.at + before->at).count() / 2,
                             read(*before, sample));
    before = &sample;
  }
  return line;
}

Chart::Line RateOverTime(const Outcome& outcome, std::string name,
                         const std::vector<size_t>& links) {
  return OverTime(outcome, std::move(name), [&](const auto& before, const auto& now) {
    double bits = 0;
    for (const size_t link : links) {
      bits += static_cast<double>((now.busy[link] - before.busy[link]).count()) *
              outcome.links[link].bits_per_second / 1e9;
    }
    return bits / static_cast<double>((now.at - before.at).count());
  });
}

Chart RateChart(std::string id, std::string title, std::vector<Chart::Line> lines) {
  const auto label = [](double gbps) {
    return gbps < 1000 ? absl::StrFormat("%g Gb/s", gbps) : absl::StrFormat("%g Tb/s", gbps / 1000);
  };
  return {std::move(id), std::move(title), kTimeAxis, {1000, label}, std::move(lines)};
}

std::vector<Chart> HostCharts(const Outcome& outcome) {
  constexpr size_t kMostSenders = 24;
  std::vector<size_t> sending;
  for (size_t link = 0; link < outcome.links.size(); ++link) {
    if (outcome.topology.nodes[outcome.links[link].node].is_adapter()) sending.push_back(link);
  }
  Chart all =
      RateChart("throughput", "What all hosts send", {RateOverTime(outcome, "All hosts", sending)});
  // A host that only acknowledges is no sender.
  uint64_t most = 0;
  for (const size_t link : sending) most = std::max(most, outcome.links[link].bytes);
  std::erase_if(sending, [&](size_t link) { return outcome.links[link].bytes <= most / 200; });
  const size_t count = std::min(sending.size(), kMostSenders);
  std::vector<Chart::Line> lines;
  for (size_t i = 0; i < count; ++i) {
    const size_t link = sending[i * sending.size() / count];
    lines.push_back(
        RateOverTime(outcome, LabelOf(outcome.topology.nodes[outcome.links[link].node]), {link}));
  }
  const std::string title = count < sending.size()
                                ? absl::StrFormat("What %d of the senders send", count)
                                : "What each sender sends";
  return {std::move(all), RateChart("senders", title, std::move(lines))};
}

Chart QueueChart(const Outcome& outcome) {
  constexpr size_t kQueues = 6;
  std::vector<std::pair<uint64_t, size_t>> longest;
  for (size_t link = 0; link < outcome.links.size(); ++link) {
    if (!outcome.topology.nodes[outcome.links[link].node].is_switch) continue;
    longest.emplace_back(~outcome.history.MostQueued(link), link);
  }
  std::ranges::sort(longest);
  Chart chart = {"queues", "The switches' longest queues", kTimeAxis, {1024, FormatByteCount}, {}};
  for (size_t i = 0; i < std::min(longest.size(), kQueues) && (i == 0 || ~longest[i].first != 0);
       ++i) {
    const size_t link = longest[i].second;
    chart.lines.push_back(OverTime(
        outcome, outcome.NameOf(link),
        [&](const auto&, const auto& now) { return static_cast<double>(now.queue_bytes[link]); }));
  }
  return chart;
}

Chart CompletionChart(const Outcome& outcome) {
  constexpr size_t kMostSteps = 200;
  const size_t flows = outcome.completions.size(), steps = std::min(flows, kMostSteps);
  Chart::Line line = {"Flows", {{0, 0}}};
  for (size_t step = 1; step <= steps; ++step) {
    const size_t done = flows * step / steps;
    const double time = std::chrono::duration<double>(outcome.completions[done - 1]).count();
    line.points.emplace_back(time, line.points.back().second);
    line.points.emplace_back(time, 100 * static_cast<double>(done) / static_cast<double>(flows));
  }
  const auto label = [](double percent) { return absl::StrFormat("%g%%", percent); };
  return {"completions", "Flows that took at most this long", kTimeAxis, {1000, label}, {line}};
}

std::string Heading(const Json& figures, const std::string& failure) {
  const auto text = [&](const char* key) { return AsHtml(figures[key].get<std::string>()); };
  std::string html = absl::StrFormat(
      "<title>%1$s on %2$s</title>\n<h1>%1$s on %2$s</h1>\n"
      "<p>%3$s, %4$s, %5$s routing, congestion control %6$s, seed %7$s. The times are those of "
      "Wick's "
      "model, not of real hardware.</p>\n",
      text("pattern"), text("topology"), FormatByteCount(figures["bytes"]),
      figures["link"] == "ib" ? "InfiniBand" : "RoCE", text("routing"), text("congestion"),
      figures["seed"].dump());
  if (!failure.empty()) html += R"(<p id="failure">The run failed: )" + AsHtml(failure) + "</p>\n";
  html += "<dl>\n";
  for (const SummaryLine& line : Summarize(figures)) {
    absl::StrAppendFormat(&html, "<div><dt>%s</dt><dd id=\"%s\">%s</dd></div>\n", AsHtml(line.name),
                          line.key, line.value);
  }
  return html + "</dl>\n";
}

std::string HottestTable(const Json& figures) {
  std::string html = "<table id=\"hottest\">\n";
  const char* cell = "th";
  for (const std::vector<std::string>& row : TabulateHottest(figures)) {
    html += "<tr>";
    for (const std::string& text : row)
      absl::StrAppendFormat(&html, "<%s>%s</%s>", cell, AsHtml(text), cell);
    html += "</tr>\n";
    cell = "td";
  }
  return html + "</table>\n";
}

}  // namespace

std::string ReportPage(const Outcome& outcome, const std::string& failure) {
  std::string html = kReportHead + Heading(outcome.figures, failure);
  html +=
      "<h2>Load on each cable</h2>\n" + DrawFabric(outcome) + "\n<h2>Over time</h2>\n<section>\n";
  for (const Chart& chart : HostCharts(outcome)) html += chart.ToHtml();
  html += QueueChart(outcome).ToHtml() + CompletionChart(outcome).ToHtml();
  return html + "</section>\n<h2>Hottest links</h2>\n" + HottestTable(outcome.figures) +
         "</html>\n";
}

}  // namespace wick::tool
