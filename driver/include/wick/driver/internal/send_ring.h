// The send side of the data path.
#pragma once

#include <atomic>
#include <vector>

#include "wick/data_path_observer.h"
#include "wick/driver/internal/barriers.h"
#include "wick/driver/work.h"
#include "wick/fw/wqe.h"

namespace wick::internal {

// One BlueFlame register. Without copies, several threads may ring it at once.
struct DoorbellRegister {
  uint8_t* address = nullptr;
  uint32_t half_bytes = 0;
  uint32_t max_copy_bytes = 0;  // Zero means plain doorbells only.
  uint32_t uar = 0;
  std::atomic<uint32_t> half{0};  // The offset of the half to use next.
  DataPathObserver* observer = nullptr;
};

// What a request needs of its QP.
enum Ability : uint8_t { kCanSend = 1, kCanWrite = 2, kCanReadAndAtomic = 4, kCanSendTo = 8 };

class SendRing {
 public:
  struct Limits {
    uint32_t depth = 0;
    uint32_t max_sges = 0;
    uint32_t max_inline = 0;
    uint32_t max_message = 0;
    uint8_t abilities = 0;
  };

  SendRing() = default;
  // The ring must have room for `limits.depth` requests of the largest size.
  SendRing(MutableBytes ring, uint32_t* record, DoorbellRegister* doorbell, uint32_t qpn,
           const Limits& limits)
      : ring_(ring.data()),
        byte_mask_(static_cast<uint32_t>(ring.size() - 1)),
        qpn_(qpn),
        record_(record),
        doorbell_(doorbell),
        limits_(limits),
        slots_(ring.size() / fw::kBlockBytes) {}

  void Open() { abilities_ = limits_.abilities; }
  void Reset() {
    abilities_ = 0;
    head_ = rung_ = last_ = posted_ = completed_ = 0;
  }

  // `segments` go between the control segment and the payload.
  template <class Payload, class... Segments>
  WICK_INLINE PostResult Post(fw::WqeOpcode opcode, Ability needs, const Payload& payload,
                              const PostOptions& options, const Segments&... segments) {
    if (posted_ - completed_ == limits_.depth || (abilities_ & needs) == 0) [[unlikely]] {
      return WhyNot(needs);
    }
    if (const PostResult result = Check(payload); result != PostResult::kOk) [[unlikely]] {
      return result;
    }
    const uint32_t head = head_;
    Cursor cursor{ring_, byte_mask_, head * fw::kBlockBytes & byte_mask_};
    slots_[cursor.start / fw::kBlockBytes] = {options.id, ++posted_};
    const auto control = fw::ControlSegment()
                             .set_index(static_cast<uint16_t>(head))
                             .set_opcode(opcode)
                             .set_qpn(qpn_)
                             .set_fence(options.fenced ? fw::Fence::kSmallAndFence : fw::Fence::kNone)
                             .set_signaled(options.signaled)
                             .set_solicited(options.solicited)
                             .set_imm(options.immediate.value_or(0));
    (cursor.Put(segments), ...);
    cursor.PutPayload(payload);
    const uint32_t size = cursor.size;
    cursor.size = 0;
    cursor.Put(fw::ControlSegment(control).set_ds(static_cast<uint8_t>(size / fw::kSegmentBytes)));

    const uint32_t next = head + fw::BlocksFor(size / fw::kSegmentBytes);
    const bool alone = rung_ == head;
    head_ = next;
    if (options.more) {
      last_ = head;
    } else {
      cursor.size = size;
      RingFor(cursor, next, alone);
    }
    return PostResult::kOk;
  }

  WICK_INLINE void Ring() {
    if (rung_ == head_) return;
    RingFor({ring_, byte_mask_, last_ * fw::kBlockBytes & byte_mask_}, head_, false);
  }

  // Frees the request that starts at a block, and all before it. Gives its id.
  WICK_INLINE uint64_t Complete(uint16_t block) {
    const Slot& slot = slots_[block & byte_mask_ / fw::kBlockBytes];
    completed_ = slot.sequence;
    return slot.id;
  }

  uint32_t room() const { return limits_.depth - (posted_ - completed_); }

 private:
  struct Slot {
    uint64_t id;
    uint32_t sequence;
  };

  // A WQE being written. It holds copies of the ring's fields, which stores could otherwise alias.
  struct Cursor {
    // The first block cannot wrap, and for most requests the compiler knows that it suffices.
    WICK_INLINE uint8_t* At(uint32_t offset) const {
      return offset < fw::kBlockBytes ? ring + start + offset : ring + ((start + offset) & mask);
    }

    // Whole words, so that the BlueFlame copy's loads can be forwarded from them.
    template <class Segment>
    WICK_INLINE void Put(const Segment& segment) {
#pragma GCC unroll 8
      for (size_t i = 0; i < sizeof(segment) / 8; ++i, size += 8) {
        fw::Store(At(size), uint64_t{segment.w[2 * i + 1]} << 32 | segment.w[2 * i]);
      }
    }

    // An empty buffer is left out, since a count of zero would mean 2 GiB.
    WICK_INLINE void PutPayload(const Sge& sge) {
      if (sge.length == 0) return;
      Put(fw::DataSegment().set_byte_count(sge.length).set_lkey(sge.lkey).set_addr(sge.address));
    }
    WICK_INLINE void PutPayload(std::span<const Sge> sges) {
      for (const Sge& sge : sges) PutPayload(sge);
    }
    WICK_INLINE void PutPayload(const Inline& bytes) {
      const auto count = static_cast<uint32_t>(bytes.size);
      if (count == 0) return;
      fw::Store(At(size), fw::InlineHeader().set_is_inline(true).set_byte_count(count));
      const uint32_t offset = size + sizeof(fw::InlineHeader);
      uint8_t* to = At(offset);
      const size_t before_end = ring + mask + 1 - to;
      if (offset + count <= fw::kBlockBytes || count <= before_end) [[likely]] {
        std::memcpy(to, bytes.data, count);
      } else {
        std::memcpy(to, bytes.data, before_end);
        std::memcpy(ring, static_cast<const uint8_t*>(bytes.data) + before_end, count - before_end);
      }
      size += fw::InlineSegments(count) * fw::kSegmentBytes;
    }

    uint8_t* ring;
    uint32_t mask;
    uint32_t start;
    uint32_t size = sizeof(fw::ControlSegment);
  };

  WICK_INLINE PostResult Check(const Sge& sge) const {
    return sge.length <= limits_.max_message ? PostResult::kOk : PostResult::kBadLength;
  }
  WICK_INLINE PostResult Check(std::span<const Sge> sges) const {
    if (sges.size() > limits_.max_sges) return PostResult::kTooManySges;
    uint64_t total = 0;
    for (const Sge& sge : sges) total += sge.length;
    return total <= limits_.max_message ? PostResult::kOk : PostResult::kBadLength;
  }
  WICK_INLINE PostResult Check(const Inline& bytes) const {
    return bytes.size <= limits_.max_inline ? PostResult::kOk : PostResult::kInlineTooLong;
  }

  PostResult WhyNot(Ability needs) const {
    if ((limits_.abilities & needs) == 0) return PostResult::kWrongTransport;
    return abilities_ == 0 ? PostResult::kNotConnected : PostResult::kQueueFull;
  }

  // Rings for the WQE at the cursor, the last of those up to `head`.
  WICK_INLINE void RingFor(const Cursor& wqe, uint32_t head, bool alone) {
    DoorbellRegister& doorbell = *doorbell_;
    const uint32_t half = doorbell.half.load(std::memory_order_relaxed);
    uint8_t* const target = doorbell.address + half;
    const bool copy = alone && wqe.size > fw::kSegmentBytes && wqe.size <= doorbell.max_copy_bytes;
    doorbell.half.store(half ^ doorbell.half_bytes, std::memory_order_relaxed);
    rung_ = head;

    DmaWriteBarrier();  // The adapter may fetch the WQE as soon as the record counts it.
    StoreOnce(record_, fw::Be32(head & 0xffff));
    MmioWriteBarrier();  // A write-combined doorbell could otherwise overtake the record.
    uint32_t written = 0;
    if (copy) {
      // Ascending 8-byte stores, which memcpy does not promise.
      do {
        const uint8_t* block = wqe.At(written);
#pragma GCC unroll 8
        for (uint32_t at = 0; at < fw::kBlockBytes; at += 8) {
          StoreOnce(target + written + at, fw::Load<uint64_t>(block + at));
        }
        written += fw::kBlockBytes;
      } while (written < wqe.size);
    } else {
      StoreOnce(target, fw::Load<uint64_t>(wqe.At(0)));
      written = 8;
    }
    MmioFlush();  // The doorbell could otherwise linger in this core's write-combining buffer.
    if (doorbell.observer != nullptr) [[unlikely]] {
      doorbell.observer->OnDoorbell(doorbell.uar, target, written);
    }
  }

  uint8_t* ring_ = nullptr;
  uint32_t byte_mask_ = 0;
  uint32_t qpn_ = 0;
  uint32_t* record_ = nullptr;
  DoorbellRegister* doorbell_ = nullptr;
  // In blocks: the next free one, the same at the last doorbell, and the last unrung WQE.
  uint32_t head_ = 0, rung_ = 0, last_ = 0;
  uint32_t posted_ = 0, completed_ = 0;  // In requests.
  uint8_t abilities_ = 0;                // None until the QP is ready to send.
  Limits limits_;
  std::vector<Slot> slots_;
};

}  // namespace wick::internal
