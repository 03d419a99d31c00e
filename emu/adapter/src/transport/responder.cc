#include "transport/responder.h"

#include "transport/engine.h"
#include "transport/tag_receiver.h"

namespace wick::emu::internal {
namespace {

constexpr u32 kMaxMessageBytes = 1U << 31;

}  // namespace

Responder::Responder(Engine& engine, Qp& qp)
    : engine_(engine),
      qp_(qp),
      replies_(engine.objects.spare_reply_rooms),
      page_fault_(engine, qp) {}

void Responder::Start(u32 psn) {
  expected_psn_ = psn;
  announced_ = qp_.service == fw::ServiceType::kDct;
  PlacePromise();
}

void Responder::PlacePromise() {
  AckPromises* const promises = engine_.core.config.ack_promises;
  if (promises == nullptr || !qp_.is_reliable() || qp_.service == fw::ServiceType::kDci) return;
  const bool is_dc = qp_.wire_service == Service::kDc;
  if (promise_ == &unread_promise_) {
    promise_ = is_dc ? &promises->of_dc_responders[engine_.dc_promises++ % AckPromises::kPlaces]
                     : &promises->of_qps[qp_.number % AckPromises::kPlaces];
  }
  promise_prefix_ = AckPromise::Prefix(is_dc ? qp_.dc_header.initiator_id() : qp_.number,
                                       qp_.context.remote_qpn());
  promise_->store(0, std::memory_order_relaxed);
}

void Responder::SendOwedAck() {
  if (ack_ == Ack::kPositive && replies_.empty()) Transmit();
}

void Responder::Reset() {
  Stop();
  expected_psn_ = msn_ = 0;
  receive_.reset();
  nak_given_ = announced_ = receive_failed_ = false;
  atomics_ = {};
}

void Responder::Stop() {
  message_kind_ = 0;
  replies_.Clear();
  ack_ = Ack::kNone;
  fatal_event_.reset();
  page_fault_.Clear();
}

void Responder::FillQuery(fw::QpContext& context) const {
  context.set_next_rcv_psn(expected_psn_).set_rmsn(msn_);
}

Access Responder::AccessFor(u8 right, Service service, u32 srqn) const {
  const Pd* pd = qp_.uses.pd.get();
  if (service == Service::kXrc) [[unlikely]] {
    const SharedReceiveQueue* srq = SharedQueue(srqn);
    pd = srq != nullptr ? srq->pd.get() : nullptr;
  }
  return {pd, qp_.number, right};
}

Responder::Verdict Responder::Refuse(Verdict verdict, const char* rule) {
  engine_.core.Emit(qp_.is_reliable() ? Report::Kind::kFailedWork : Report::Kind::kViolation,
                    {"QP", qp_.number},
                    absl::StrFormat("refused PSN %#x from QP %#x: %s", expected_psn_,
                                    qp_.context.remote_qpn(), rule));
  return verdict;
}

Responder::Verdict Responder::Deny(KeyFault fault) {
  ++qp_.counters->denied;
  const bool is_ours = fault == KeyFault::kDma || fault == KeyFault::kLostInnerKey;
  return Refuse(is_ours ? Verdict::kLocalFault : Verdict::kDenied,
                engine_.objects.keys.DescribeLastFault(fault).c_str());
}

Responder::Verdict Responder::RefuseInvalidation() {
  FailReceive({fw::Syndrome::kWindowBind, fw::VendorSyndrome::kNone,
               "the key to invalidate is not one that this peer may"});
  return Verdict::kUnanswered;
}

Responder::Verdict Responder::FaultOrDeny(KeyFault fault, const fw::Eqe& event, bool is_atomic) {
  const bool waits = fault == KeyFault::kNoTranslation && qp_.is_reliable() &&
                     page_fault_.Raise(event, expected_psn_, is_atomic);
  return waits ? Verdict::kPageFault : Deny(fault);
}

WICK_FLAT Responder::Verdict Responder::WritePieces(const Packet& packet, bool takes_receive) {
  SpanList& target = engine_.incoming;
  target.Clear();
  if (packet.payload_size != 0) {
    const KeyFault fault = engine_.objects.keys.Resolve(
        write_rkey_, write_address_ + received_, packet.payload_size,
        AccessFor(right::kRemoteWrite, qp_.wire_service, srqn_), target);
    if (fault != KeyFault::kNone) {
      const Verdict verdict =
          FaultOrDeny(fault, PageFault::InRange(true, write_rkey_, write_address_, write_length_,
                                                received_, packet.payload_size));
      // A refused write with an immediate value still uses up its receive.
      if (verdict == Verdict::kDenied && takes_receive && qp_.is_reliable() && TakeReceive()) {
        FailReceive({fw::Syndrome::kLocalAccess, fw::VendorSyndrome::kNone,
                     engine_.objects.keys.DescribeLastFault(fault)});
      }
      return verdict;
    }
  }
  if (takes_receive && !TakeReceive()) return Verdict::kNotReady;
  target.Fill(packet.payload);
  return Verdict::kDone;
}

WICK_INLINE Responder::Verdict Responder::ExecuteWrite(const Packet& packet,
                                                       const TransportHeaders& headers) {
  const u32 traits = headers.traits();
  const u32 size = packet.payload_size;
  if (traits & trait::kFirst) {
    if (!qp_.context.rwe()) return Refuse(Verdict::kInvalid, "the QP does not allow remote writes");
    write_address_ = headers.address;
    write_rkey_ = headers.rkey;
    write_length_ = headers.length;
  }
  const u32 left = write_length_ - received_;
  if ((traits & trait::kLast) ? size != left : size >= left) [[unlikely]] {
    return Refuse(Verdict::kInvalid, "the write's packets do not add up to its length");
  }
  // The usual packet is one piece of memory, goes to one page, and takes no receive.
  u8* const page = packet.payload.size() == 1 && !(traits & trait::kImmediate)
                       ? engine_.objects.keys.ResolveInPage(
                             write_rkey_, write_address_ + received_, size,
                             AccessFor(right::kRemoteWrite, headers.service(), srqn_))
                       : nullptr;
  if (page != nullptr) [[likely]] {
    CopyInOrder(page, packet.payload[0].data(), size);
  } else if (const Verdict verdict = WritePieces(packet, traits & trait::kImmediate);
             verdict != Verdict::kDone) {
    return verdict;
  }
  received_ += size;
  if (traits & trait::kLast) ++qp_.counters->writes;
  if (traits & trait::kImmediate) {
    fw::Cqe cqe = ReceiveCqe(headers, received_);
    CompleteReceive(cqe);
  }
  return Verdict::kDone;
}

Responder::Verdict Responder::ExecuteMatchedSend(const Packet& packet,
                                                 const TransportHeaders& headers) {
  if (headers.traits() & trait::kInvalidate) {
    return Refuse(Verdict::kInvalid, "a message that has matched a tag cannot invalidate a key");
  }
  const auto last =
      headers.traits() & trait::kLast ? std::optional(ReceiveCqe(headers, 0)) : std::nullopt;
  const KeyFault fault = qp_.tags->Store(packet, received_, last);
  received_ += packet.payload_size;
  if (fault == KeyFault::kNone) return Verdict::kDone;
  return Refuse(fault == KeyFault::kListTooShort ? Verdict::kInvalid : Verdict::kLocalFault,
                ("its tag's buffer: " + engine_.objects.keys.DescribeLastFault(fault)).c_str());
}

template <bool kHasTags>
Responder::Verdict Responder::ExecuteSend(const Packet& packet, const TransportHeaders& headers) {
  const u32 traits = headers.traits();
  const u32 size = packet.payload_size;
  if (received_ + size > kMaxMessageBytes) return Refuse(Verdict::kInvalid, "the send has no end");
  if constexpr (kHasTags) {
    if (traits & trait::kFirst ? qp_.tags->Match(packet) : qp_.tags->is_matched()) {
      return ExecuteMatchedSend(packet, headers);
    }
  }
  if (!TakeReceive()) return Verdict::kNotReady;
  Mkey* invalidated = nullptr;
  if (traits & trait::kInvalidate) {
    invalidated = engine_.objects.keys.Find(headers.immediate);
    if (invalidated == nullptr || !invalidated->remote_invalidate ||
        invalidated->pd.get() != AccessFor(0, headers.service(), srqn_).pd ||
        (invalidated->qpn != fw::kNoQpn && invalidated->qpn != qp_.number)) {
      return RefuseInvalidation();
    }
  }

  const u8 mode = qp_.context.cs_res();
  const bool may_ride = !kHasTags && mode != 0 && headers.service() != Service::kXrc && size != 0;
  // A DC receive needs the CQE's first half for its sender, so it rides only in a 128-byte entry.
  const bool is_dc = headers.service() == Service::kDc;
  const u32 room = !may_ride || (is_dc && qp_.uses.receive_cq->entry_bytes() == sizeof(fw::Cqe)) ? 0
                   : mode == fw::kScatterReceive64 ? qp_.uses.receive_cq->entry_bytes() / 2
                   : mode == fw::kScatterReceive32 ? 32
                                                   : 0;
  u8 small[64];
  Bytes scattered;
  if ((traits & trait::kOnly) == trait::kOnly && size <= room) {
    Flatten(packet.payload, small);
    scattered = {small, size};
  } else if (const Verdict verdict = Scatter(received_, packet.payload, size);
             verdict != Verdict::kDone) {
    return verdict;
  }
  received_ += size;
  if constexpr (kHasTags) qp_.tags->OnUnmatchedStart();
  if (traits & trait::kLast) {
    if (invalidated != nullptr) invalidated->free = true;
    fw::Cqe cqe = ReceiveCqe(headers, received_);
    if (is_dc && !scattered.empty()) cqe.set_format(fw::CqeFormat::kInline64);
    if constexpr (kHasTags) {
      qp_.tags->OnUnmatchedEnd(cqe.set_wqe_counter(*std::exchange(receive_, std::nullopt)));
    } else {
      CompleteReceive(cqe, scattered);
    }
  }
  return Verdict::kDone;
}

Responder::Verdict Responder::ExecuteRead(const TransportHeaders& headers) {
  if (!qp_.context.rre()) return Refuse(Verdict::kInvalid, "the QP does not allow remote reads");
  if (headers.length > kMaxMessageBytes / 2)
    return Refuse(Verdict::kInvalid, "the read is too long");
  if (headers.length != 0) {
    const KeyFault fault =
        engine_.objects.keys.Check(headers.rkey, headers.address, headers.length,
                                   AccessFor(right::kRemoteRead, headers.service(), srqn_));
    if (fault != KeyFault::kNone) return Deny(fault);
  }
  ++qp_.counters->reads;
  QueueReply({.address = headers.address,
              .rkey = headers.rkey,
              .length = headers.length,
              .psn = expected_psn_,
              .msn = PsnAdd(msn_, 1),
              .srqn = srqn_});
  expected_psn_ = PsnAdd(expected_psn_, qp_.PacketsFor(headers.length) - 1);
  return Verdict::kDone;
}

template <bool kHasTags>
WICK_INLINE Responder::Verdict Responder::Execute(const Packet& packet,
                                                  const TransportHeaders& headers) {
  const u32 traits = headers.traits();
  const u16 kind = traits & (trait::kSend | trait::kWrite | trait::kRead | trait::kAtomic);
  if (message_kind_ != (traits & trait::kFirst ? 0 : kind)) [[unlikely]] {
    return Refuse(Verdict::kInvalid, "its opcode cannot follow the previous packet's");
  }
  if (traits & trait::kLast ? packet.payload_size > qp_.mtu() : packet.payload_size != qp_.mtu())
      [[unlikely]] {
    return Refuse(Verdict::kWrongSize, "its size shows that the two QPs differ in path MTU");
  }
  if (traits & trait::kFirst) {
    received_ = 0;
    srqn_ = headers.xrc_srqn;
  }
  if (headers.service() == Service::kXrc && SharedQueue(srqn_) == nullptr) [[unlikely]] {
    return Refuse(Verdict::kInvalid, "it names no SRQ of this QP's XRC domain");
  }
  if (kind == trait::kWrite) return ExecuteWrite(packet, headers);
  if (kind == trait::kSend) return ExecuteSend<kHasTags>(packet, headers);
  if (!HasRoomForReply()) {
    return Refuse(Verdict::kInvalid, "the peer has more reads and atomics open than log_rra_max");
  }
  return kind == trait::kRead ? ExecuteRead(headers) : ExecuteAtomic(packet, headers);
}

// It must come before the request takes effect.
WICK_INLINE void Responder::PromiseAck() {
  promise_->store(promise_prefix_ | expected_psn_, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

WICK_INLINE void Responder::Acknowledge() {
  ack_ = Ack::kPositive;
  engine_.scheduler.MarkReady(qp_);
}

bool Responder::TakeExpectedWrite(const Packet& packet) {
  TransportHeaders headers;
  headers.bth = ReadBth(packet).set_opcode(MakeOpcode(Service::kRc, Operation::kWriteOnly));
  ReadExtendedHeaders(packet, headers);
  const u32 size = packet.payload_size;
  // Each NAK that is owed sets nak_given_.
  if (headers.bth.w[2] != Bth().set_ack_request(true).set_psn(expected_psn_).w[2] ||
      message_kind_ != 0 || nak_given_ || page_fault_.is_open() || !qp_.context.rwe() ||
      (qp_.state == fw::QpState::kRtr && !announced_) || size != headers.length ||
      size > qp_.mtu() || packet.payload.size() != 1) {
    return false;
  }
  u8* const target = engine_.objects.keys.ResolveInPage(
      headers.rkey, headers.address, size, AccessFor(right::kRemoteWrite, Service::kRc, 0));
  if (target == nullptr) return false;
  PromiseAck();
  CopyInOrder(target, packet.payload[0].data(), size);
  expected_psn_ = PsnAdd(expected_psn_, 1);
  msn_ = PsnAdd(msn_, 1);
  ++qp_.counters->writes;
  ++qp_.counters->received;
  Acknowledge();
  return true;
}

template <bool kHasTags>
WICK_INLINE void Responder::OnRequestAs(const Packet& packet, const TransportHeaders& headers) {
  if (is_failing()) [[unlikely]]
    return;
  if (qp_.state == fw::QpState::kRtr && !std::exchange(announced_, true)) [[unlikely]] {
    engine_.objects.events.Raise(fw::EventType::kCommunicationEstablished, qp_.number);
  }
  const u32 traits = headers.traits();
  const int32_t ahead = PsnDistance(headers.bth.psn(), expected_psn_);
  if (IsReliable(headers.service())) {
    if (ahead != 0) [[unlikely]]
      return OnOutOfOrder(packet, ahead);
    PromiseAck();
  } else if (traits & trait::kFirst) {
    // UC gives up on a broken message, and starts afresh with the next.
    message_kind_ = 0;
    expected_psn_ = headers.bth.psn();
  } else if (ahead != 0 || message_kind_ == 0) {
    ++qp_.counters->out_of_sequence;
    message_kind_ = 0;
    return;
  }

  const Verdict verdict =
      page_fault_.is_open() ? Verdict::kPageFault : Execute<kHasTags>(packet, headers);
  if (verdict != Verdict::kDone || !qp_.can_receive()) [[unlikely]]
    return OnVerdict(verdict);
  expected_psn_ = PsnAdd(expected_psn_, 1);
  nak_given_ = false;
  message_kind_ = traits & trait::kLast ? 0 : traits & (trait::kSend | trait::kWrite);
  if (traits & trait::kLast) {
    msn_ = PsnAdd(msn_, 1);
    ++qp_.counters->received;
  }
  if (traits & (trait::kRead | trait::kAtomic)) {
    ack_ = Ack::kNone;  // The response acknowledges all that came before it.
  } else if (IsReliable(headers.service()) && (headers.bth.ack_request() || ack_ == Ack::kNak)) {
    Acknowledge();
  }
}

void Responder::OnRequest(const Packet& packet, const TransportHeaders& headers) {
  OnRequestAs<false>(packet, headers);
}

void Responder::OnOffloadedRequest(const Packet& packet, const TransportHeaders& headers) {
  qp_.tags ? OnRequestAs<true>(packet, headers) : OnRequest(packet, headers);
}

void Responder::OnVerdict(Verdict verdict) {
  promise_->store(promise_prefix_ | PsnAdd(expected_psn_, kPsnMask), std::memory_order_relaxed);
  if (!qp_.can_receive()) return;  // Its CQ has just failed.
  if (verdict == Verdict::kNotReady) ++qp_.counters->out_of_buffer;
  if (!qp_.is_reliable()) {
    message_kind_ = 0;
    if (receive_failed_) qp_.Fail();
    return;
  }
  if (verdict == Verdict::kNotReady || verdict == Verdict::kPageFault) {
    return QueueNak(aeth::kRnrNak | qp_.context.min_rnr_nak(), Ack::kNak);
  }
  if (verdict == Verdict::kUnanswered) return QueueNak(aeth::kAck, Ack::kLastAck);
  if (verdict == Verdict::kInvalid || verdict == Verdict::kWrongSize) {
    fatal_event_ = verdict == Verdict::kInvalid ? fw::EventType::kQpInvalidRequest
                                                : fw::EventType::kQpAccessError;
    QueueNak(aeth::kInvalidRequestNak, Ack::kFatalNak);
  } else if (verdict == Verdict::kDenied) {
    fatal_event_ = fw::EventType::kQpAccessError;
    QueueNak(aeth::kAccessNak, Ack::kFatalNak);
  } else {
    fatal_event_ = fw::EventType::kQpFatal;
    QueueNak(aeth::kOperationNak, Ack::kFatalNak);
  }
  if (receive_failed_ || qp_.service == fw::ServiceType::kDct) fatal_event_.reset();
}

void Responder::OnOutOfOrder(const Packet& packet, int32_t ahead) {
  TransportHeaders headers;
  ReadTransport(packet, headers);
  if (ahead > 0) {
    if (nak_given_) return;
    ++qp_.counters->out_of_sequence;
    return QueueNak(aeth::kSequenceNak, Ack::kNak);
  }
  ++qp_.counters->duplicates;
  if (headers.traits() & (trait::kRead | trait::kAtomic)) return RepeatReply(headers);
  if (ack_ == Ack::kNone && headers.bth.ack_request()) Acknowledge();
}

}  // namespace wick::emu::internal
