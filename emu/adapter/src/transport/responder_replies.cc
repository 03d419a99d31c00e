// What the responder sends: read responses, atomic results, ACKs and NAKs, in PSN order.
#include "transport/engine.h"
#include "transport/responder.h"

namespace wick::emu::internal {
namespace {

// The codes stand for 0, 1, 2, 3, 4, 6, 8, 12, 16 and so on. This rounds down.
WICK_INLINE u8 CreditCode(u32 receives) {
  if (receives < 4) return static_cast<u8>(receives);
  const u32 log = std::bit_width(receives) - 1;
  return static_cast<u8>(std::min(30U, 2 * log + (receives >> (log - 1) & 1)));
}

}  // namespace

WICK_INLINE u8 Responder::Credits() const {
  return qp_.own_receives ? CreditCode(qp_.own_receives->Available()) : aeth::kNoCredits;
}

bool Responder::HasRoomForReply() {
  if (replies_.size() >> qp_.context.log_rra_max() == 0) return true;
  // A peer that keeps to the limit has had its answer to a request that it sent twice, so the
  // second answer can go.
  const auto open = replies_.all();
  const auto stale = std::ranges::find_if(open, &Reply::is_duplicate);
  if (stale == open.end()) return false;
  replies_.Remove(*stale);
  return true;
}

void Responder::QueueReply(const Reply& reply) {
  replies_.Add(reply);
  engine_.scheduler.MarkReady(qp_);
}

void Responder::RepeatReply(const TransportHeaders& headers) {
  const u32 psn = headers.bth.psn();
  Reply reply{.psn = psn, .msn = msn_, .srqn = headers.xrc_srqn, .is_duplicate = true};
  if (headers.traits() & trait::kAtomic) {
    // An atomic is never run twice. One too old to be remembered has been completed by the peer.
    const auto* saved = std::ranges::find(atomics_, psn, &AtomicResult::psn);
    if (saved == atomics_.end()) return;
    reply.address = saved->original;
    reply.is_atomic = true;
  } else {
    const auto behind = static_cast<u32>(PsnDistance(expected_psn_, psn));
    if (!qp_.context.rre() || qp_.PacketsFor(headers.length) > behind) return;
    reply.address = headers.address;
    reply.rkey = headers.rkey;
    reply.length = headers.length;
  }

  const auto open = replies_.all();
  // That reply is queued already.
  if (std::ranges::find(open, psn, &Reply::psn) != open.end()) return;
  // The peer has gone back, and will ask again for all that follows.
  while (!replies_.empty()) {
    Reply& newest = replies_.newest();
    if (PsnDistance(PsnAdd(newest.psn, qp_.PacketsFor(newest.length)), psn) <= 0) break;
    replies_.Remove(newest);
  }
  if (HasRoomForReply()) QueueReply(reply);
}

void Responder::QueueNak(u8 syndrome, Ack kind) {
  ack_ = kind;
  nak_syndrome_ = syndrome;
  nak_given_ = true;
  engine_.scheduler.MarkReady(qp_);
}

WICK_INLINE void Responder::SendAck(Service service) {
  const Ack kind = std::exchange(ack_, Ack::kNone);
  const bool positive = kind == Ack::kPositive || kind == Ack::kLastAck;
  TransportHeaders headers;
  headers.bth =
      qp_.StartBth(service, Operation::kAck, positive ? expected_psn_ - 1 : expected_psn_);
  headers.syndrome = positive ? Credits() : nak_syndrome_;
  headers.msn = service == Service::kDc ? 0 : msn_;
  Packet packet;
  packet.payload_size = 0;
  qp_.SendToPeer(headers, packet);
  if (kind >= Ack::kFatalNak) [[unlikely]] {
    if (fatal_event_) engine_.objects.events.Raise(*fatal_event_, qp_.number);
    qp_.Fail();
  }
}

WICK_FLAT void Responder::SendOtherAck() {
  qp_.wire_service == Service::kDc ? SendAck(Service::kDc) : SendAck(Service::kXrc);
}

void Responder::OnReplyFault(KeyFault fault, u32 size) {
  const Reply reply = replies_.oldest();
  replies_.Remove(replies_.oldest());
  if (fault == KeyFault::kNoTranslation &&
      page_fault_.Raise(PageFault::InRange(false, reply.rkey, reply.address, reply.length, 0, size),
                        reply.psn)) {
    // The peer waits, and then asks again from this packet on.
    TransportHeaders headers;
    headers.bth = qp_.StartBth(qp_.wire_service, Operation::kAck, reply.psn);
    headers.syndrome = aeth::kRnrNak | qp_.context.min_rnr_nak();
    headers.msn = reply.msn;
    Packet packet;
    packet.payload_size = 0;
    return qp_.SendToPeer(headers, packet);
  }
  // A duplicate read may name a key that its owner has freed since, which is no error.
  if (reply.is_duplicate && !page_fault_.was_refused(reply.psn)) return;
  expected_psn_ = reply.psn;
  replies_.Clear();
  OnVerdict(Deny(fault));
}

void Responder::SendReplyPacket() {
  Reply& reply = replies_.oldest();
  const u32 size = std::min(reply.length, qp_.mtu());
  const bool last = size == reply.length;

  SpanList& payload = engine_.outgoing;
  payload.Clear();
  const KeyFault fault =
      size == 0 ? KeyFault::kNone
                : engine_.objects.keys.Resolve(
                      reply.rkey, reply.address, size,
                      AccessFor(right::kRemoteRead, qp_.wire_service, reply.srqn), payload);
  if (fault != KeyFault::kNone) [[unlikely]]
    return OnReplyFault(fault, size);
  payload.Touch();  // A memory fault must strike here, before the reply's state has moved on.

  using enum Operation;
  const Operation operation = reply.is_atomic ? kAtomicAck
                              : reply.started ? (last ? kReadResponseLast : kReadResponseMiddle)
                                              : (last ? kReadResponseOnly : kReadResponseFirst);
  TransportHeaders headers;
  headers.bth = qp_.StartBth(qp_.wire_service, operation, reply.psn);
  if (operation != kReadResponseMiddle) headers.syndrome = Credits();
  headers.msn = reply.msn;
  headers.original = reply.address;
  Packet packet;
  packet.payload = payload.view();
  packet.payload_size = size;

  reply.address += size;
  reply.length -= size;
  reply.psn = PsnAdd(reply.psn, 1);
  reply.started = true;
  if (last) replies_.Remove(reply);
  qp_.SendToPeer(headers, packet);
}

bool Responder::Transmit() {
  if (!replies_.empty()) {
    for (engine_.scheduler.budget = qp_.burst; !replies_.empty(); --engine_.scheduler.budget) {
      if (engine_.scheduler.budget <= 0) return true;
      SendReplyPacket();
    }
  }
  if (ack_ == Ack::kNone) return false;
  qp_.wire_service == Service::kRc ? SendAck(Service::kRc) : SendOtherAck();
  return false;
}

}  // namespace wick::emu::internal
