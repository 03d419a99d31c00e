// One side of a connection in InfiniBand's communication manager (CM), or of a SIDR exchange. It is
// a state machine with no I/O and no clock: commands, messages and the time go in, and actions come
// out. Its owner fills in what the messages say of QPs and paths.
#pragma once

#include <optional>

#include "absl/time/time.h"
#include "wick/cm_messages.h"

namespace wick::shim::cm {

namespace wire = wick::internal::cm;

// The CM states time-outs as exponents.
inline absl::Duration Timeout(uint8_t exponent) {
  return absl::Nanoseconds(int64_t{4096} << exponent);
}

class Connection {
 public:
  // The two time-outs are exponents for Timeout. Linux waits four times as long for an answer,
  // since its fabric may be large.
  static constexpr uint8_t kAnswerTimeout = 18, kMraTimeout = 24, kMaxRetries = 15;

  enum class State : uint8_t {
    kIdle,
    kRequestSent,
    kRequestReceived,
    kReplySent,
    kReplyReceived,
    kEstablished,
    kDreqSent,
    kDreqReceived,
    kTimeWait,
    kClosed,
  };

  // What the program is to hear of. kReply, kSidrReply and kRejection are about the message that
  // has just come.
  enum class News : uint8_t {
    kNone,
    kReply,
    kSidrReply,
    kRejection,
    kEstablished,
    kUnreachable,
    kDisconnected,
    kDisconnectedUnanswered,
    kTimeWaitOver,
  };

  struct Actions {
    std::optional<wire::Mad> send{};
    News news = News::kNone;
  };

  struct Terms {
    uint32_t local_id;
    uint64_t guid;             // Of the local node.
    absl::Duration time_wait;  // Long enough for the last packets to have left the fabric.
    // It asks again after this many answers that nobody listens, which is a kindness.
    int ignored_rejections = 0;
  };

  explicit Connection(const Terms& terms) : terms_(terms) {}

  State state() const { return state_; }
  bool is_being_set_up() const;
  // Whether the peer's request or reply has come, and neither side has begun to disconnect.
  bool has_peer() const;
  bool has_ended() const;
  uint32_t peer_id() const { return peer_id_; }
  uint32_t peer_qpn() const { return peer_qpn_; }

  // Connect, Resolve and TakeRequest start it, from kIdle. TakeRequest takes the peer's REQ or SIDR
  // request.
  Actions Connect(const wire::Request& request, absl::Time now);
  Actions Resolve(const wire::SidrRequest& request, absl::Time now);
  void TakeRequest(const wire::Header& request);

  // Accept answers a REQ, and Answer a SIDR request, both in kRequestReceived.
  Actions Accept(const wire::Reply& reply, absl::Time now);
  Actions Answer(const wire::SidrReply& reply);
  // Ends the handshake, in kReplyReceived.
  Actions Confirm();
  // Data has come, though the RTU has not. It must be in kReplySent.
  Actions Establish();
  // Rejects a connection that is being set up. Private data that does not fit is cut off.
  Actions Reject(wire::Reason reason, Bytes private_data);
  // Starts a disconnection, or answers the peer's. In any other state it does nothing.
  Actions Disconnect(absl::Time now);
  // Tells the peer, in whichever way suits the state, that the program has let go.
  Actions Abandon(absl::Time now);
  // The adapter has failed, so nothing can be sent.
  News Abort();

  Actions OnMessage(const wire::Header& message, absl::Time now);
  Actions OnTimer(absl::Time now);

 private:
  template <class Message>
  Actions Send(Message message);
  // Sends it again until the state changes, or the retries run out.
  template <class Message>
  Actions SendUntilAnswered(State state, const Message& message, absl::Time now);
  void Enter(State state, absl::Time deadline = absl::InfiniteFuture());
  void EnterTimeWait(absl::Time now) { Enter(State::kTimeWait, now + terms_.time_wait); }
  bool awaits_answer() const {
    return state_ == State::kRequestSent || state_ == State::kReplySent;
  }

  Actions OnRepeat(wire::Kind kind);
  Actions OnReply(const wire::Reply& reply);
  Actions OnDreq(const wire::Dreq& dreq, absl::Time now);
  // A rejection or a SIDR reply, either of which ends the exchange.
  Actions OnLastAnswer(bool nobody_listens, News news, absl::Time now);

  Terms terms_;
  State state_ = State::kIdle;
  bool is_sidr_ = false, is_xrc_ = false;
  uint32_t peer_id_ = 0, qpn_ = 0, peer_qpn_ = 0;
  uint64_t transaction_ = 0;
  wire::Mad last_sent_{};
  int retries_left_ = 0;
  absl::Time deadline_ = absl::InfiniteFuture();
};

}  // namespace wick::shim::cm
