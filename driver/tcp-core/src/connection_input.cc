// What a connection does with an arriving segment: RFC 9293 3.10.7, with the checks of RFC 5961.
#include "absl/strings/str_format.h"
#include "wick/internal/tcp_core/connection.h"

namespace wick::internal::tcp {
namespace {

constexpr uint16_t kDefaultMss = 536;
// Two ends that disagree would otherwise answer each other's ACKs for ever.
constexpr Time kBetweenChallenges = std::chrono::milliseconds(100);

}  // namespace

void Connection::OnSyn(const Segment& syn) {
  state_ = TcpState::kSynReceived;
  peer_first_ = syn.sequence;
  has_sack_ = syn.permits_sack;
  scales_ = syn.window_scale.has_value();
  peer_scale_ = syn.window_scale.value_or(0);
  const Offset mss = std::clamp(syn.mss.value_or(kDefaultMss), kSmallestMss, options_.mss);
  sender_.Agree(mss, has_sack_);
  receiver_.Agree(mss, scales_);
}

bool Connection::YieldsTo(const Segment& segment) const {
  return state_ == TcpState::kTimeWait && (segment.flags & (kSyn | kAck | kReset)) == kSyn &&
         Unwrap(segment.sequence, peer_first_, receiver_.next()) > receiver_.next();
}

bool Connection::ReceiveWhileSynSent(const Segment& segment, Time now) {
  const bool is_answer = segment.Has(kAck);
  if (is_answer && (segment.ack != first_ + 1 || sender_.sent() == 0)) return false;
  if (segment.Has(kReset)) {
    if (!is_answer) return true;
    Close(absl::UnavailableError(absl::StrFormat("%s:%d refused the connection",
                                                 FormatGid(Ipv4Gid(path_.remote.address)),
                                                 path_.remote.port)));
  } else if (segment.Has(kSyn)) {
    OnSyn(segment);
    // Without an ACK, both ends are opening at once.
    is_answer ? TakeAck(segment, 0, now) : sender_.RepeatSyn();
    owes_ack_ = is_answer;
    Settle(now);
  }
  return true;
}

bool Connection::Receive(const Segment& segment, Time now) {
  ++counters_.segments_received;
  if (state_ == TcpState::kClosed) return false;
  if (state_ == TcpState::kSynSent) return ReceiveWhileSynSent(segment, now);
  const Offset start = Unwrap(segment.sequence, peer_first_, receiver_.next());
  const Offset ack = Unwrap(segment.ack, first_, sender_.acked());
  if (segment.Has(kReset)) {
    OnReset(start, now);
    return true;
  }
  const bool repeats_syn = segment.Has(kSyn) && start == 0 && !is_open();
  if (repeats_syn && !segment.Has(kAck)) {
    sender_.RepeatSyn();
    return true;
  }
  const bool has_fresh_end =
      start < receiver_.next() && start + segment.length() > receiver_.next();
  if (!repeats_syn && (segment.Has(kSyn) || !(has_fresh_end || receiver_.IsInWindow(start)))) {
    OnUnacceptable(segment, start, now);
    return true;
  }
  if (!segment.Has(kAck)) return true;
  if (!is_open() && (ack != 1 || sender_.sent() == 0)) return false;
  if (!sender_.CouldBeAcknowledged(ack)) {
    Challenge(now);
    return true;
  }
  TakeAck(segment, start, now);
  if (!repeats_syn && segment.length() != 0) TakeData(segment, start, now);
  Settle(now);
  return true;
}

void Connection::OnReset(Offset start, Time now) {
  // A stray reset must not cut TIME-WAIT short (RFC 1337).
  if (state_ == TcpState::kTimeWait || !receiver_.IsInWindow(start)) return;
  if (start != receiver_.next()) return Challenge(now);
  // A peer that has had all, and said all, may forget the connection before our last ACK comes.
  const bool is_over = receiver_.has_ended() && has_delivered_all();
  Close(is_over ? absl::OkStatus() : absl::AbortedError("the peer reset the connection"));
}

void Connection::OnUnacceptable(const Segment& segment, Offset start, Time now) {
  // A retransmission, a window probe and a keep-alive all lie just behind the window.
  const bool is_old =
      segment.Has(kSyn)
          ? start == 0 && segment.Has(kAck)
          : start < receiver_.next() && (segment.length() != 0 || start == receiver_.next() - 1);
  if (!is_old) return Challenge(now);
  counters_.duplicates += segment.length() != 0 ? 1 : 0;
  owes_ack_ = true;
}

void Connection::Challenge(Time now) {
  if (now < may_challenge_at_) return;
  may_challenge_at_ = now + kBetweenChallenges;
  ++counters_.challenge_acks;
  owes_ack_ = true;
}

void Connection::TakeAck(const Segment& segment, Offset start, Time now) {
  if (!is_open()) {
    sender_.Open();
    receiver_.Open();
  }
  const Offset before = sender_.acked();
  std::array<Range, Segment::kMostBlocks> sacks;
  for (size_t i = 0; i < segment.sack_count; ++i) {
    sacks[i] = {Unwrap(segment.sacks[i].start, first_, before),
                Unwrap(segment.sacks[i].end, first_, before)};
  }
  sender_.OnFeedback({.ack = Unwrap(segment.ack, first_, before),
                      .window = Offset{segment.window} << (segment.Has(kSyn) ? 0 : peer_scale_),
                      .place = start,
                      .is_bare = segment.length() == 0,
                      .sacks = std::span(sacks).first(segment.sack_count)},
                     now);
  const bool makes_progress = sender_.acked() != before;
  has_news_ |= makes_progress;
  quiet_since_ = now;
  // A reader may stall for as long as it likes, unless nobody here waits for it any more.
  if (makes_progress || sender_.is_drained() || (sender_.is_window_closed() && !is_abandoned_)) {
    unanswered_ = 0;
  }
}

void Connection::TakeData(const Segment& segment, Offset start, Time now) {
  if (is_abandoned_ && !receiver_.has_ended() &&
      start + std::ssize(segment.payload) > receiver_.next()) {
    return Abort(absl::CancelledError("data came after it was abandoned"));
  }
  const Offset before = receiver_.next();
  const bool may_wait = receiver_.Take(start, segment.payload, segment.Has(kFin));
  has_news_ |= receiver_.next() != before;
  // Every second full segment is acknowledged at once (RFC 5681 4.2).
  largest_payload_ = std::max({largest_payload_, segment.payload.size(), size_t{kDefaultMss}});
  unacked_bytes_ += segment.payload.size();
  owes_ack_ |= !may_wait || unacked_bytes_ > largest_payload_;
  ack_at_ = std::min(ack_at_, now + absl::ToChronoNanoseconds(options_.ack_delay));
}

}  // namespace wick::internal::tcp
