// What is to happen, in picoseconds, since a short packet passes a fast link in under a nanosecond.
#pragma once

#include <deque>
#include <optional>
#include <queue>
#include <unordered_map>

#include "wick/emu/time.h"

namespace wick::emu::internal {

using Picoseconds = std::chrono::duration<int64_t, std::pico>;

// Events of one delay fall due in the order in which they were added, and a fabric has few delays.
// So each delay has a plain queue, and only the heads of those are sorted.
template <class Event>
class TimedEvents {
 public:
  Time now() const { return ToTime(now_); }
  Time NextDeadline() const { return heads_.empty() ? kNever : ToTime(heads_.top().due.first); }

  void After(Picoseconds delay, const Event& event) {
    Line& line = lines_[delay.count()];
    line.push_back({{now_ + delay, added_++}, event});
    if (line.size() == 1) heads_.push({line.front().due, &line});
  }

  // Moves the clock to the next event and gives that, or else moves it to `limit`.
  std::optional<Event> TakeDue(Time limit) {
    if (heads_.empty()) {
      epoch_ = std::max(now(), limit);
      now_ = {};
      return std::nullopt;
    }
    if (NextDeadline() > limit) {
      now_ = std::max<Picoseconds>(now_, limit - epoch_);
      return std::nullopt;
    }
    Line* const line = heads_.top().line;
    heads_.pop();
    const Entry entry = line->front();
    line->pop_front();
    if (!line->empty()) heads_.push({line->front().due, line});
    now_ = entry.due.first;
    return entry.event;
  }

 private:
  using Due = std::pair<Picoseconds, uint64_t>;  // The serial number orders events of one time.
  struct Entry {
    Due due;
    Event event;
  };
  using Line = std::deque<Entry>;
  struct Head {
    bool operator>(const Head& other) const { return due > other.due; }

    Due due;
    Line* line;
  };

  Time ToTime(Picoseconds time) const { return epoch_ + std::chrono::ceil<Time>(time); }

  // Picoseconds count from the last idle moment, since 64 bits hold only 106 days of them.
  Time epoch_{};
  Picoseconds now_{};
  uint64_t added_ = 0;
  std::unordered_map<int64_t, Line> lines_;  // By delay.
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads_;
};

}  // namespace wick::emu::internal
