// The state machine of one TCP connection (RFC 9293). Segments and time go in, and frames come out.
#pragma once

#include "absl/status/status.h"
#include "wick/internal/tcp_core/receiver.h"
#include "wick/internal/tcp_core/sender.h"

namespace wick::internal::tcp {

// The way out for frames.
class Output {
 public:
  // Where a frame's payload lies in what the program wrote. All zero without a payload.
  struct Note {
    uint64_t connection = 0;
    uint64_t end = 0;
    bool is_retransmission = false;
  };

  // Room for the longest frame. It is the same for each.
  virtual MutableBytes buffer() = 0;
  // Sends the start of the buffer, once its checksums are filled in. False if it cannot now.
  virtual bool Send(size_t size, const Note& note) = 0;

 protected:
  ~Output() = default;
};

absl::Status CheckOptions(const TcpOptions& options);
// Answers a segment that belongs to no connection.
void Refuse(const Path& path, const Segment& segment, Output& output);

class Connection {
 public:
  // `first` is its initial sequence number. Without OnSyn, it opens actively. `options.mss` is not
  // zero.
  Connection(uint64_t id, const Path& path, const TcpOptions& options, uint32_t first);
  Connection(const Connection&) = delete;

  void OnSyn(const Segment& syn);
  // The connection may point into the segment's payload until KeepReceived copies it. False if the
  // peer is to get a reset.
  bool Receive(const Segment& segment, Time now);
  void KeepReceived() { receiver_.Keep(); }
  // Whether this SYN may start a new connection in its place (RFC 1122 4.2.2.13).
  bool YieldsTo(const Segment& segment) const;
  void EndTimeWait();
  Time deadline() const;
  // Call it only at the deadline or after, and then Transmit.
  void AdvanceTo(Time now);
  // Sends all that is due. False if the output is full, so that it must be called again.
  bool Transmit(Time now, Output& output);
  // Whether the program has had anything new to see since the last call.
  bool TakeNews() { return std::exchange(has_news_, false); }

  bool CanSend() const {
    return state_ == TcpState::kEstablished || state_ == TcpState::kCloseWait;
  }
  // After each call below that changes something, Transmit is due.
  size_t send_room() const { return CanSend() ? sender_.room() : 0; }
  size_t Write(Bytes bytes) { return CanSend() ? sender_.Write(bytes) : 0; }
  size_t unread() const { return receiver_.unread(); }
  Bytes Peek() const { return receiver_.Peek(); }
  // True if Transmit is due.
  bool Consume(size_t size);
  void Shutdown();
  void Abort(absl::Status why);
  // The program will read no more. The connection closes by itself, or is reset if data is lost.
  void Abandon();

  // For a sender that builds its own frames: the header of the next segment, and where to copy the
  // payloads of as many as may go at once. The caller then reports them, before any other call.
  Segment NextHeader();
  MutableBytes SpaceForImmediate() const {
    return CanSend() ? sender_.SpaceForImmediate() : MutableBytes();
  }
  void OnSentImmediately(size_t size, uint64_t segments, Time now);
  void TouchSendBuffer() { sender_.TouchBuffer(); }

  uint64_t id() const { return id_; }
  const Path& path() const { return path_; }
  TcpState state() const { return state_; }
  const absl::Status& status() const { return status_; }
  bool is_open() const { return sender_.acked() != 0; }  // It stays so after closing.
  bool is_at_end() const { return receiver_.has_ended() && receiver_.unread() == 0; }
  // Whether nothing that was written, the FIN included, waits for an ACK.
  bool is_drained() const { return state_ == TcpState::kClosed || sender_.is_drained(); }
  bool has_delivered_all() const { return sender_.has_fin() && sender_.acked() >= sender_.end(); }
  uint64_t bytes_written() const { return sender_.end() - 1; }
  uint32_t mss() const { return sender_.mss(); }
  TcpInfo info() const;

 private:
  bool ReceiveWhileSynSent(const Segment& segment, Time now);
  void OnReset(Offset start, Time now);
  void OnUnacceptable(const Segment& segment, Offset start, Time now);
  void Challenge(Time now);
  void TakeAck(const Segment& segment, Offset start, Time now);
  void TakeData(const Segment& segment, Offset start, Time now);
  // Derives the state from what each direction has done.
  void Settle(Time now);
  void Close(absl::Status why);
  Time KeepAliveDeadline() const;

  Segment HeaderAt(Offset start);
  bool SendRange(Range range, Segment& segment, Output& output);
  bool SendBare(Segment segment, Output& output);
  void OnAckSent();

  const uint64_t id_;
  const Path path_;
  const TcpOptions options_;
  const uint32_t first_;
  uint32_t peer_first_ = 0;
  TcpState state_ = TcpState::kSynSent;
  absl::Status status_;
  TcpCounters counters_;
  Sender sender_;
  Receiver receiver_;
  // Both options are offered until the peer's SYN shows that it lacks them.
  bool has_sack_ = true, scales_ = true;
  uint8_t peer_scale_ = 0;
  bool closed_first_ = false, is_abandoned_ = false, has_news_ = false;

  bool owes_ack_ = false, owes_probe_ = false, owes_reset_ = false;
  size_t unacked_bytes_ = 0, largest_payload_ = 0;  // Of those received.
  uint32_t unanswered_ = 0;                         // Time-outs and probes in a row.
  Time ack_at_ = kNever, expires_at_ = kNever;
  Time quiet_since_{}, may_challenge_at_{};
};

}  // namespace wick::internal::tcp
