// The half of a QP that turns WQEs into packets, and completes them when the peer has answered.
#pragma once

#include "queues/send_queue.h"
#include "transport/failure.h"

namespace wick::emu::internal {

class Engine;
class Qp;

class Requester {
 public:
  Requester(Engine& engine, Qp& qp, SendQueue queue);

  void Start(u32 psn);
  void Reset();
  // Empties the pipeline when the QP enters an error state.
  void Stop();

  // The doorbell names the last WQE that it announces.
  void OnDoorbell(const fw::ControlSegment& doorbell);
  // Sends a burst. True if more may follow at once.
  bool Transmit();
  void OnResponse(const Packet& packet, const TransportHeaders& headers);

  // Completes the oldest WQE as flushed. False if there is none.
  bool FlushOne(fw::VendorSyndrome vendor);
  bool HasWorkToFlush();

  const SendQueue& queue() const { return queue_; }
  u16 next_index() const { return next_; }
  void FillQuery(fw::QpContext& context) const;

 private:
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
  bool HasPostedWork();
  bool Load(u16 index, SendWqe& wqe);
  Summary Summarize(const SendWqe& wqe) const;
  bool MayStart(const SendWqe& wqe, const Summary& summary) const;
  bool RunLocal(const SendWqe& wqe, const Summary& summary);
  bool SendDatagram(const SendWqe& wqe, const Summary& summary);
  bool SendConnected(const SendWqe& wqe, const Summary& summary);
  bool Gather(const SendWqe& wqe, u32 offset, u32 size, Packet& packet);
  void Complete(const Summary& summary, Bytes scattered = {});
  [[gnu::cold]] void Fail(u16 index, const Failure& failure);
  void CompleteInError(fw::Syndrome syndrome, fw::VendorSyndrome vendor);

  // Responses and retries: requester_responses.cc.
  bool KnowOldest();
  bool AcknowledgeBefore(u32 psn);
  void OnData(const Packet& packet, const TransportHeaders& headers);
  void OnNak(const TransportHeaders& headers);
  void OnLostResponse();
  void OnTimer();
  void OnProgress();
  void Retry();
  void Rewind();

  Engine& engine_;
  Qp& qp_;
  SendQueue queue_;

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
  bool rewound_ = false;  // Until progress, gaps in the responses are old news.
  Timer timer_;
};

}  // namespace wick::emu::internal
