#include "port_attendant.h"

namespace wick::internal {

void PortAttendant::Add(std::weak_ptr<Chore> chore) {
  const std::lock_guard guard(mutex_);
  std::erase_if(ports_, [](const std::weak_ptr<Chore>& each) { return each.expired(); });
  ports_.push_back(std::move(chore));
}

std::vector<std::shared_ptr<Chore>> PortAttendant::Ports() {
  std::vector<std::shared_ptr<Chore>> living;
  const std::lock_guard guard(mutex_);
  for (const std::weak_ptr<Chore>& each : ports_) {
    if (std::shared_ptr<Chore> port = each.lock()) living.push_back(std::move(port));
  }
  return living;
}

absl::Time PortAttendant::Serve() {
  const std::vector<std::shared_ptr<Chore>> ports = Ports();
  if (ports.empty()) return absl::InfiniteFuture();
  bool was_busy = false;
  for (const std::shared_ptr<Chore>& port : ports) was_busy |= port->TryToServe();
  // One port's answer may be another's work.
  const emu::Time next = was_busy ? host_->now() : host_->NextEvent();
  return next == emu::kNever ? absl::InfiniteFuture() : absl::UnixEpoch() + absl::FromChrono(next);
}

bool PortAttendant::Run(absl::Duration duration, bool until_idle) {
  constexpr absl::Duration kLongestRun = absl::Hours(500'000);  // Well within the clock's range.
  const auto now = [this] { return absl::UnixEpoch() + absl::FromChrono(host_->now()); };
  duration = std::min(duration, kLongestRun);
  // The ports have timers of their own, of which the fabric knows nothing.
  const absl::Duration longest_step = std::max(absl::Milliseconds(100), duration / 1000);
  host_->RunFor({});  // A replay that starts moves the clock to its first frame.
  for (const absl::Time end = now() + duration;;) {
    const absl::Time next = Serve();
    if (until_idle && next == absl::InfiniteFuture()) return true;
    if (next > end && now() >= end) return false;
    host_->RunFor(absl::ToChronoNanoseconds(std::min(std::min(next, end) - now(), longest_step)));
  }
}

}  // namespace wick::internal
