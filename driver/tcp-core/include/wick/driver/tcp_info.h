// The options of a TCP connection, and what it tells of itself.
#pragma once

#include <string>

#include "absl/time/time.h"

namespace wick {

// As RFC 9293 names them. A listener is no connection, so LISTEN is not among them.
enum class TcpState : uint8_t {
  kClosed,
  kSynSent,
  kSynReceived,
  kEstablished,
  kFinWait1,
  kFinWait2,
  kCloseWait,
  kClosing,
  kLastAck,
  kTimeWait,
};

const char* ToString(TcpState state);

struct TcpOptions {
  // From 1 KiB to 1 GiB, and rounded up to a power of two. They never grow.
  uint32_t send_buffer = 256 << 10, receive_buffer = 256 << 10;
  // The most payload in a segment, where the path carries less than the port. Zero is the port's.
  uint16_t mss = 0;
  // The floor of the retransmission time-out. Linux delays an ACK by up to this default.
  absl::Duration min_rto = absl::Milliseconds(200);
  // How long an ACK waits for data to ride on.
  absl::Duration ack_delay = absl::Milliseconds(1);
  // A peer that has been silent for this long is probed, and again at the same interval.
  absl::Duration keep_alive = absl::InfiniteDuration();
  // The connection fails after this many time-outs or probes in a row go unanswered.
  uint8_t retries = 10;
};

struct TcpCounters {
  uint64_t segments_sent = 0, segments_received = 0;
  uint64_t bytes_sent = 0, bytes_received = 0;  // Each counts once, however often it travels.
  uint64_t retransmits = 0;                     // Segments, for either of the next two reasons.
  uint64_t fast_recoveries = 0, timeouts = 0;
  uint64_t out_of_order = 0, duplicates = 0;  // Of the segments received.
  uint64_t window_probes = 0, keep_alive_probes = 0;
  uint64_t challenge_acks = 0;  // Answers to segments that may be forged (RFC 5961).
};

struct TcpInfo {
  // One line, of KEY=VALUE words.
  std::string ToString() const;

  TcpState state = TcpState::kClosed;
  uint32_t mss = 0;
  bool has_sack = false;
  // These are in bytes.
  uint64_t congestion_window = 0, send_window = 0, receive_window = 0;
  uint64_t unsent = 0, unacknowledged = 0, unread = 0;
  absl::Duration round_trip{}, rto{};
  TcpCounters counters{};
};

}  // namespace wick
