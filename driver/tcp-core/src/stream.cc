#include "wick/internal/tcp_core/stream.h"

namespace wick::internal::tcp {

bool RangeSet::Add(Range range) {
  Range *const begin = ranges_.data(), *const end = begin + count_;
  // It merges with those from `first` up to `after`.
  Range* const first = std::ranges::lower_bound(begin, end, range.start, {}, &Range::end);
  Range* const after = std::ranges::upper_bound(first, end, range.end, {}, &Range::start);
  if (first != after) {
    range = {std::min(range.start, first->start), std::max(range.end, after[-1].end)};
  } else if (count_ == ranges_.size()) {
    return false;
  }
  std::memmove(first + 1, after, (end - after) * sizeof(Range));
  *first = range;
  count_ = count_ + 1 - (after - first);
  return true;
}

void RangeSet::EraseBefore(Offset offset) {
  Range *const begin = ranges_.data(), *const end = begin + count_;
  Range* const kept = std::ranges::upper_bound(begin, end, offset, {}, &Range::end);
  count_ = end - kept;
  std::memmove(begin, kept, count_ * sizeof(Range));
  if (count_ != 0) begin->start = std::max(begin->start, offset);
}

Offset RangeSet::Missing(Range range) const {
  Offset missing = std::max<Offset>(range.size(), 0);
  for (const Range& each : ranges()) {
    missing -=
        std::max<Offset>(std::min(each.end, range.end) - std::max(each.start, range.start), 0);
  }
  return missing;
}

Range RangeSet::FirstGap(Range range) const {
  for (const Range& each : ranges()) {
    if (each.start > range.start) return {range.start, std::min(range.end, each.start)};
    range.start = std::max(range.start, each.end);
  }
  return range;
}

}  // namespace wick::internal::tcp
