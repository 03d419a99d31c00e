// The receiving half of a connection: bytes in order, and the window that invites more.
#pragma once

#include "wick/driver/tcp_info.h"
#include "wick/internal/tcp_core/segment.h"
#include "wick/internal/tcp_core/stream.h"

namespace wick::internal::tcp {

class Receiver {
 public:
  Receiver(const TcpOptions& options, TcpCounters& counters);

  // The shift that lets a window field describe the whole buffer (RFC 7323).
  uint8_t wanted_scale() const;
  // The peer's SYN has come.
  void Agree(Offset mss, bool scales);
  void Open() { ring_.Allocate(); }
  // Throws away what is unread, with the buffer.
  void Discard();

  // RCV.NXT.
  Offset next() const { return end_ + (has_ended() ? 1 : 0); }
  // Whether a segment that starts here could hold anything that there is room for.
  bool IsInWindow(Offset start) const { return start >= next() && start <= limit(); }
  bool has_ended() const { return fin_ == end_; }
  bool has_gaps() const { return !ahead_.empty(); }

  // True if all of it was new and in order, so that its ACK can wait. Such bytes are only viewed,
  // unless older ones are unread, and Keep must be called before they change.
  bool Take(Offset start, Bytes bytes, bool has_fin);
  // Copies what is still viewed.
  void Keep();

  Offset unread() const { return end_ - read_; }
  Bytes Peek() const {
    return view_.empty() && unread() != 0 ? ring_.Piece(read_, unread()) : view_;
  }
  // True if the peer should be told of the room that this makes.
  bool Consume(size_t size);

  // The window field for the next segment. That of a SYN is not scaled.
  uint16_t Advertise(bool is_syn);
  // The ranges that have come out of order, the latest first (RFC 2018 4). `first` is the peer's
  // first sequence number.
  void ListSacks(uint32_t first, Segment& segment) const;
  void Describe(TcpInfo& info) const;

 private:
  Offset limit() const { return read_ + ring_.capacity(); }
  // The window opens only by this much or more, so that it invites no slivers (RFC 9293 3.8.6).
  Offset least_opening() const { return std::min(mss_, ring_.capacity() / 2); }

  TcpCounters& counters_;
  ByteRing ring_;
  Offset mss_ = 1;
  uint8_t scale_ = 0;
  Offset read_ = 1, end_ = 1;  // Of the bytes that are in order.
  Bytes view_;                 // If not empty, it has all of those.
  RangeSet ahead_;
  Offset latest_ahead_ = 0;
  std::optional<Offset> fin_;
  Offset window_end_ = 1;
};

}  // namespace wick::internal::tcp
