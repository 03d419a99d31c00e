// The commonest request: an RC send or write that fills one block of the ring and one packet, from
// one buffer or inline, with no fence. A few comparisons recognise one and show that it keeps every
// rule of Decode's. Anything else, a malformed WQE too, is left to Decode.
#pragma once

#include "queues/send_queue.h"

namespace wick::emu::internal {

template <fw::WqeOpcode kOpcode>
class ShortWqe {
 public:
  static constexpr bool kIsWrite = kOpcode == fw::WqeOpcode::kWrite;

  // `queue_word` is the first eight bytes of a control segment, with the QP's number alone.
  // `longest` is at least a block.
  WICK_INLINE bool Match(const u8* block, u64 queue_word, u16 index, u32 longest) {
    block_ = block;
    control_.w[2] = ReadOnce<u32>(8);
    size_.w[0] = ReadOnce<u32>(kDataOffset);
    u32 segments = kDataOffset / fw::kSegmentBytes;
    if (size_.is_inline()) {
      length_ = size_.byte_count();
      if (length_ - 1 >= fw::kBlockBytes - kInlineOffset) return false;
      segments += fw::InlineSegments(length_);
    } else {
      length_ = fw::Be32(size_.w[0]);
      if (length_ - 1 >= longest) return false;
      ++segments;
    }
    const auto fixed = fw::ControlSegment().set_opcode(kOpcode).set_ds(segments);
    first_word_ = queue_word | u64{fixed.w[1]} << 32 | fixed.w[0];
    return HasFirstWord(index) && control_.fence() == fw::Fence::kNone;
  }

  // Moves on to the next block. True if its WQE differs from the last only in its addresses, its
  // keys, its inline bytes and whether it is signalled.
  WICK_INLINE bool MatchNext(u16 index) {
    block_ += fw::kBlockBytes;
    const u32 flags = ReadOnce<u32>(8), changed = std::exchange(control_.w[2], flags) ^ flags;
    return HasFirstWord(index) && ReadOnce<u32>(kDataOffset) == size_.w[0] &&
           (changed & ~fw::ControlSegment().set_signaled(true).w[2]) == 0;
  }

  // These are valid only after Match or MatchNext has given true.
  u32 length() const { return length_; }
  bool signaled() const { return control_.signaled(); }
  bool solicited() const { return control_.solicited(); }
  bool is_inline() const { return size_.is_inline(); }
  const u8* inline_bytes() const { return block_ + kInlineOffset; }
  fw::DataSegment buffer() const { return Load<fw::DataSegment>(block_ + kDataOffset); }
  fw::RemoteSegment remote() const { return Load<fw::RemoteSegment>(block_ + fw::kSegmentBytes); }

 private:
  static constexpr u32 kDataOffset = (kIsWrite ? 2 : 1) * fw::kSegmentBytes;
  static constexpr u32 kInlineOffset = kDataOffset + sizeof(fw::InlineHeader);

  // The block is not copied, so software could change a word between its check and its use.
  template <class Word>
  WICK_INLINE Word ReadOnce(u32 offset) const {
    using Aliasing [[gnu::may_alias]] = Word;
    return __atomic_load_n(reinterpret_cast<const Aliasing*>(block_ + offset), __ATOMIC_RELAXED);
  }

  WICK_INLINE bool HasFirstWord(u16 index) const {
    return ReadOnce<u64>(0) == (first_word_ | fw::ControlSegment().set_index(index).w[0]);
  }

  const u8* block_ = nullptr;
  u64 first_word_ = 0;  // Without the index.
  fw::ControlSegment control_;
  fw::InlineHeader size_;
  u32 length_ = 0;
};

}  // namespace wick::emu::internal
