// An Ethernet receive queue. A plain one gives each frame a WQE, and a striding one packs many
// frames into each.
#pragma once

#include "ethernet/rss.h"
#include "ethernet/tunnels.h"
#include "queues/receive_queue.h"
#include "transport/failure.h"

namespace wick::emu::internal {

class Engine;
class Nic;

// A frame, and what steering has made of it.
struct SteeredFrame {
  Bytes bytes;
  const FrameHeaders& headers;
  u32 tag;
  RssHash hash;
};

class RawReceiveQueue : public Object {
 public:
  // A queue without a PD can only count what it drops.
  RawReceiveQueue(Engine& engine, Nic& nic, const fw::RqContext& created, Placement placement,
                  Ref<Pd> pd, Ref<CompletionQueue> cq);

  static bool IsStriding(const fw::WorkQueueContext& wq) {
    return wq.wq_type() >= fw::WorkQueueType::kLinkedStriding;
  }
  // The log of the number of strides in a WQE. The context has it as a signed offset of four bits
  // from kLogStridesBase.
  static int LogStrides(const fw::WorkQueueContext& wq) {
    return (wq.log_wqe_num_of_strides() + fw::kLogStridesBase) % 16;
  }

  void Enter(fw::QueueState state);
  void Deliver(const SteeredFrame& frame);
  // Delivers a frame for the Pipeline. Its CQE also gets the metadata and, with a tunnel, describes
  // the inner headers.
  void DeliverWith(const SteeredFrame& frame, u32 metadata, const Tunnel* tunnel);
  bool is_full() const {
    return context.state() == fw::QueueState::kReady && pd_ && strides_left_ == 0 &&
           queue_.Available() == 0;
  }
  bool HasWorkToFlush() const;
  void Flush();
  fw::RqContext Query() const;

  fw::RqContext context;

 private:
  void Accept(const SteeredFrame& frame, fw::Cqe cqe);
  bool TakeWqe();
  // Writes a frame to the WQE in hand.
  KeyFault Place(std::span<const Bytes> pieces, u32 size);
  void Complete(fw::Cqe cqe, u32 bytes, u32 strides);
  void Fail(const Failure& failure);

  Engine& engine_;
  Nic& nic_;
  Placement placement_;
  Ref<Pd> pd_;
  Ref<CompletionQueue> cq_;
  ReceiveQueue queue_;
  u32 strides_ = 1, log_stride_bytes_ = 0, shift_ = 0;  // A plain WQE counts as one stride.
  bool is_striding_;
  u16 wqe_index_ = 0;
  u32 strides_left_ = 0;  // Of the WQE in hand.
};

}  // namespace wick::emu::internal
