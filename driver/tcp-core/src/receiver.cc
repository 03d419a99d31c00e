#include "wick/internal/tcp_core/receiver.h"

namespace wick::internal::tcp {

Receiver::Receiver(const TcpOptions& options, TcpCounters& counters)
    : counters_(counters), ring_(options.receive_buffer) {}

uint8_t Receiver::wanted_scale() const {
  const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(ring_.capacity())));
  return std::clamp<int>(bits - 16, 0, kLargestWindowScale);
}

void Receiver::Agree(Offset mss, bool scales) {
  mss_ = mss;
  scale_ = scales ? wanted_scale() : 0;
}

void Receiver::Discard() {
  read_ = end_;
  view_ = {};
  ring_.Free();
}

bool Receiver::Take(Offset start, Bytes bytes, bool has_fin) {
  const Offset end = start + std::ssize(bytes);
  const Offset furthest = ahead_.empty() ? end_ : ahead_.ranges().back().end;
  if (has_fin && !fin_ && end >= furthest && end <= limit()) fin_ = end;
  const Range fresh = {std::max(start, end_), std::min(end, fin_.value_or(limit()))};
  const bool is_early = start > end_;
  counters_.out_of_order += is_early ? 1 : 0;
  if (fresh.size() <= 0) return false;
  const Bytes data = bytes.subspan(fresh.start - start, fresh.size());
  if (is_early) {
    if (ahead_.Add(fresh)) ring_.Write(fresh.start, data);
    latest_ahead_ = fresh.start;
    return false;
  }
  const bool fills_gap = !ahead_.empty();
  if (unread() == 0 && !fills_gap) {
    view_ = data;
  } else {
    ring_.Write(fresh.start, data);
  }
  end_ = ahead_.FirstGap({fresh.end, limit()}).start;
  ahead_.EraseBefore(end_);
  counters_.bytes_received = end_ - 1;
  return !fills_gap && !has_fin && data.size() == bytes.size();
}

void Receiver::Keep() {
  if (!view_.empty()) ring_.Write(read_, std::exchange(view_, {}));
}

bool Receiver::Consume(size_t size) {
  read_ += static_cast<Offset>(size);
  if (!view_.empty()) view_ = view_.subspan(size);
  const Offset offered = window_end_ - end_;
  const Offset possible = std::min(limit() - end_, Offset{UINT16_MAX} << scale_);
  return !has_ended() && possible - offered >= least_opening() && possible >= 2 * offered;
}

uint16_t Receiver::Advertise(bool is_syn) {
  const int scale = is_syn ? 0 : scale_;
  const Offset furthest = std::min(limit(), end_ + (Offset{UINT16_MAX} << scale));
  if (furthest - window_end_ >= least_opening()) window_end_ = furthest;
  return std::clamp<Offset>((window_end_ - end_) >> scale, 0, UINT16_MAX);
}

void Receiver::ListSacks(uint32_t first, Segment& segment) const {
  const auto is_latest = [this](const Range& range) {
    return range.start <= latest_ahead_ && latest_ahead_ < range.end;
  };
  for (const bool wants_latest : {true, false}) {
    for (auto each = ahead_.ranges().rbegin(); each != ahead_.ranges().rend(); ++each) {
      if (is_latest(*each) != wants_latest || segment.sack_count == Segment::kMostBlocks) continue;
      segment.sacks[segment.sack_count++] = {first + static_cast<uint32_t>(each->start),
                                             first + static_cast<uint32_t>(each->end)};
    }
  }
}

void Receiver::Describe(TcpInfo& info) const {
  info.receive_window = std::max<Offset>(window_end_ - end_, 0);
  info.unread = unread();
}

}  // namespace wick::internal::tcp
