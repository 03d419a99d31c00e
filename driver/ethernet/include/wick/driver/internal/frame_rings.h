// The data path of raw Ethernet. Each ring has a CQ of its own, with one entry for each of its
// places. Such a CQ cannot overrun, so its doorbell record is never written.
#pragma once

#include "wick/driver/frame.h"
#include "wick/driver/prepared.h"

namespace wick::internal {

class FrameCompletions {
 public:
  FrameCompletions() = default;
  FrameCompletions(uint8_t* ring, uint32_t entries, DataPathObserver* observer);

  WICK_INLINE const fw::Cqe& At(uint32_t index) const { return ring_[index & mask_]; }
  static constexpr uint8_t kOwnerBit = 1;

  // The bits of an entry's opcode and owner in which it differs from a new one with this opcode.
  WICK_INLINE uint8_t Mismatch(uint32_t index, fw::CqeOpcode opcode) const {
    constexpr uint8_t kOpcodeAndOwner = 0xf0 | kOwnerBit;
    const auto last = LoadOnce<uint8_t>(fw::AsBytes(At(index)).data() + sizeof(fw::Cqe) - 1);
    return (last & kOpcodeAndOwner) ^
           (static_cast<uint8_t>(opcode) << 4 | ((index & entries_) != 0 ? kOwnerBit : 0));
  }
  WICK_INLINE bool Has(uint32_t index, fw::CqeOpcode opcode) const {
    return Mismatch(index, opcode) == 0;
  }
  // Whether the entry tells of a frame that did not fit its buffer. The queue goes on after that.
  bool HasOversize(uint32_t index) const;
  // Also looks a second time, once an emulated adapter has had its turn.
  WICK_INLINE bool Gets(uint32_t index, fw::CqeOpcode opcode) const {
    return Has(index, opcode) ||
           (observer_ != nullptr && observer_->OnEmptyPoll() && Has(index, opcode));
  }
  // Explains the first failure among the entries from `index` on.
  absl::Status status(uint32_t index) const;
  uint32_t mask() const { return mask_; }

 private:
  const fw::Cqe* ring_ = nullptr;
  uint32_t entries_ = 0, mask_ = 0;
  DataPathObserver* observer_ = nullptr;
};

// Its WQEs are written once. To post a buffer again is only to count it.
struct FrameReceiveRing {
  WICK_INLINE bool Poll(Frame& frame) {
    uint32_t index = consumed;
    if (!completions.Has(index, fw::CqeOpcode::kSend)) {
      if ((completions.Mismatch(index, fw::CqeOpcode::kSend) & idle_bits) != 0 || !LookAgain()) {
        return false;
      }
      index = consumed;
    }
    // The barrier orders the owner bit before the frame's bytes, and the reading of the old buffer
    // before its return to the adapter.
    DmaReadBarrier();
    frame = {buffers + size_t{index & completions.mask()} * stride, &completions.At(index)};
    consumed = index + 1;
    StoreOnce(record, fw::Be32((index + lead) & 0xffff));
    return true;
  }
  // Gives an emulated adapter its turn, and drops oversize frames. True if a frame is next.
  bool LookAgain();

  FrameCompletions completions;
  uint32_t consumed = 0;
  uint32_t lead = 0;  // How many buffers are posted, from the latest frame's on.
  uint32_t stride = 0;
  const uint8_t* buffers = nullptr;
  uint32_t* record = nullptr;
  // A mismatch in these means that there is no more to do. None does on an emulated adapter.
  uint8_t idle_bits = 0;
  uint64_t oversize_frames = 0;
};

// Every send is signalled, so the CQE of the nth is the nth.
class FrameSendRing {
 public:
  // For frames that are too long to go in their WQE: one for each place in the queue.
  struct Buffers {
    uint8_t* bytes = nullptr;
    uint32_t stride = 0, max_frame = 0, lkey = 0;
    uint32_t head_bytes = 0;  // How much of such a frame goes in the WQE all the same.
  };

  // The head_bytes that a min_wqe_inline_mode needs.
  static uint32_t HeadBytesFor(uint8_t inline_mode);

  FrameSendRing() = default;
  FrameSendRing(const RingPlace& place, const FrameCompletions& completions, const Buffers& buffers)
      : place_(place),
        room_(completions.mask() + 1),
        allowed_(room_),
        completions_(completions),
        buffers_(buffers) {
    PlanQuickFirings();
  }

  // Never inlined, so that Warm runs the very same instructions.
  [[gnu::noinline]] PostResult Fire(const PreparedWqe& wqe);
  PostResult Warm(const PreparedWqe& wqe);
  PostResult Send(Bytes frame, Checksums checksums);
  bool PollSent(uint64_t& number, uint64_t& timestamp);
  uint64_t sent() const { return allowed_ - room_; }
  absl::Status status() const { return completions_.status(completed()); }

 private:
  uint64_t completed() const { return allowed_ - completions_.mask() - 1; }
  bool MakeRoom();
  void PlanQuickFirings();
  [[gnu::noinline]] PostResult FireOtherwise(const PreparedWqe& wqe);

  RingPlace place_{};
  uint32_t room_ = 0;
  // While the room is above this, a WQE of two blocks fits BlueFlame and does not wrap.
  uint32_t quick_floor_ = 0;
  uint64_t allowed_ = 0;  // How many sends there will have been when the room is used up.
  FrameCompletions completions_;
  Buffers buffers_;
};

}  // namespace wick::internal
