// The half of a QP that turns WQEs into packets, and completes them when the peer has answered.
#pragma once

#include "queues/short_wqe.h"
#include "transport/failure.h"
#include "transport/page_faults.h"

namespace wick::emu::internal {

class Engine;
class Qp;

class Requester {
 public:
  Requester(Engine& engine, Qp& qp, SendQueue queue);

  // For the move to RTS.
  void Open(u32 psn);
  void Reset();
  // Empties the pipeline when the QP enters an error state.
  void Stop();

  // Goes back to the oldest WQE, if one may have been left half sent.
  void Restart();
  // `end` is the block after the WQE that the doorbell names.
  void OnDoorbell(u16 end);
  // Sends a burst. True if more may follow at once.
  bool Transmit();
  // Does what a doorbell and Transmit would, if a BlueFlame copy holds a short WQE and nothing else
  // waits. If it gives false, nothing has changed.
  bool SendAtOnce(const u8* copy);
  void OnResponse(const Packet& packet, const TransportHeaders& headers);
  // Does what OnResponse would with an RC QP's ACK, if that is for its only open WQE. If it gives
  // false, nothing has changed.
  bool TakeExpectedAck(const Packet& packet);

  // Has the QP enter SQD once the WQEs that it has begun are done.
  void StopBeforeNextWqe();
  // Completes the oldest WQE as flushed. False if there is none.
  bool FlushOne(fw::VendorSyndrome vendor);
  WICK_APART bool HasWorkToFlush();

  const SendQueue& queue() const { return queue_; }
  u16 oldest_index() const { return oldest_; }
  u16 next_index() const { return next_; }
  u16 posted_index() const { return posted_; }
  void FillQuery(fw::QpContext& context) const;

 private:
  static constexpr u32 kPsnWindow = 1 << 23;

  // What completing a WQE takes. Like silicon, the model keeps this for one WQE only, and reads
  // the others from the ring again.
  struct Summary {
    u32 packets = 0;  // Zero while unknown.
    u32 length = 0;
    fw::WqeOpcode opcode{};
    u8 blocks = 0;
    bool signaled = false;
    bool awaits_data = false;
  };

  // Sending: requester.cc.
  void Start(u32 psn);
  bool HasPostedWork();
  const u8* Fetch(u16 index, WqeBytes& buffer);
  bool Check(u16 index, SendWqe& wqe);
  bool Load(u16 index, WqeBytes& buffer, SendWqe& wqe);
  bool IsFreeToSend() const;
  bool HasWorkToSend();
  bool SendBurst();
  // Each takes the WQE at next_ as far as the budget allows. False if it must wait, or has failed.
  bool Advance(SendWqe wqe, int& budget);
  static bool AdvanceAny(Requester& self, const u8* bytes, int& budget);
  template <fw::ServiceType kService, fw::WqeOpcode kOpcode>
  bool AdvanceAs(const u8* bytes, int& budget);
  static bool AdvanceDc(Requester& self, const u8* bytes, int& budget);
  Summary Summarize(const SendWqe& wqe) const;
  bool MayStart(const SendWqe& wqe, const Summary& summary) const;
  bool RunLocal(const SendWqe& wqe, const Summary& summary);
  bool RunUmr(const SendWqe& wqe);
  bool RunMove(const SendWqe& wqe);
  const char* SetPsv(const SendWqe& wqe);
  bool SendDatagram(const SendWqe& wqe, const Summary& summary);
  bool SendConnected(const SendWqe& wqe, const Summary& summary, u32 done, bool is_middle);
  bool Gather(const SendWqe& wqe, u32 offset, u32 size, Bytes& piece, Packet& packet);
  bool GatherPieces(SegmentList data, u32 offset, Packet& packet);
  void AwaitAnswer();
  // All but the WQE's index.
  fw::Cqe CqeOf(const Summary& summary) const;
  void Complete(const Summary& summary, Bytes scattered = {});
  WICK_COLD void Fail(u16 index, const Failure& failure);
  WICK_COLD void FailMalformed(u16 index, const char* rule);
  WICK_COLD void FailTooLong(u16 index, u64 length, u64 limit);
  WICK_COLD void FailOnKey(u16 index, KeyFault fault);
  void CompleteInError(fw::Syndrome syndrome, fw::VendorSyndrome vendor);

  // Short WQEs, which skip the decoder: requester_short.cc.
  bool MaySendShort() const;
  template <fw::WqeOpcode kOpcode>
  bool Match(ShortWqe<kOpcode>& wqe, const u8* block, u16 index) const;
  template <fw::WqeOpcode kOpcode>
  static Summary Summarize(const ShortWqe<kOpcode>& wqe);
  template <fw::WqeOpcode kOpcode>
  const u8* FindPayload(const ShortWqe<kOpcode>& wqe);
  bool AfterShortPacket();
  // Each deals with the block's WQE, and with those like it in up to `more` blocks that follow. It
  // gives false, with nothing changed, unless the first is short.
  template <fw::WqeOpcode kOpcode>
  bool SendShortAs(const u8* block, u32 more);
  bool SendShort(const u8* block, u32 more);
  template <fw::WqeOpcode kOpcode>
  bool CompleteShortAs(const u8* block, u32 more);
  // Each stops at the first WQE that is not short.
  WICK_FLAT void SendShortRun();
  void CompleteShortRun(u32 before_psn);

  // Streams, and stopping after a bad signature: requester_watched.cc.
  static bool AdvanceWatched(Requester& self, const u8* bytes, int& budget);
  void Drain();
  // False if the whole QP must fail.
  bool FailOnlyStream(fw::Syndrome syndrome);

  // DC: requester_dc.cc.
  WICK_INLINE bool IsConnectedTo(const fw::AddressVector& vector) const {
    return link_ == DcLink::kConnected && std::memcmp(vector.w, target_.w, sizeof(vector)) == 0;
  }
  // Always false: the WQE must wait for the answer.
  bool Connect(const fw::AddressVector& vector);
  void Disconnect();
  void SendControl(TransportHeaders& headers);
  void OnLinkAnswer(const Packet& packet);

  // Responses and retries: requester_responses.cc.
  bool CompleteOldestBefore(u32 psn);
  WICK_FLAT void CompleteRunBefore(u32 psn);
  bool AcknowledgeBefore(u32 psn);
  WICK_FLAT bool RereadOldest();
  WICK_APART void OnData(const Packet& packet);
  WICK_COLD void OnNak(u8 nak, u32 psn);
  WICK_COLD void OnLostResponse();
  void OnTimer();
  void OnProgress();
  void Retry();
  void Rewind();

  Engine& engine_;
  Qp& qp_;
  SendQueue queue_;
  // The first eight bytes of a control segment, with the QP's number alone. Zero on a QP that has
  // no short WQEs.
  u64 short_word_ = 0;
  // RC's sends and writes have ways of their own, unless its WQEs are watched. This takes all else.
  bool (*advance_other_)(Requester&, const u8*, int&) = AdvanceAny;
  bool is_plain_rc_ = false;

  // Ring positions, in blocks: oldest_ <= next_ <= posted_.
  u16 oldest_ = 0;
  u16 next_ = 0;
  u16 posted_ = 0;
  // oldest_psn_ <= unacked_psn_ <= next_psn_ <= unsent_psn_.
  u32 oldest_psn_ = 0;  // The first of the oldest WQE.
  u32 unacked_psn_ = 0;
  u32 next_psn_ = 0;
  u32 unsent_psn_ = 0;
  u32 next_wqe_psn_ = 0;  // The first of the WQE at next_.
  Summary oldest_summary_;

  u8 awaiting_data_ = 0;  // Reads and atomics before next_.
  u8 retries_ = 0;        // Since the last progress.
  u8 rnr_retries_ = 0;
  bool in_rnr_wait_ = false;
  // While the oldest request waits for a page, it is sent alone. Otherwise the faults of later
  // requests could keep its own from being raised.
  bool response_faulted_ = false;
  // The requester has gone back. Until there is progress, a gap in the responses starts no new
  // retry.
  bool rewound_ = false;
  PageFault page_fault_;
  Timer timer_;
  std::unique_ptr<Timer> drain_timer_;  // Armed from a bad signature until SQD.

  enum class DcLink : u8 { kNone, kConnecting, kMustAskAgain, kConnected };
  DcLink link_ = DcLink::kNone;
  fw::AddressVector target_;
};

}  // namespace wick::emu::internal
