#include "wick/internal/network/timed_links.h"

#include "wick/internet.h"

namespace wick::emu::internal {

Time TimedLinks::Cross(Time now, Time& free_at, const Frame& frame) const {
  constexpr uint64_t kPreambleAndGap = 20;
  const uint64_t bits = 8 * (frame.bytes.size() + wick::internal::kFcsBytes + kPreambleAndGap);
  const uint64_t rate = timing_.bits_per_second;
  free_at = std::max(now, free_at) + Time((bits * 1'000'000'000 + rate - 1) / rate);
  return free_at + timing_.cable;
}

void TimedLinks::Send(Time now, Frame frame) {
  const Time stored = Cross(now, inward_[frame.source], frame);
  to_switch_.emplace(stored + timing_.switching, std::move(frame));
}

std::optional<TimedLinks::Frame> TimedLinks::TakeArrived(Time now) {
  // Frames leave the switch in the order in which they reached it, whoever sent first.
  while (!to_switch_.empty() && to_switch_.begin()->first <= now) {
    auto entry = to_switch_.extract(to_switch_.begin());
    entry.key() =
        Cross(entry.key(), outward_[fw::Load<Mac>(entry.mapped().bytes.data())], entry.mapped());
    to_port_.insert(std::move(entry));
  }
  if (to_port_.empty() || to_port_.begin()->first > now) return std::nullopt;
  return std::move(to_port_.extract(to_port_.begin()).mapped());
}

Time TimedLinks::NextDeadline() const {
  return std::min(to_switch_.empty() ? kNever : to_switch_.begin()->first,
                  to_port_.empty() ? kNever : to_port_.begin()->first);
}

}  // namespace wick::emu::internal
