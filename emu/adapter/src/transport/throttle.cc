#include "transport/throttle.h"

#include "transport/engine.h"

namespace wick::emu::internal {

Throttle::Throttle(Engine& engine, Qp& qp, std::unique_ptr<RateControl> control, double line_rate)
    : engine_(engine),
      qp_(qp),
      control_(std::move(control)),
      line_rate_(line_rate),
      timer_(engine.core.timers, [this] {
        control_->OnDeadline(engine_.core.now);
        Follow();
      }) {}

void Throttle::OnNotification() {
  control_->OnNotification(engine_.core.now);
  Follow();
}

void Throttle::OnSent(uint64_t bytes) {
  if (limit_ == 0) return;
  control_->OnSent(engine_.core.now, bytes);
  Follow();
}

void Throttle::Follow() {
  constexpr double kLeastRate = 1e3;
  const double rate = control_->bits_per_second();
  const uint64_t limit = rate < line_rate_ ? static_cast<uint64_t>(std::max(rate, kLeastRate)) : 0;
  if (std::exchange(limit_, limit) != limit) engine_.scheduler.ThrottleTo(qp_, limit);
  timer_.Arm(std::max(control_->deadline(), engine_.core.now + 1ns));
}

}  // namespace wick::emu::internal
