// How much a sender may have in flight, and how long it waits for an answer.
#pragma once

#include "wick/internal/tcp_core/segment.h"
#include "wick/internal/tcp_core/stream.h"

namespace wick::internal::tcp {

// Reno (RFC 5681), starting at ten segments (RFC 6928). An idle connection keeps its window, so
// that a burst of orders after a quiet hour is not held back.
class CongestionWindow {
 public:
  // `most` is the send buffer's size, beyond which a window means nothing.
  CongestionWindow(Offset mss, Offset most)
      : mss_(mss), most_(std::max(most, mss)), bytes_(std::min(10 * mss, most_)) {}

  Offset bytes() const { return bytes_; }

  void OnAcknowledged(Offset size) {
    if (bytes_ < threshold_) {
      bytes_ += std::min(size, 2 * mss_);
    } else if ((credit_ += size) >= bytes_) {
      credit_ = 0;
      bytes_ += mss_;
    }
    bytes_ = std::min(bytes_, most_);
  }
  void OnLoss(Offset in_flight) {
    bytes_ = threshold_ = std::max(std::min(in_flight, bytes_) / 2, 2 * mss_);
    credit_ = 0;
  }
  void OnTimeout() { bytes_ = mss_; }

 private:
  Offset mss_, most_, bytes_;
  Offset threshold_ = INT64_MAX;  // Slow start ends here.
  Offset credit_ = 0;             // Acknowledged since the window last grew.
};

// The retransmission time-out of RFC 6298.
class RoundTrip {
 public:
  static constexpr Time kLongestTimeout = std::chrono::seconds(60);

  explicit RoundTrip(Time floor) : floor_(floor) {}

  Time smoothed() const { return smoothed_.value_or(Time{}); }
  Time timeout() const {
    const Time base = smoothed_ ? *smoothed_ + std::max(4 * variance_, floor_) : 5 * floor_;
    return std::min(base * (1 << doublings_), std::max(kLongestTimeout, floor_));
  }

  void Measure(Time sample) {
    sample = std::min(sample, kLongestTimeout);
    variance_ =
        smoothed_ ? (3 * variance_ + std::chrono::abs(*smoothed_ - sample)) / 4 : sample / 2;
    smoothed_ = (7 * smoothed_.value_or(sample) + sample) / 8;
  }
  void BackOff() { doublings_ = std::min(doublings_ + 1, 20); }
  void EndBackOff() { doublings_ = 0; }

 private:
  Time floor_;
  std::optional<Time> smoothed_;
  Time variance_{};
  int doublings_ = 0;
};

}  // namespace wick::internal::tcp
