#include "report/chart.h"

#include <cmath>

#include "absl/strings/str_format.h"
#include "wick/internal/options/html.h"

namespace wick::tool {
namespace {

constexpr double kLeft = 76, kRight = 500, kTop = 10, kBottom = 200;
// Beyond this many lines, the colours repeat and a legend would not help.
constexpr size_t kColours = 8;

// From zero to a round number, in at most five steps.
struct Scale {
  Scale(double most, double unit) {
    const double rough = (most > 0 ? most : unit) / 5;
    const double magnitude = std::pow(unit, std::floor(std::log(2 * rough) / std::log(unit)));
    step = magnitude * std::pow(10, std::floor(std::log10(rough / magnitude)));
    const double times = rough / step;
    step *= times <= 1.001 ? 1 : times <= 2.002 ? 2 : times <= 5.005 ? 5 : 10;
    steps = std::max(1, static_cast<int>(std::ceil(most / step - 0.01)));
  }
  double ShareOf(double value) const { return value / (step * steps); }

  double step;
  int steps;
};

}  // namespace

std::string Chart::ToHtml() const {
  double widest = 0, highest = 0;
  for (const Line& line : lines) {
    for (const auto& [at, value] : line.points) {
      widest = std::max(widest, at);
      highest = std::max(highest, value);
    }
  }
  const Scale across(widest, x.unit), up(highest, y.unit);
  const auto left = [&](double at) { return kLeft + (kRight - kLeft) * across.ShareOf(at); };
  const auto top = [&](double value) { return kBottom - (kBottom - kTop) * up.ShareOf(value); };

  std::string html = absl::StrFormat(
      R"(<figure id="%s"><figcaption>%s</figcaption><svg class="chart" viewBox="0 0 530 226" role="img">)",
      id, AsHtml(title));
  for (int mark = 0; mark <= up.steps; ++mark) {
    absl::StrAppendFormat(
        &html, R"(<path d="M%g %.1fH%g"/><text x="%g" y="%.1f" text-anchor="end">%s</text>)", kLeft,
        top(mark * up.step), kRight, kLeft - 6, top(mark * up.step) + 4,
        mark == 0 ? "0" : y.label(mark * up.step));
  }
  for (int mark = 0; mark <= across.steps; ++mark) {
    absl::StrAppendFormat(&html, R"(<text x="%.1f" y="%g" text-anchor="middle">%s</text>)",
                          left(mark * across.step), kBottom + 18,
                          mark == 0 ? "0" : x.label(mark * across.step));
  }
  std::string legend;
  for (size_t index = lines.size(); index-- > 0;) {
    absl::StrAppendFormat(&html, R"(<polyline class="c%d" points=")", index % kColours);
    for (const auto& [at, value] : lines[index].points) {
      absl::StrAppendFormat(&html, "%.1f,%.1f ", left(at), top(value));
    }
    absl::StrAppendFormat(&html, R"("><title>%s</title></polyline>)", AsHtml(lines[index].name));
    legend.insert(0, absl::StrFormat(R"(<li><i class="c%d"></i>%s</li>)", index % kColours,
                                     AsHtml(lines[index].name)));
  }
  const bool has_legend = lines.size() > 1 && lines.size() <= kColours;
  return html + "</svg>" + (has_legend ? "<ul>" + legend + "</ul>" : "") + "</figure>\n";
}

}  // namespace wick::tool
