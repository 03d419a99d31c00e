// The data path of raw Ethernet. Each ring has a CQ of its own, with one entry for each of its
// places. Such a CQ cannot overrun, so its doorbell record is never written.
#pragma once

#include "absl/functional/function_ref.h"
#include "wick/driver/frame.h"
#include "wick/driver/prepared.h"
#include "wick/fw/ethernet.h"

namespace wick::internal {

class FrameCompletions {
 public:
  FrameCompletions() = default;
  FrameCompletions(uint8_t* ring, uint32_t entries, DataPathObserver* observer);

  WICK_INLINE const fw::Cqe& At(uint32_t index) const { return ring_[index & mask_]; }
  static constexpr uint8_t kOwnerBit = 1;

  // An opcode as it stands in an entry's last byte.
  static constexpr uint8_t MarkOf(fw::CqeOpcode opcode) {
    return static_cast<uint8_t>(opcode) << 4;
  }
  // No entry has this mark, since it lies outside the opcode's bits.
  static constexpr uint8_t kNoMark = 2;

  // The bits of an entry's opcode and owner in which it differs from a new one with this mark.
  WICK_INLINE uint8_t Mismatch(uint32_t index, uint8_t mark) const {
    constexpr uint8_t kOpcodeAndOwner = 0xf0 | kOwnerBit;
    const uint8_t last = LoadLastByteOnce(std::end(At(index).w) - 1);
    return (last & kOpcodeAndOwner) ^ (mark | ((index & entries_) != 0 ? kOwnerBit : 0));
  }
  WICK_INLINE bool Has(uint32_t index, fw::CqeOpcode opcode) const {
    return Mismatch(index, MarkOf(opcode)) == 0;
  }
  // Whether the entry tells of a frame that did not fit its buffer. The queue goes on after that.
  bool HasOversize(uint32_t index) const;
  // As Has, but it looks a second time once an emulated adapter has had its turn.
  WICK_INLINE bool Gets(uint32_t index, fw::CqeOpcode opcode) const {
    return Has(index, opcode) ||
           (observer_ != nullptr && observer_->OnEmptyPoll() && Has(index, opcode));
  }
  // Explains the first failure among the entries from `index` on.
  absl::Status status(uint32_t index) const;
  uint32_t mask() const { return mask_; }
  DataPathObserver* observer() const { return observer_; }

 private:
  const fw::Cqe* ring_ = nullptr;
  uint32_t entries_ = 0, mask_ = 0;
  DataPathObserver* observer_ = nullptr;
};

// Its WQEs are written once. To post a buffer again is only to count it.
struct FrameReceiveRing {
  WICK_INLINE bool Poll(Frame& frame) {
    uint32_t index = consumed;
    if (completions.Mismatch(index, quick_mark) != 0) {
      if ((completions.Mismatch(index, quick_mark) & idle_bits) != 0 || !LookAgain()) return false;
      index = consumed;
    }
    // The barrier orders the owner bit before the frame's bytes, and the reading of the old buffer
    // before its return to the adapter.
    DmaReadBarrier();
    frame = FrameAt(index);
    consumed = index + 1;
    StoreOnce(record, fw::Be32((index + lead) & 0xffff));
    return true;
  }
  // Only its first frame gives buffers back, so the whole batch lasts as long as that one does.
  WICK_INLINE size_t Poll(std::span<Frame> frames) {
    if (frames.empty() || !Poll(frames[0])) return 0;
    const FrameReceiveRing ring = *this;  // The stores to `frames` cannot change a copy.
    // One buffer stays posted, or no further frame could come and release the batch.
    const size_t most = std::min<size_t>(frames.size(), lead - 1);
    size_t count = 1;
    for (uint32_t index = ring.consumed;
         count < most && ring.completions.Has(index, fw::CqeOpcode::kSend); ++index) {
      frames[count++] = ring.FrameAt(index);
    }
    DmaReadBarrier();  // It orders the owner bits before the frames' bytes.
    consumed += count - 1;
    return count;
  }
  WICK_INLINE Frame FrameAt(uint32_t index) const {
    return {buffers + size_t{index & completions.mask()} * stride, &completions.At(index)};
  }
  // Gives an emulated adapter its turn, and drops oversize frames. True if a frame is next.
  bool LookAgain();

  FrameCompletions completions;
  uint32_t consumed = 0;
  uint32_t lead = 0;  // How many buffers are posted, from the latest frame's on.
  uint32_t stride = 0;
  const uint8_t* buffers = nullptr;
  uint32_t* record = nullptr;
  // A mismatch in these bits means that Poll has no more to do. There are none on an emulated
  // adapter, which must be given its turn.
  uint8_t idle_bits = 0;
  // An entry with this mark needs no LookAgain. None has it if the emulator charges for frames.
  uint8_t quick_mark = FrameCompletions::MarkOf(fw::CqeOpcode::kSend);
  uint64_t oversize_frames = 0;
};

// Where a frame starts in its WQE.
inline constexpr uint32_t kWqeFrameOffset = sizeof(fw::ControlSegment) + fw::kInlineFrameOffset;

// Sets the sizes in a WQE that holds so much of a frame, and then so many pointers to more.
WICK_INLINE void SizeFrameWqe(PreparedWqe& wqe, uint32_t inline_bytes, uint32_t pointers = 0) {
  const uint32_t size = 1 + fw::EthernetSegments(inline_bytes) + pointers;
  uint8_t* const ethernet = wqe.bytes + sizeof(fw::ControlSegment);
  wqe.blocks = fw::BlocksFor(size);
  fw::Store(wqe.bytes, fw::Load<fw::ControlSegment>(wqe.bytes).set_ds(size));
  fw::Store(ethernet, fw::Load<fw::EthernetSegment>(ethernet).set_inline_size(inline_bytes));
}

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
  PostResult Warm(const PreparedWqe& wqe) {
    return Rehearse([&] { return Fire(wqe); });
  }
  PostResult Rehearse(absl::FunctionRef<PostResult()> fire);
  // A frame is Bytes, which are copied, or an Sge.
  template <class Source>
  PostResult Send(const Source& frame, Checksums checksums);
  // Stops at the first that is refused. `count` is how many went.
  template <class Source>
  PostResult SendBatch(std::span<const Source> frames, Checksums checksums, size_t& count);
  bool PollSent(uint64_t& number, uint64_t& timestamp);
  uint64_t sent() const { return allowed_ - room_; }
  absl::Status status() const { return completions_.status(completed()); }

 private:
  uint64_t completed() const { return allowed_ - completions_.mask() - 1; }
  bool MakeRoom();
  // Builds a frame's WQE, and makes room for it in the queue.
  template <class Source>
  PostResult Build(const Source& frame, Checksums checksums, PreparedWqe& wqe);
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
