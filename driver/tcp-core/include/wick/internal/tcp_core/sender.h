// The sending half of a connection: what to send next, and what has been lost.
#pragma once

#include "wick/driver/tcp_info.h"
#include "wick/internal/tcp_core/congestion.h"

namespace wick::internal::tcp {

class Sender {
 public:
  // What an arriving segment says of this direction.
  struct Feedback {
    Offset ack = 0;
    Offset window = 0;
    Offset place = 0;      // The segment's own, in the other stream.
    bool is_bare = false;  // It has no data, SYN or FIN.
    std::span<const Range> sacks{};
  };

  Sender(const TcpOptions& options, TcpCounters& counters);

  // Takes what the handshake has agreed.
  void Agree(Offset mss, bool has_sack);
  // Allocates the buffer.
  void Open() { ring_.Allocate(); }
  void TouchBuffer() { ring_.Touch(); }
  void Stop();

  Offset room() const {
    return has_fin_ ? 0 : ring_.capacity() - (end_ - std::max<Offset>(acked_, 1));
  }
  // Takes as much as there is room for.
  size_t Write(Bytes bytes);
  void WriteFin() { has_fin_ = true; }
  // Where to put new bytes that both windows let go at once, in one segment or more.
  MutableBytes SpaceForImmediate() const;
  // `size` bytes have been put in SpaceForImmediate, and sent.
  void OnSentImmediately(Offset size, Time now);

  // The next range to send, if any. The SYN and the FIN count as bytes.
  std::optional<Range> Next() const;
  bool IsFin(Offset offset) const { return has_fin_ && offset == end_; }
  void Read(Offset start, MutableBytes to) const { ring_.Read(start, to); }
  void OnSent(Range range, Time now);
  // Starts the timer if it has a reason to run.
  void Watch(Time now);

  bool CouldBeAcknowledged(Offset ack) const { return ack <= sent_ && ack >= acked_ - widest_; }
  void OnFeedback(const Feedback& feedback, Time now);
  Time deadline() const { return deadline_; }
  // True if the peer's closed window is to be probed. If not, Next gives what is to go again.
  bool OnDeadline();
  // For a SYN that the peer shows it has not had.
  void RepeatSyn() { lost_end_ = 1, resent_ = 0; }

  Offset acked() const { return acked_; }
  Offset sent() const { return sent_; }
  Offset end() const { return end_; }
  Offset mss() const { return mss_; }
  bool has_fin() const { return has_fin_; }
  bool is_fin_acked() const { return acked_ > end_; }
  bool is_drained() const { return acked_ == end_ + (has_fin_ ? 1 : 0); }
  bool is_window_closed() const { return window_end_ <= acked_; }
  void Describe(TcpInfo& info) const;

 private:
  enum class Phase : uint8_t { kOpen, kFastRecovery, kAfterTimeout };

  Offset InFlight() const;
  Range WithFin(Range data) const;
  void OnNewAck(Offset ack, Time now);
  void NoteWindow(const Feedback& feedback);
  bool SuspectsLoss() const;
  void MarkLost();

  TcpCounters& counters_;
  ByteRing ring_;
  Offset mss_ = 1;
  bool has_sack_ = false, has_fin_ = false;
  // SND.UNA, SND.NXT, and the end of what the program has written.
  Offset acked_ = 0, sent_ = 0, end_ = 1;

  Offset window_end_ = 1, widest_ = 0;
  Offset window_place_ = 0;  // Of the segment that last set the window, so that no older one does.

  CongestionWindow congestion_;
  Phase phase_ = Phase::kOpen;
  RangeSet sacked_;
  Offset duplicate_acks_ = 0;
  Offset recovery_end_ = 0;  // The phase is open again once this much is acknowledged.
  // What lies before `lost_end_` and has no SACK is taken for lost. It has gone again up to
  // `resent_`.
  Offset lost_end_ = 0, resent_ = 0;
  Offset sent_at_resend_ = 0;  // `sent_` at the latest retransmission.

  RoundTrip round_trip_;
  std::optional<std::pair<Offset, Time>> timed_;  // The end of one segment, and when it went.
  Time deadline_ = kNever;
};

}  // namespace wick::internal::tcp
