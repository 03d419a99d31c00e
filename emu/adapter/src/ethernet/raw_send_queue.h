// An Ethernet send queue. Its WQEs describe whole frames, or change keys.
#pragma once

#include "queues/completion_queue.h"
#include "queues/send_queue.h"
#include "transport/failure.h"
#include "transport/pacer.h"
#include "transport/rate_group.h"
#include "wick/fw/ethernet.h"
#include "wick/internal/wire/frame_headers.h"

namespace wick::emu::internal {

class Engine;
class Nic;

inline constexpr u32 kLogLargestSend = 18;

struct TransportDomain : Object {};

struct Tis : Object {
  fw::TisContext context;
  Ref<TransportDomain> domain;
};

struct RawSendResources {
  Placement placement;
  Ref<Pd> pd;  // A queue without a PD runs only NOPs.
  Ref<Uar> uar;
  Ref<CompletionQueue> cq;
  Ref<Tis> tis;  // A queue without a TIS sends no frames.
};

class RawSendQueue : public Object {
 public:
  RawSendQueue(Engine& engine, Nic& nic, const fw::SqContext& created, RawSendResources resources);

  void Enter(fw::QueueState state);
  // Holds the queue to the rate that this entry of Nic::rate_limits has now. Entry zero is no
  // limit.
  void LimitRate(u16 index);
  // Moves the queue to that leaf of the scheduling tree, or with null out of the tree.
  void Join(std::shared_ptr<RateGroup> leaf);
  // `bytes` is the first store of a doorbell or a BlueFlame copy.
  void OnDoorbell(const Uar& uar, Bytes bytes);
  // A whole BlueFlame copy of a NOP, which runs in place of the ring's entry if it comes in time.
  void OnNopCopy(const Uar& uar, fw::ControlSegment copy);
  // Runs a burst of WQEs. True if more wait.
  bool Transmit();
  fw::SqContext Query() const;

  fw::SqContext context;

 private:
  using Outcome = std::optional<Failure>;

  Outcome Execute(const WqeBytes& wqe);
  Outcome Gather(const WqeBytes& wqe);
  Outcome SendInSegments(const WqeBytes& wqe);
  void SendOne(std::vector<u8>& frame, const WqeBytes& wqe);
  void Complete(fw::ControlSegment control, const Outcome& outcome);
  void FailWithEvent(const char* rule);

  Engine& engine_;
  Nic& nic_;
  RawSendResources uses_;
  SendQueue queue_;
  u16 next_ = 0;
  std::optional<fw::ControlSegment> nop_copy_;  // Of the WQE at `next_`.
  std::vector<u8> gathered_, segment_;
  std::optional<Pacer> pacer_;
  std::unique_ptr<RateGroup::Seat> seat_;
  u64 unpaced_bytes_ = 0;  // Of the WQE in hand.
};

}  // namespace wick::emu::internal
