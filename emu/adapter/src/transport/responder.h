// The half of a QP that carries out the peer's requests and answers them.
#pragma once

#include "queues/receive_queue.h"
#include "transport/failure.h"
#include "transport/open_replies.h"
#include "transport/page_faults.h"
#include "wick/emu/transport_headers.h"
#include "wick/internal/adapter/ack_promises.h"

namespace wick::emu::internal {

class Engine;
class Qp;

class Responder {
 public:
  Responder(Engine& engine, Qp& qp);

  void Start(u32 psn);
  // Finds the place where owed ACKs are noted. Call it when the QP has a new peer.
  void PlacePromise();
  // Call it before the QP is failed, reset or destroyed on purpose. Silicon would have sent that
  // ACK long ago.
  void SendOwedAck();
  void Reset();
  // Drops what it owed the peer when the QP enters the error state.
  void Stop();

  void OnRequest(const Packet& packet, const TransportHeaders& headers);
  // The same for a QP that may match tags.
  WICK_APART void OnOffloadedRequest(const Packet& packet, const TransportHeaders& headers);
  // Does what OnRequest would with an RC QP's write of one packet, if it is the next in order and
  // all is well. If it gives false, nothing has changed.
  bool TakeExpectedWrite(const Packet& packet);
  WICK_APART void OnDatagram(const Packet& packet, const TransportHeaders& headers);

  bool has_output() const { return !replies_.empty() || ack_ != Ack::kNone; }
  bool is_idle() const { return !has_output() && message_kind_ == 0; }
  // Sends a burst. True if more may follow at once.
  bool Transmit();

  // Completes the oldest receive as flushed. False if there is none.
  bool FlushOne(fw::VendorSyndrome vendor);
  bool HasWorkToFlush();
  // Gives back a receive that a DC connection took, and will not fill.
  void AbortReceive();

  void FillQuery(fw::QpContext& context) const;
  u32 expected_psn() const { return expected_psn_; }
  // It has refused a request, and the QP fails as soon as that is told.
  bool is_failing() const { return ack_ >= Ack::kFatalNak; }

 private:
  enum class Verdict : u8 {
    kDone,
    kNotReady,
    kPageFault,
    kInvalid,
    // The peer gets the NAK for an invalid request, and this side the event for an access error.
    kWrongSize,
    kDenied,
    kLocalFault,
    kUnanswered,  // The QP fails, and the peer is told nothing.
  };
  // The QP fails once it has sent kFatalNak or kLastAck. The latter acknowledges only the earlier
  // requests.
  enum class Ack : u8 { kNone, kPositive, kNak, kFatalNak, kLastAck };

  struct AtomicResult {
    u64 original = 0;
    u32 psn = ~0U;
  };

  // Requests: responder.cc.
  void PromiseAck();
  void Acknowledge();
  template <bool kHasTags>
  void OnRequestAs(const Packet& packet, const TransportHeaders& headers);
  template <bool kHasTags>
  Verdict Execute(const Packet& packet, const TransportHeaders& headers);
  template <bool kHasTags>
  Verdict ExecuteSend(const Packet& packet, const TransportHeaders& headers);
  Verdict ExecuteMatchedSend(const Packet& packet, const TransportHeaders& headers);
  Verdict ExecuteWrite(const Packet& packet, const TransportHeaders& headers);
  Verdict WritePieces(const Packet& packet, bool takes_receive);
  Verdict ExecuteRead(const TransportHeaders& headers);
  // By value, so that its callers can keep their headers in registers.
  WICK_APART Verdict ExecuteAtomic(const Packet& packet, TransportHeaders headers);
  WICK_COLD Verdict Refuse(Verdict verdict, const char* rule);
  WICK_COLD Verdict Deny(KeyFault fault);
  WICK_COLD Verdict RefuseInvalidation();
  WICK_COLD Verdict FaultOrDeny(KeyFault fault, const fw::Eqe& event, bool is_atomic = false);
  WICK_COLD void OnVerdict(Verdict verdict);
  WICK_COLD void OnOutOfOrder(const Packet& packet, int32_t ahead);
  Access AccessFor(u8 right, Service service, u32 srqn) const;

  // Receives: responder_receives.cc.
  SharedReceiveQueue* SharedQueue(u32 srqn) const;
  ReceiveQueue* Receives() const;
  bool TakeReceive();
  Verdict Scatter(u32 offset, std::span<const Bytes> payload, u32 size);
  void CompleteReceive(fw::Cqe& cqe, Bytes scattered = {});
  WICK_COLD void FailReceive(const Failure& failure);
  WICK_COLD void GiveBackFaultedReceive();
  fw::Cqe ReceiveCqe(const TransportHeaders& headers, u32 length) const;

  // Answers: responder_replies.cc.
  bool HasRoomForReply();
  void QueueReply(const Reply& reply);
  void RepeatReply(const TransportHeaders& headers);
  void QueueNak(u8 syndrome, Ack kind);
  WICK_FLAT void SendReplyPacket();
  WICK_COLD void OnReplyFault(KeyFault fault, u32 size);
  void SendAck(Service service);
  void SendOtherAck();
  u8 Credits() const;

  Engine& engine_;
  Qp& qp_;

  // Stands in for the place of owed ACKs, if the host has none.
  std::atomic<u64> unread_promise_ = 0;
  std::atomic<u64>* promise_ = &unread_promise_;
  u64 promise_prefix_ = 0;
  u32 expected_psn_ = 0;
  u32 msn_ = 0;
  u16 message_kind_ = 0;  // trait::kSend or kWrite in mid-message.
  u32 srqn_ = 0;          // Of the message, on XRC.
  u32 received_ = 0;      // Bytes of the message so far.
  u64 write_address_ = 0;
  u32 write_rkey_ = 0;
  u32 write_length_ = 0;
  std::optional<u16> receive_;  // Taken from its queue, and not yet completed.

  Ack ack_ = Ack::kNone;
  u8 nak_syndrome_ = 0;
  bool nak_given_ = false;       // Only one NAK is sent for each gap in the PSNs.
  bool announced_ = false;       // The first packet in RTR raises an event.
  bool receive_failed_ = false;  // A CQE has told of the failure, so no event is needed.
  std::optional<fw::EventType> fatal_event_;
  OpenReplies replies_;
  PageFault page_fault_;
  u32 atomic_count_ = 0;
  std::array<AtomicResult, kMaxReadDepth> atomics_;  // The latest, in case the peer asks again.
};

}  // namespace wick::emu::internal
