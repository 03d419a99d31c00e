// The send side of the data path.
#pragma once

#include <utility>
#include <vector>

#include "wick/driver/internal/prepared_wqe.h"
#include "wick/driver/work.h"
#include "wick/fw/wqe.h"

namespace wick::internal {

// What a request needs of its QP. A request that names its target (UD, XRC or DC) needs the first
// three bits at a shifted place.
enum Ability : uint16_t {
  kCanSend = 1,
  kCanWrite = 2,
  kIsReliable = 4,
  kCanSendTo = 1 << 12,
  kCanCopy = 1 << 13,
  kHasSendQueue = 1 << 14,
};
inline constexpr int kXrcAbilities = 4, kDcAbilities = 8;

struct Opcode {
  // NOLINTNEXTLINE(google-explicit-constructor)
  constexpr Opcode(fw::WqeOpcode wqe_opcode, uint8_t wqe_opmod = 0)
      : code(wqe_opcode), opmod(wqe_opmod) {}
  fw::WqeOpcode code;
  uint8_t opmod;
  uint16_t dc_stream = 0;
};

// Whole segments, as a payload.
struct RawSegments {
  Bytes bytes;
};

WICK_INLINE fw::ControlSegment ControlFlags(const PostOptions& options) {
  return fw::ControlSegment()
      .set_fence(options.fenced ? fw::Fence::kSmallAndFence : fw::Fence::kNone)
      .set_signaled(options.signaled)
      .set_solicited(options.solicited)
      .set_imm(options.immediate.value_or(0));
}

class SendRing {
 public:
  struct Limits {
    uint32_t depth = 0;
    uint32_t max_sges = 0;
    uint32_t max_inline = 0;
    uint32_t max_message = 0;
    uint16_t abilities = 0;
    uint32_t max_wqe_bytes = 0;
  };

  SendRing() = default;
  // The ring must have room for `limits.depth` requests of the largest size.
  SendRing(MutableBytes ring, uint32_t* record, DoorbellRegister* doorbell, uint32_t qpn,
           const Limits& limits)
      : ring_(ring.data()),
        block_mask_(ring.size() / fw::kBlockBytes - 1),
        doorbell_word_(FirstWord(fw::ControlSegment().set_qpn(qpn))),
        record_(record),
        doorbell_(doorbell),
        posted_when_full_(limits.depth),
        limits_(limits),
        slots_(ring.size() / fw::kBlockBytes) {
    EndBatch();
  }

  void Open() { abilities_ = limits_.abilities; }
  void Reset() {
    abilities_ = 0;
    head_ = posted_ = 0;
    completed_block_ = kNoBlock;
    posted_when_full_ = limits_.depth;
    EndBatch();
  }

  // `segments` go between the control segment and the payload.
  template <class Payload, class... Segments>
  WICK_INLINE PostResult Post(Opcode opcode, Ability needs, const Payload& payload,
                              const PostOptions& options, const Segments&... segments) {
    if ((abilities_ & needs) == 0) [[unlikely]]
      return WhyNot(needs);
    const uint16_t posted = posted_;
    const uint32_t head = head_;
    if (!HasRoom()) [[unlikely]]
      return PostResult::kQueueFull;
    if (const PostResult result = Check(payload); result != PostResult::kOk) [[unlikely]] {
      return result;
    }
    // The ring has room for any payload within the limits, but not after just any segments.
    [[maybe_unused]] constexpr size_t kHeaderBytes =
        (sizeof(fw::ControlSegment) + ... + sizeof(Segments));
    if (sizeof...(Segments) > 2 && kHeaderBytes + fw::kSegmentBytes > limits_.max_wqe_bytes)
        [[unlikely]] {
      return PostResult::kRequestTooLong;
    }
    const size_t block = head & block_mask_;
    const uint64_t place = doorbell_word_ | IndexWord(head);
    Cursor cursor = CursorAt(block);
    (cursor.Put(segments), ...);
    cursor.PutPayload(payload);
    const uint32_t size = cursor.size / fw::kSegmentBytes;
    const fw::ControlSegment flags = ControlFlags(options).set_dc_stream(opcode.dc_stream);
    const auto kind =
        fw::ControlSegment().set_opcode(opcode.code).set_opmod(opcode.opmod).set_ds(size);
    fw::Store(cursor.At(0), place | FirstWord(kind));
    fw::Store(cursor.At(8), uint64_t{flags.w[3]} << 32 | flags.w[2]);

    const uint32_t next = static_cast<uint16_t>(head + fw::BlocksFor(size));

    if (options.more) {
      last_unrung_ = block;
      copy_limit_ = 0;
    } else if (size > 1 && cursor.size <= copy_limit_) [[likely]] {
      RingFor(cursor, next, true);
    } else {
      EndBatch();
      RingFor(cursor, next, false);
    }
    // The bookkeeping comes after the doorbell, so that the doorbell's fences do not wait for these
    // stores.
    Advance(block, next, posted, options.id);
    return PostResult::kOk;
  }

  // Never inlined, so that Warm runs the very same instructions.
  [[gnu::noinline]] PostResult Fire(const PreparedWqe& wqe, uint64_t id);
  PostResult Warm(const PreparedWqe& wqe);

  WICK_INLINE void Ring() {
    if (!last_unrung_) return;
    const Cursor last = CursorAt(*last_unrung_);
    EndBatch();
    RingFor(last, head_, false);
  }

  // Frees the request that starts at a block, and all before it. Gives its id.
  WICK_INLINE uint64_t Complete(uint16_t block) {
    completed_block_ = block;
    return slots_[block & block_mask_].id;
  }

  // For a QP in SQD. Turns each request from a block on that has this id into a NOP. Gives how
  // many.
  uint32_t Cancel(uint16_t first_block, uint64_t id);

  uint32_t room() const { return static_cast<uint16_t>(PostedWhenFull() - posted_); }

 private:
  static constexpr uint32_t kNoBlock = ~0U;

  struct Slot {
    uint64_t id;
    uint16_t posted;  // `posted_` as it was before the request.
  };

  WICK_INLINE void Advance(size_t block, uint32_t next, uint16_t posted, uint64_t id) {
    Slot& slot = slots_[block];
    slot.id = id;
    slot.posted = posted;
    head_ = next;
    posted_ = posted + 1;
  }

  WICK_INLINE bool HasRoom() {
    if (posted_ != posted_when_full_) [[likely]]
      return true;
    posted_when_full_ = PostedWhenFull();
    completed_block_ = kNoBlock;
    return posted_ != posted_when_full_;
  }

  // A WQE being written. It holds copies of the ring's fields, which stores could otherwise alias.
  struct Cursor {
    // The first block cannot wrap, and for most requests the compiler knows that it suffices.
    WICK_INLINE uint8_t* At(uint32_t offset) const {
      return offset < fw::kBlockBytes ? wqe + offset : ring + ((wqe - ring + offset) & mask);
    }

    // Whole words, so that the BlueFlame copy's loads can be forwarded from them.
    WICK_INLINE void PutWord(uint32_t first, uint32_t second) {
      uint64_t word = uint64_t{second} << 32 | first;
      // Otherwise GCC builds the word from its halves once more, for that copy.
      if (!__builtin_constant_p(word)) asm("" : "+r"(word));
      fw::Store(At(size), word);
      size += 8;
    }
    template <class Segment>
    WICK_INLINE void Put(const Segment& segment) {
#pragma GCC unroll 8
      for (size_t i = 0; i < sizeof(segment) / 8; ++i)
        PutWord(segment.w[2 * i], segment.w[2 * i + 1]);
    }

    // An empty buffer is left out, since a count of zero would mean 2 GiB.
    WICK_INLINE void PutPayload(const Sge& sge) {
      if (sge.length == 0) return;
      Put(fw::DataSegment().set_byte_count(sge.length).set_lkey(sge.lkey).set_addr(sge.address));
    }
    WICK_INLINE void PutPayload(std::span<const Sge> sges) {
      for (const Sge& sge : sges) PutPayload(sge);
    }
    void PutPayload(RawSegments segments) {
      for (size_t at = 0; at < segments.bytes.size(); at += fw::kSegmentBytes) {
        Put(fw::Load<fw::DataSegment>(&segments.bytes[at]));
      }
    }
    WICK_INLINE void PutPayload(const Inline& bytes) {
      const auto count = static_cast<uint32_t>(bytes.size);
      if (count == 0) return;
      const auto header = fw::InlineHeader().set_is_inline(true).set_byte_count(count);
      if (__builtin_constant_p(count) && count % 4 == 0 && count <= fw::kBlockBytes) {
        return PutWords(header, static_cast<const uint8_t*>(bytes.data), count);
      }
      fw::Store(At(size), header);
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

    // For a short payload of a size known when compiling: whole words, as in Put.
    WICK_INLINE void PutWords(fw::InlineHeader header, const uint8_t* data, uint32_t count) {
      const auto dword = [&](uint32_t at) -> uint32_t {
        return at == 0 ? header.w[0] : at <= count ? fw::Load<uint32_t>(data + at - 4) : 0;
      };
#pragma GCC unroll 10
      for (uint32_t at = 0; at < fw::InlineSegments(count) * fw::kSegmentBytes; at += 8) {
        PutWord(dword(at), dword(at + 4));
      }
    }

    uint8_t* ring;
    uint32_t mask;
    uint8_t* wqe;
    uint32_t size = sizeof(fw::ControlSegment);
  };

  WICK_INLINE Cursor CursorAt(size_t block) const {
    return {ring_, static_cast<uint32_t>((block_mask_ + 1) * fw::kBlockBytes - 1),
            ring_ + block * fw::kBlockBytes};
  }
  WICK_INLINE static uint64_t FirstWord(const fw::ControlSegment& control) {
    return uint64_t{control.w[1]} << 32 | control.w[0];
  }
  // FirstWord of a control segment with this index alone, in fewer instructions.
  WICK_INLINE static uint64_t IndexWord(uint16_t index) { return fw::Be64(uint64_t{index} << 40); }
  WICK_INLINE void EndBatch() {
    last_unrung_.reset();
    copy_limit_ = doorbell_->max_copy_bytes;
  }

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

  PostResult Check(RawSegments segments) const {
    if (segments.bytes.size() % fw::kSegmentBytes != 0) return PostResult::kBadLength;
    return sizeof(fw::ControlSegment) + segments.bytes.size() <= limits_.max_wqe_bytes
               ? PostResult::kOk
               : PostResult::kRequestTooLong;
  }
  PostResult WhyNot(Ability needs) const {
    return (limits_.abilities & needs) == 0 ? PostResult::kWrongTransport
                                            : PostResult::kNotConnected;
  }

  // The count of posts at which the queue is full. It is worked out only when the queue seems full,
  // so that a poll need not wait for the slot's load. The slot is intact, since no post has yet
  // used the room that its completion made.
  uint16_t PostedWhenFull() const {
    if (completed_block_ == kNoBlock) return posted_when_full_;
    return static_cast<uint16_t>(slots_[completed_block_ & block_mask_].posted + 1 + limits_.depth);
  }

  // Rings for the WQE at the cursor, the last of those up to `head`.
  WICK_INLINE void RingFor(const Cursor& wqe, uint32_t head, bool copy) {
    DoorbellRegister& doorbell = *doorbell_;
    uint32_t* const record = record_;
    uint8_t* const target = doorbell.half();
    // Read before the barriers, the words that were just stored are still in registers.
    uint64_t first[fw::kBlockBytes / 8];
#pragma GCC unroll 8
    for (uint32_t at = 0; at < fw::kBlockBytes; at += 8) {
      first[at / 8] = at < wqe.size ? fw::Load<uint64_t>(wqe.At(at)) : 0;
    }

    DmaWriteBarrier();  // The adapter may fetch the WQE as soon as the record counts it.
    StoreOnce(record, fw::Be32(head));
    MmioWriteBarrier();  // A write-combined doorbell could otherwise overtake the record.
    uint32_t written = 0;
    if (copy) {
      CopyBlockToRegister(target, first);
      for (written = fw::kBlockBytes; written < wqe.size; written += fw::kBlockBytes) {
        CopyBlockToRegister(target + written, wqe.At(written));
      }
    } else {
      StoreOnce(target, first[0]);
      written = 8;
    }
    MmioFlush();  // The doorbell could otherwise linger in this core's write-combining buffer.
    doorbell.TurnFrom(target);
    doorbell.Announce(target, written);
  }

  uint8_t* ring_ = nullptr;
  size_t block_mask_ = 0;
  uint64_t doorbell_word_ = 0;  // With the QP's number alone.
  uint32_t* record_ = nullptr;
  DoorbellRegister* doorbell_ = nullptr;

  uint16_t head_ = 0;                    // The next free block.
  std::optional<uint32_t> last_unrung_;  // The block of a batch's last WQE.
  uint32_t copy_limit_ = 0;  // The longest WQE to copy. Zero in a batch, which is never copied.
  // Requests are counted modulo 2^16, which is twice the deepest queue.
  uint16_t posted_ = 0, posted_when_full_ = 0;
  uint32_t completed_block_ = kNoBlock;  // The latest since posted_when_full_ was set.
  uint16_t abilities_ = 0;               // None until the QP is ready to send.
  Limits limits_;
  std::vector<Slot> slots_;
};

}  // namespace wick::internal
