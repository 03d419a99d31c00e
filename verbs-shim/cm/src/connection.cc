#include "wick/internal/cm/connection.h"

#include <algorithm>

namespace wick::shim::cm {
namespace {

using State = Connection::State;

// How soon it asks again, after it has ignored a rejection.
constexpr absl::Duration kListenerPatience = absl::Milliseconds(50);

bool IsAmong(State state, std::initializer_list<State> states) {
  return std::ranges::count(states, state) != 0;
}

bool IsXrc(const wire::Request& request) {
  return request.transport() != wire::TransportType::kRc &&
         request.transport() != wire::TransportType::kUc;
}

template <class Message>
Message WithPrivateData(Message message, Bytes data) {
  auto field = message.private_data();
  std::copy_n(data.begin(), std::min(data.size(), field.size()), field.begin());
  return message.set_private_data(field);
}

}  // namespace

bool Connection::is_being_set_up() const {
  return awaits_answer() || IsAmong(state_, {State::kRequestReceived, State::kReplyReceived});
}

bool Connection::has_peer() const {
  return IsAmong(state_, {State::kRequestReceived, State::kReplySent, State::kReplyReceived,
                          State::kEstablished});
}

bool Connection::has_ended() const {
  return IsAmong(state_, {State::kDreqReceived, State::kTimeWait, State::kClosed});
}

template <class Message>
Connection::Actions Connection::Send(Message message) {
  message.set_transaction(transaction_);
  if constexpr (requires { message.set_remote_id(0); }) message.set_remote_id(peer_id_);
  const bool names_asker = std::is_same_v<Message, wire::SidrReply>;
  last_sent_ =
      std::bit_cast<wire::Mad>(message.set_local_id(names_asker ? peer_id_ : terms_.local_id));
  return {last_sent_};
}

template <class Message>
Connection::Actions Connection::SendUntilAnswered(State state, const Message& message,
                                                  absl::Time now) {
  Enter(state, now + Timeout(kAnswerTimeout));
  retries_left_ = kMaxRetries;
  return Send(message);
}

void Connection::Enter(State state, absl::Time deadline) {
  state_ = state;
  deadline_ = deadline;
}

Connection::Actions Connection::Connect(const wire::Request& request, absl::Time now) {
  transaction_ = terms_.local_id;
  is_xrc_ = IsXrc(request);
  qpn_ = request.qpn();
  return SendUntilAnswered(State::kRequestSent, request, now);
}

Connection::Actions Connection::Resolve(const wire::SidrRequest& request, absl::Time now) {
  transaction_ = terms_.local_id;
  is_sidr_ = true;
  return SendUntilAnswered(State::kRequestSent, request, now);
}

void Connection::TakeRequest(const wire::Header& request) {
  peer_id_ = request.local_id();
  transaction_ = request.transaction();
  is_sidr_ = request.kind() == wire::Kind::kSidrRequest;
  if (!is_sidr_) {
    is_xrc_ = IsXrc(std::bit_cast<wire::Request>(request));
    peer_qpn_ = std::bit_cast<wire::Request>(request).qpn();
  }
  Enter(State::kRequestReceived);
}

Connection::Actions Connection::Accept(const wire::Reply& reply, absl::Time now) {
  qpn_ = is_xrc_ ? reply.xrc_qpn() : reply.qpn();
  return SendUntilAnswered(State::kReplySent, reply, now);
}

Connection::Actions Connection::Answer(const wire::SidrReply& reply) {
  Enter(State::kClosed);
  return Send(reply);
}

Connection::Actions Connection::Confirm() {
  Enter(State::kEstablished);
  return Send(wire::Rtu());
}

Connection::Actions Connection::Establish() {
  Enter(State::kEstablished);
  return {.news = News::kEstablished};
}

Connection::Actions Connection::Reject(wire::Reason reason, Bytes private_data) {
  const State before = state_;
  Enter(State::kClosed);
  if (is_sidr_) {
    if (before != State::kRequestReceived) return {};
    return Send(
        WithPrivateData(wire::SidrReply().set_status(wire::SidrStatus::kRejected), private_data));
  }
  auto reject = WithPrivateData(wire::Reject().set_reason(reason), private_data);
  reject.set_about(before == State::kRequestReceived ? wire::About::kRequest
                   : before == State::kReplyReceived ? wire::About::kReply
                                                     : wire::About::kOther);
  if (reason == wire::Reason::kTimeout)
    reject.set_detail_bytes(sizeof(uint64_t)).set_guid(terms_.guid);
  return Send(reject);
}

Connection::Actions Connection::Disconnect(absl::Time now) {
  if (state_ == State::kDreqReceived) {
    EnterTimeWait(now);
    return Send(wire::Drep());
  }
  if (state_ != State::kEstablished) return {};
  // The DREQ starts a transaction of its own, apart from the request's.
  transaction_ = uint64_t{1} << 32 | terms_.local_id;
  return SendUntilAnswered(State::kDreqSent, wire::Dreq().set_remote_qpn(peer_qpn_), now);
}

Connection::Actions Connection::Abandon(absl::Time now) {
  if (!is_being_set_up()) return Disconnect(now);
  return Reject(state_ == State::kRequestSent ? wire::Reason::kTimeout : wire::Reason::kConsumer,
                {});
}

Connection::News Connection::Abort() {
  const News news = awaits_answer()                                            ? News::kUnreachable
                    : IsAmong(state_, {State::kEstablished, State::kDreqSent}) ? News::kDisconnected
                                                                               : News::kNone;
  Enter(State::kClosed);
  return news;
}

Connection::Actions Connection::OnMessage(const wire::Header& message, absl::Time now) {
  using enum wire::Kind;
  switch (message.kind()) {
    case kRequest:
    case kSidrRequest: return OnRepeat(message.kind());
    case kReply:
      if (state_ != State::kRequestSent) return OnRepeat(kReply);
      return is_sidr_ ? Actions() : OnReply(std::bit_cast<wire::Reply>(message));
    case kSidrReply:
      if (!is_sidr_ || state_ != State::kRequestSent) return {};
      return OnLastAnswer(
          std::bit_cast<wire::SidrReply>(message).status() == wire::SidrStatus::kUnsupported,
          News::kSidrReply, now);
    case kReject:
      if (has_ended()) return {};
      return OnLastAnswer(
          std::bit_cast<wire::Reject>(message).reason() == wire::Reason::kInvalidService,
          News::kRejection, now);
    case kRtu: return state_ == State::kReplySent ? Establish() : Actions();
    case kMra:
      if (awaits_answer()) deadline_ = now + Timeout(std::bit_cast<wire::Mra>(message).timeout());
      return {};
    case kDreq: return OnDreq(std::bit_cast<wire::Dreq>(message), now);
    case kDrep:
      if (state_ != State::kDreqSent) return {};
      EnterTimeWait(now);
      return {.news = News::kDisconnected};
  }
  return {};
}

// The peer has sent a request or a reply again. Either the program has yet to answer, and an MRA
// asks for patience, or the answer was lost.
Connection::Actions Connection::OnRepeat(wire::Kind kind) {
  if (!IsAmong(state_, {State::kRequestReceived, State::kReplyReceived})) return {last_sent_};
  if (kind == wire::Kind::kSidrRequest) return {};
  return Send(
      wire::Mra()
          .set_about(kind == wire::Kind::kRequest ? wire::About::kRequest : wire::About::kReply)
          .set_timeout(kMraTimeout));
}

Connection::Actions Connection::OnReply(const wire::Reply& reply) {
  peer_id_ = reply.local_id();
  peer_qpn_ = is_xrc_ ? reply.xrc_qpn() : reply.qpn();
  Enter(State::kReplyReceived);
  return {.news = News::kReply};
}

Connection::Actions Connection::OnLastAnswer(bool nobody_listens, News news, absl::Time now) {
  if (nobody_listens && state_ == State::kRequestSent && terms_.ignored_rejections-- > 0) {
    deadline_ = now + kListenerPatience;
    return {};
  }
  Enter(State::kClosed);
  return {.news = news};
}

Connection::Actions Connection::OnDreq(const wire::Dreq& dreq, absl::Time now) {
  if (dreq.remote_qpn() != qpn_) return {};
  transaction_ = dreq.transaction();
  if (state_ == State::kDreqReceived) return {};
  // As in Linux, the peer waits until the program disconnects too, or destroys the id.
  if (IsAmong(state_, {State::kReplySent, State::kReplyReceived, State::kEstablished})) {
    Enter(State::kDreqReceived);
    return {.news = News::kDisconnected};
  }
  Actions actions = Send(wire::Drep());
  if (state_ == State::kDreqSent) {
    EnterTimeWait(now);
    actions.news = News::kDisconnected;
  }
  return actions;
}

Connection::Actions Connection::OnTimer(absl::Time now) {
  if (now < deadline_) return {};
  if (state_ == State::kTimeWait) {
    Enter(State::kClosed);
    return {.news = News::kTimeWaitOver};
  }
  if (retries_left_-- > 0) {
    deadline_ = now + Timeout(kAnswerTimeout);
    return {last_sent_};
  }
  if (state_ == State::kDreqSent) {
    EnterTimeWait(now);
    return {.news = News::kDisconnectedUnanswered};
  }
  Enter(State::kClosed);
  return {.news = News::kUnreachable};
}

}  // namespace wick::shim::cm
