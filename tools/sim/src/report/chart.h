// A chart of lines, as SVG with its legend.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace wick::tool {

struct Chart {
  struct Axis {
    double unit;  // Its marks are round multiples of this, or of a thousandth or a thousand of it.
    std::function<std::string(double)> label;
  };
  struct Line {
    std::string name;
    std::vector<std::pair<double, double>> points;
  };

  std::string ToHtml() const;

  std::string id, title;
  Axis x, y;
  std::vector<Line> lines;
};

}  // namespace wick::tool
