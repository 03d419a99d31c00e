// What is to happen, in picoseconds, since a short packet passes a fast link in under a nanosecond.
#pragma once

#include <optional>
#include <queue>
#include <tuple>

#include "wick/emu/time.h"

namespace wick::emu::internal {

using Picoseconds = std::chrono::duration<int64_t, std::pico>;

template <class Event>
class TimedEvents {
 public:
  Time now() const { return ToTime(now_); }
  Time NextDeadline() const { return entries_.empty() ? kNever : ToTime(entries_.top().at); }

  void After(Picoseconds delay, const Event& event) {
    entries_.push({now_ + delay, added_++, event});
  }

  // Moves the clock to the next event and gives that, or else moves it to `limit`.
  std::optional<Event> TakeDue(Time limit) {
    if (entries_.empty()) {
      epoch_ = std::max(now(), limit);
      now_ = {};
      return std::nullopt;
    }
    if (NextDeadline() > limit) {
      now_ = std::max<Picoseconds>(now_, limit - epoch_);
      return std::nullopt;
    }
    const Entry entry = entries_.top();
    entries_.pop();
    now_ = entry.at;
    return entry.event;
  }

 private:
  struct Entry {
    bool operator>(const Entry& other) const {
      return std::tie(at, serial) > std::tie(other.at, other.serial);
    }

    Picoseconds at;
    uint64_t serial;  // Events of one time keep their order.
    Event event;
  };

  Time ToTime(Picoseconds time) const { return epoch_ + std::chrono::ceil<Time>(time); }

  // Picoseconds count from the last idle moment, since 64 bits hold only 106 days of them.
  Time epoch_{};
  Picoseconds now_{};
  uint64_t added_ = 0;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> entries_;
};

}  // namespace wick::emu::internal
