// Where each node of a topology is drawn: in rows if it is a tree, and otherwise round a ring.
#pragma once

#include "wick/emu/topology.h"

namespace wick::tool {

struct Placement {
  static constexpr double kWidth = 1100;

  struct Spot {
    double x, y;
    double room;  // How far away its neighbours are drawn.
  };

  static Placement Of(const emu::Topology& topology);

  std::vector<Spot> spots;  // By node.
  double height;
  bool is_ring;
};

}  // namespace wick::tool
