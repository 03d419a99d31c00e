// Receive rings: a QP's own, and shared ones.
#pragma once

#include "queues/completion_queue.h"
#include "queues/tag_list.h"

namespace wick::emu::internal {

struct ReceiveWqe {
  static constexpr u32 kMaxBytes = 512;
  alignas(16) u8 bytes[kMaxBytes];
  SegmentList segments;
};

class ReceiveQueue {
 public:
  struct Shape {
    u8 log_size = 0;
    u8 log_stride = 0;        // Of bytes.
    bool has_header = false;  // Each entry starts with a segment that is not data.
    bool linked = false;      // That segment names the next entry.
  };

  // The placement must outlive it.
  ReceiveQueue(Dma& dma, const Placement& placement, const Shape& shape)
      : dma_(dma), placement_(placement), shape_(shape) {}

  // How many receives wait, by the doorbell record.
  WICK_INLINE u16 Available() const {
    u32 posted = consumed_;
    return dma_.ReadRecord(placement_.record, posted) ? static_cast<u16>(posted - consumed_) : 0;
  }
  // Takes the next one, which must be available, and gives what its CQE will call it.
  u16 Take();
  [[nodiscard]] bool Fetch(u16 index, ReceiveWqe& wqe) const;

  void Reset() { consumed_ = head_ = 0; }
  u16 consumed() const { return consumed_; }
  u32 size() const { return 1U << shape_.log_size; }

 private:
  u64 OffsetOf(u16 index) const { return u64{index & (size() - 1)} << shape_.log_stride; }

  Dma& dma_;
  const Placement& placement_;
  Shape shape_;
  u16 consumed_ = 0;
  u16 head_ = 0;
};

struct Xrcd : Object {};

// An RMP. With a CQ and a domain it is an XRC SRQ, and with a CQ and tags an XRQ. All three share
// one space of numbers.
struct SharedReceiveQueue : Object {
  SharedReceiveQueue(Dma& dma, Placement where, const ReceiveQueue::Shape& shape)
      : placement(std::move(where)), queue(dma, placement, shape) {}

  Placement placement;
  ReceiveQueue queue;
  Ref<Pd> pd;
  Ref<Xrcd> xrcd;
  Ref<CompletionQueue> cq;
  u32 user_index = fw::kNoUserIndex;
  u16 limit = 0;  // An event fires once when fewer receives than this are left.
  fw::RmpContext rmp_context;
  fw::XrcSrqContext xrc_context;
  std::unique_ptr<TagList> tags;
};

}  // namespace wick::emu::internal
