// A connection's states, timers and calls. connection_input.cc and connection_output.cc have its
// segments.
#include "wick/internal/tcp_core/connection.h"

#include "absl/strings/str_format.h"

namespace wick::internal::tcp {
namespace {

using enum TcpState;

// How long TIME-WAIT lasts, and an abandoned FIN-WAIT-2, as on Linux.
constexpr Time kLingering = std::chrono::seconds(60);
// A listener gives up sooner than a program may ask, since the SYN's sender may not exist.
constexpr uint32_t kSynAckRetries = 5;

}  // namespace

absl::Status CheckOptions(const TcpOptions& options) {
  const auto is_size = [](uint32_t bytes) { return bytes >= 1 << 10 && bytes <= 1 << 30; };
  const auto is_between = [](absl::Duration time, absl::Duration least, absl::Duration most) {
    return time >= least && time <= most;
  };
  const absl::Duration shortest = absl::Microseconds(1);
  const std::pair<bool, const char*> rules[] = {
      {is_size(options.send_buffer), "send_buffer must be from 1 KiB to 1 GiB"},
      {is_size(options.receive_buffer), "receive_buffer must be from 1 KiB to 1 GiB"},
      {options.mss == 0 || options.mss >= kSmallestMss, "mss must be 0, or at least 64"},
      {is_between(options.min_rto, shortest, absl::Seconds(60)),
       "min_rto must be from 1 us to 60 s"},
      {is_between(options.ack_delay, {}, absl::Milliseconds(500)),
       "ack_delay must be from 0 to 500 ms"},
      {options.keep_alive == absl::InfiniteDuration() ||
           is_between(options.keep_alive, shortest, absl::Hours(24)),
       "keep_alive must be from 1 us to 24 hours, or infinite"}};
  for (const auto& [holds, rule] : rules) {
    if (!holds) return absl::InvalidArgumentError(rule);
  }
  return absl::OkStatus();
}

Connection::Connection(uint64_t id, const Path& path, const TcpOptions& options, uint32_t first)
    : id_(id),
      path_(path),
      options_(options),
      first_(first),
      sender_(options, counters_),
      receiver_(options, counters_) {}

void Connection::Settle(Time now) {
  if (state_ == kClosed || !is_open()) return;
  const bool has_peer_closed = receiver_.has_ended();
  TcpState state = kEstablished;
  if (!sender_.has_fin()) {
    state = has_peer_closed ? kCloseWait : kEstablished;
  } else if (!has_peer_closed) {
    state = sender_.is_fin_acked() ? kFinWait2 : kFinWait1;
  } else if (closed_first_) {
    state = sender_.is_fin_acked() ? kTimeWait : kClosing;
  } else if (sender_.is_fin_acked()) {
    return Close(absl::OkStatus());
  } else {
    state = kLastAck;
  }
  if (state == kFinWait2 && is_abandoned_) expires_at_ = std::min(expires_at_, now + kLingering);
  if (std::exchange(state_, state) == state) return;
  has_news_ = true;
  if (state != kTimeWait) return;
  sender_.Stop();
  if (is_abandoned_) receiver_.Discard();
  expires_at_ = now + kLingering;
}

void Connection::Close(absl::Status why) {
  state_ = kClosed;
  status_ = std::move(why);
  has_news_ = true;
  sender_.Stop();
}

void Connection::EndTimeWait() {
  if (state_ == kTimeWait) Close(absl::OkStatus());
}

bool Connection::Consume(size_t size) {
  if (!receiver_.Consume(size)) return false;
  owes_ack_ = true;
  return true;
}

void Connection::Shutdown() {
  if (state_ == kClosed || sender_.has_fin()) return;
  closed_first_ = !receiver_.has_ended();
  sender_.WriteFin();
}

void Connection::Abort(absl::Status why) {
  if (state_ == kClosed || state_ == kTimeWait) return;
  owes_reset_ = state_ != kSynSent;
  Close(std::move(why));
}

void Connection::Abandon() {
  is_abandoned_ = true;
  // A reset tells the peer that its data went unread (RFC 2525 2.17).
  receiver_.unread() != 0 || !is_open() ? Abort(absl::CancelledError("it was abandoned"))
                                        : Shutdown();
  if (state_ == kClosed || state_ == kTimeWait) receiver_.Discard();
}

Time Connection::KeepAliveDeadline() const {
  const bool is_idle = is_open() && state_ != kTimeWait && sender_.deadline() == kNever;
  if (!is_idle || options_.keep_alive == absl::InfiniteDuration()) return kNever;
  return quiet_since_ + absl::ToChronoNanoseconds(options_.keep_alive);
}

Time Connection::deadline() const {
  if (state_ == kClosed) return kNever;
  return std::min({sender_.deadline(), ack_at_, expires_at_, KeepAliveDeadline()});
}

void Connection::AdvanceTo(Time now) {
  if (now >= expires_at_) return Close(absl::OkStatus());
  if (now >= ack_at_) {
    ack_at_ = kNever;
    owes_ack_ = true;
  }
  const bool keeps_alive = now >= KeepAliveDeadline();
  if (!keeps_alive && now < sender_.deadline()) return;
  const uint32_t most = state_ == kSynReceived
                            ? std::min<uint32_t>(options_.retries, kSynAckRetries)
                            : options_.retries;
  // The count may be past the limit already, since a simultaneous open lowers the limit.
  if (unanswered_++ >= most) {
    return Abort(absl::DeadlineExceededError(
        absl::StrFormat("%s:%d did not answer, after %d retries",
                        FormatGid(Ipv4Gid(path_.remote.address)), path_.remote.port, most)));
  }
  if (keeps_alive) {
    quiet_since_ = now;
    ++counters_.keep_alive_probes;
    owes_probe_ = true;
  } else if (sender_.OnDeadline()) {
    ++counters_.window_probes;
    owes_probe_ = true;
  }
}

TcpInfo Connection::info() const {
  TcpInfo info = {.state = state_, .counters = counters_};
  sender_.Describe(info);
  receiver_.Describe(info);
  return info;
}

}  // namespace wick::internal::tcp
