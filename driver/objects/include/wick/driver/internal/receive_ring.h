// The receive side of the data path.
#pragma once

#include <vector>

#include "wick/driver/internal/barriers.h"
#include "wick/driver/work.h"
#include "wick/fw/wqe.h"

namespace wick::internal {

// What a QP's own ring and a shared one have in common.
class ReceiveEntries {
 public:
  ReceiveEntries() = default;
  ReceiveEntries(uint8_t* ring, uint32_t entries, uint32_t stride, uint32_t* record, uint32_t depth)
      : ring_(ring), stride_(stride), record_(record), depth_(depth), ids_(entries) {}

  uint32_t room() const { return depth_ - (posted_ - completed_); }

 protected:
  uint8_t* Entry(uint32_t index) const { return ring_ + size_t{index} * stride_; }

  // Fills an entry from `header_bytes` on, and hands it to the adapter.
  WICK_INLINE PostResult Fill(uint32_t index, uint32_t header_bytes, std::span<const Sge> sges,
                              uint64_t id) {
    if (room() == 0) [[unlikely]] {
      return depth_ == 0 ? PostResult::kNoReceiveQueue : PostResult::kQueueFull;
    }
    if (header_bytes + sges.size() * fw::kSegmentBytes > stride_) [[unlikely]] {
      return PostResult::kTooManySges;
    }
    ids_[index] = id;
    const uint32_t posted = ++posted_;
    uint32_t* const record = record_;
    uint8_t* at = Entry(index) + header_bytes;
    const uint8_t* const end = Entry(index + 1);
    for (const Sge& sge : sges) {
      if (sge.length == 0) continue;  // A count of zero would mean 2 GiB.
      fw::Store(
          at,
          fw::DataSegment().set_byte_count(sge.length).set_lkey(sge.lkey).set_addr(sge.address));
      at += fw::kSegmentBytes;
    }
    if (at != end) fw::Store(at, fw::DataSegment().set_lkey(fw::kEndOfListKey));
    DmaWriteBarrier();  // The adapter may fetch the entry as soon as the record counts it.
    StoreOnce(record, fw::Be32(posted & 0xffff));
    return PostResult::kOk;
  }

  uint8_t* ring_ = nullptr;
  uint32_t stride_ = 0;
  uint32_t* record_ = nullptr;
  uint32_t depth_ = 0;
  uint32_t posted_ = 0, completed_ = 0;
  std::vector<uint64_t> ids_;
};

// Receives complete in the order in which they were posted.
class ReceiveRing : public ReceiveEntries {
 public:
  using ReceiveEntries::ReceiveEntries;

  WICK_INLINE PostResult Post(std::span<const Sge> sges, uint64_t id) {
    return Fill(posted_ & (ids_.size() - 1), 0, sges, id);
  }
  WICK_INLINE uint64_t Complete() { return ids_[completed_++ & (ids_.size() - 1)]; }
  void Reset() { posted_ = completed_ = 0; }
};

// Receives complete in any order, so the entries form a list. One always stays free, for the
// adapter reads an entry's link when it takes it.
class SharedRing : public ReceiveEntries {
 public:
  SharedRing() = default;
  SharedRing(uint8_t* ring, uint32_t entries, uint32_t stride, uint32_t* record, uint32_t depth)
      : ReceiveEntries(ring, entries, stride, record, depth), tail_(entries - 1) {
    for (uint32_t index = 0; index < tail_; ++index) Link(index, index + 1);
  }

  WICK_INLINE PostResult Post(std::span<const Sge> sges, uint64_t id) {
    const PostResult result = Fill(head_, sizeof(fw::NextSegment), sges, id);
    if (result == PostResult::kOk) head_ = fw::Load<fw::NextSegment>(Entry(head_)).next_wqe_index();
    return result;
  }
  WICK_INLINE uint64_t Complete(uint16_t counter) {
    const uint32_t index = counter & (ids_.size() - 1);
    Link(tail_, index);
    tail_ = index;
    ++completed_;
    return ids_[index];
  }
  // Posts the buffers of the receive that has just completed once more, in another entry. Their old
  // one is now the last to be reused, so the handler of a page fault has time to read it.
  [[gnu::cold]] void PostLastAgain();

 private:
  void Link(uint32_t from, uint32_t to) {
    fw::Store(Entry(from), fw::NextSegment().set_next_wqe_index(static_cast<uint16_t>(to)));
  }

  uint32_t head_ = 0, tail_ = 0;
};

}  // namespace wick::internal
