// Holds a QP to the rate that its congestion control asks for.
#pragma once

#include "core/timer.h"
#include "wick/emu/congestion.h"

namespace wick::emu::internal {

class Engine;
class Qp;

class Throttle {
 public:
  Throttle(Engine& engine, Qp& qp, std::unique_ptr<RateControl> control, double line_rate);

  void OnNotification();
  void OnSent(uint64_t bytes);

 private:
  void Follow();

  Engine& engine_;
  Qp& qp_;
  const std::unique_ptr<RateControl> control_;
  const double line_rate_;
  uint64_t limit_ = 0;  // As the scheduler was last told. Zero is none.
  Timer timer_;
};

}  // namespace wick::emu::internal
