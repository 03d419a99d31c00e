// The segments that a connection sends.
#include "wick/internal/tcp_core/connection.h"

namespace wick::internal::tcp {
namespace {

bool SendHeaders(const Path& path, const Segment& segment, Output& output) {
  return output.Send(WriteHeaders(path, segment, 0, output.buffer().data()), {});
}

}  // namespace

void Refuse(const Path& path, const Segment& segment, Output& output) {
  if (segment.Has(kReset)) return;
  // If the output is full, the peer's next try gets the answer.
  SendHeaders(path,
              segment.Has(kAck)
                  ? Segment{.sequence = segment.ack, .flags = kReset}
                  : Segment{.ack = segment.sequence + segment.length(), .flags = kReset | kAck},
              output);
}

Segment Connection::HeaderAt(Offset start) {
  const bool is_syn = start == 0 && !is_open();
  Segment segment = {.sequence = first_ + static_cast<uint32_t>(start),
                     .window = receiver_.Advertise(is_syn)};
  if (state_ != TcpState::kSynSent) {
    segment.flags = kAck;
    segment.ack = peer_first_ + static_cast<uint32_t>(receiver_.next());
  }
  if (!is_syn) return segment;
  segment.flags |= kSyn;
  segment.mss = options_.mss;
  segment.permits_sack = has_sack_;
  if (scales_) segment.window_scale = receiver_.wanted_scale();
  return segment;
}

Segment Connection::NextHeader() { return HeaderAt(sender_.sent()); }

void Connection::OnAckSent() {
  owes_ack_ = false;
  ack_at_ = kNever;
  unacked_bytes_ = 0;
}

void Connection::OnSentImmediately(size_t size, uint64_t segments, Time now) {
  sender_.OnSentImmediately(static_cast<Offset>(size), now);
  counters_.segments_sent += segments;
  // Such a segment has no options, so a SACK that is owed still is.
  if (!receiver_.has_gaps()) OnAckSent();
}

bool Connection::SendBare(Segment segment, Output& output) {
  if (!SendHeaders(path_, segment, output)) return false;
  ++counters_.segments_sent;
  return true;
}

bool Connection::SendRange(Range range, Segment& segment, Output& output) {
  if (sender_.IsFin(range.end - 1)) {
    segment.flags |= kFin;
    --range.end;
  }
  if (segment.Has(kSyn) || range.size() == 0) return SendBare(segment, output);
  if (range.end == sender_.end()) segment.flags |= kPush;
  const MutableBytes frame = output.buffer();
  const size_t header = WriteHeaders(path_, segment, range.size(), frame.data());
  sender_.Read(range.start, frame.subspan(header, range.size()));
  if (!output.Send(header + range.size(),
                   {id_, static_cast<uint64_t>(range.end - 1), range.start < sender_.sent()})) {
    return false;
  }
  ++counters_.segments_sent;
  return true;
}

bool Connection::Transmit(Time now, Output& output) {
  Settle(now);
  if (state_ == TcpState::kClosed) {
    const Segment reset = {.sequence = first_ + static_cast<uint32_t>(sender_.sent()),
                           .ack = peer_first_ + static_cast<uint32_t>(receiver_.next()),
                           .flags = kReset | kAck};
    if (owes_reset_ && SendBare(reset, output)) owes_reset_ = false;
    return !owes_reset_;
  }
  // A probe repeats a number that is already acknowledged, which the peer must answer.
  if (owes_probe_ && SendBare(HeaderAt(sender_.acked() - 1), output)) owes_probe_ = false;
  // Only a bare ACK has SACK blocks, so that data always fits a whole segment.
  if (owes_ack_ && receiver_.has_gaps()) {
    Segment ack = NextHeader();
    if (has_sack_) receiver_.ListSacks(peer_first_, ack);
    if (SendBare(ack, output)) OnAckSent();
  }
  std::optional<Range> range;
  while ((range = sender_.Next())) {
    Segment segment = HeaderAt(range->start);
    if (!SendRange(*range, segment, output)) break;
    sender_.OnSent(*range, now);
    if (!receiver_.has_gaps()) OnAckSent();
  }
  if (owes_ack_ && SendBare(NextHeader(), output)) OnAckSent();
  if (range || owes_ack_ || owes_probe_) return false;
  sender_.Watch(now);
  return true;
}

}  // namespace wick::internal::tcp
