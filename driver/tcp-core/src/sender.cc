#include "wick/internal/tcp_core/sender.h"

namespace wick::internal::tcp {
namespace {

constexpr Offset kDuplicateThreshold = 3;

}  // namespace

Sender::Sender(const TcpOptions& options, TcpCounters& counters)
    : counters_(counters),
      ring_(options.send_buffer),
      congestion_(mss_, ring_.capacity()),
      round_trip_(absl::ToChronoNanoseconds(options.min_rto)) {}

void Sender::Agree(Offset mss, bool has_sack) {
  mss_ = mss;
  has_sack_ = has_sack;
  congestion_ = CongestionWindow(mss, ring_.capacity());
}

void Sender::Stop() {
  ring_.Free();
  deadline_ = kNever;
}

size_t Sender::Write(Bytes bytes) {
  bytes = bytes.first(std::min<size_t>(bytes.size(), room()));
  ring_.Write(end_, bytes);
  end_ += std::ssize(bytes);
  return bytes.size();
}

// The "pipe" of RFC 6675. Without SACK, each duplicate ACK stands for a segment that has arrived.
Offset Sender::InFlight() const {
  if (phase_ == Phase::kOpen && duplicate_acks_ == 0 && sacked_.empty()) return sent_ - acked_;
  const Offset bytes = sacked_.Missing({acked_, resent_}) +
                       sacked_.Missing({std::max({acked_, resent_, lost_end_}), sent_});
  return has_sack_ ? bytes : std::max<Offset>(bytes - duplicate_acks_ * mss_, 0);
}

MutableBytes Sender::SpaceForImmediate() const {
  if (sent_ != end_) return {};
  const Offset allowed = std::min({room(), window_end_ - sent_, congestion_.bytes() - InFlight()});
  return ring_.Piece(end_, std::max<Offset>(allowed, 0));
}

void Sender::OnSentImmediately(Offset size, Time now) {
  end_ += size;
  OnSent({sent_, end_}, now);
}

// The FIN needs no room in a window, and rides on the last byte.
Range Sender::WithFin(Range data) const {
  return {data.start, data.end + (IsFin(data.end) ? 1 : 0)};
}

std::optional<Range> Sender::Next() const {
  if (acked_ == 0) {
    return sent_ == 0 || resent_ < lost_end_ ? std::optional(Range{0, 1}) : std::nullopt;
  }
  const Offset allowed = congestion_.bytes() - InFlight();
  if (const Range lost = sacked_.FirstGap({std::max(acked_, resent_), lost_end_});
      lost.size() > 0) {
    const Offset size = std::min(lost.size(), mss_);
    // The oldest goes whatever the window, as nothing else would restart the flow of ACKs.
    if (lost.start != acked_ && size > allowed) return std::nullopt;
    return Range{lost.start, lost.start + size};
  }
  if (sent_ >= end_) return IsFin(sent_) ? std::optional(WithFin({sent_, sent_})) : std::nullopt;
  const Offset wanted = std::min(end_ - sent_, mss_);
  const Offset size = std::min({wanted, window_end_ - sent_, allowed});
  // A sliver of a window waits for more, unless no ACK is due that could bring it (RFC 9293 3.8.6).
  if (size <= 0 || (size < wanted && sent_ != acked_ && size < widest_ / 2)) return std::nullopt;
  return WithFin({sent_, sent_ + size});
}

void Sender::OnSent(Range range, Time now) {
  if (range.start < sent_) {
    ++counters_.retransmits;
    resent_ = range.end;
    sent_at_resend_ = sent_;
    timed_.reset();  // Karn's rule: nobody can tell which copy an ACK is for.
    if (range.start == acked_) deadline_ = kNever;
  } else {
    if (sent_ == acked_) deadline_ = kNever;  // Until now it ran for a closed window, if at all.
    counters_.bytes_sent = std::min(range.end, end_) - 1;
    sent_ = range.end;
    if (!timed_ && phase_ == Phase::kOpen) timed_ = {sent_, now};
  }
  Watch(now);
}

void Sender::Watch(Time now) {
  if (deadline_ == kNever && !is_drained()) deadline_ = now + round_trip_.timeout();
}

void Sender::OnNewAck(Offset ack, Time now) {
  if (timed_ && ack >= timed_->first) round_trip_.Measure(now - std::exchange(timed_, {})->second);
  const Offset size = ack - std::exchange(acked_, ack);
  sacked_.EraseBefore(ack);
  if (phase_ != Phase::kFastRecovery && ack > 1) congestion_.OnAcknowledged(size);
  if (ack >= recovery_end_) phase_ = Phase::kOpen;
  duplicate_acks_ =
      phase_ == Phase::kFastRecovery ? std::max<Offset>(duplicate_acks_ - (size - 1) / mss_, 0) : 0;
  round_trip_.EndBackOff();
  deadline_ = kNever;
}

void Sender::NoteWindow(const Feedback& feedback) {
  if (feedback.place < window_place_) return;
  window_place_ = feedback.place;
  window_end_ = feedback.ack + feedback.window;
  widest_ = std::max(widest_, feedback.window);
}

void Sender::OnFeedback(const Feedback& feedback, Time now) {
  if (feedback.ack < acked_) return;
  bool is_duplicate = !has_sack_ && feedback.is_bare && feedback.ack == acked_ && acked_ != sent_ &&
                      feedback.ack + feedback.window == window_end_;
  if (feedback.ack > acked_) OnNewAck(feedback.ack, now);
  for (const Range& block : feedback.sacks) {
    // A block before the ACK reports a duplicate (RFC 2883), and one beyond what was sent is false.
    if (!has_sack_ || block.start <= acked_ || block.end > sent_) continue;
    if (sacked_.Missing(block) != 0 && sacked_.Add(block)) is_duplicate = true;
  }
  NoteWindow(feedback);
  // Forged duplicates must not open the window beyond what is really out.
  if (is_duplicate && (has_sack_ || duplicate_acks_ * mss_ < sent_ - acked_ + 2 * mss_)) {
    ++duplicate_acks_;
  }
  if (phase_ == Phase::kOpen && SuspectsLoss()) {
    ++counters_.fast_recoveries;
    congestion_.OnLoss(sent_ - acked_);
    phase_ = Phase::kFastRecovery;
    recovery_end_ = sent_;
    lost_end_ = resent_ = acked_;
  }
  if (phase_ != Phase::kOpen) MarkLost();
}

bool Sender::SuspectsLoss() const {
  if (duplicate_acks_ >= kDuplicateThreshold) return true;
  if (sacked_.empty()) return false;
  const Offset sacked = sent_ - acked_ - sacked_.Missing({acked_, sent_});
  // If the newest segment has come and nothing can follow, no more duplicates will (RFC 5827).
  const bool is_at_tail = sacked_.ranges().back().end == sent_ && !Next();
  return sacked > (kDuplicateThreshold - 1) * mss_ || is_at_tail;
}

void Sender::MarkLost() {
  if (sacked_.empty()) {
    // An ACK for part of what was out shows the next hole (RFC 6582).
    lost_end_ = std::max(lost_end_, std::min(acked_ + mss_, recovery_end_));
    return;
  }
  const Range& newest = sacked_.ranges().back();
  lost_end_ = std::max(lost_end_, newest.start);
  // Segments that went after the latest retransmission have arrived without it.
  if (newest.end > sent_at_resend_ + (kDuplicateThreshold - 1) * mss_) resent_ = acked_;
}

bool Sender::OnDeadline() {
  deadline_ = kNever;
  round_trip_.BackOff();
  if (sent_ == acked_) return true;
  ++counters_.timeouts;
  if (phase_ == Phase::kOpen) congestion_.OnLoss(sent_ - acked_);
  congestion_.OnTimeout();
  phase_ = Phase::kAfterTimeout;
  // The receiver may have thrown away what it had reported (RFC 2018 8).
  sacked_.Clear();
  duplicate_acks_ = 0;
  recovery_end_ = lost_end_ = sent_;
  resent_ = acked_;
  return false;
}

void Sender::Describe(TcpInfo& info) const {
  info.mss = mss_;
  info.has_sack = has_sack_;
  info.congestion_window = congestion_.bytes();
  info.send_window = std::max<Offset>(window_end_ - std::max<Offset>(acked_, 1), 0);
  info.unsent = end_ - std::clamp<Offset>(sent_, 1, end_);
  info.unacknowledged = std::clamp<Offset>(sent_, 1, end_) - std::clamp<Offset>(acked_, 1, end_);
  info.round_trip = absl::FromChrono(round_trip_.smoothed());
  info.rto = absl::FromChrono(round_trip_.timeout());
}

}  // namespace wick::internal::tcp
