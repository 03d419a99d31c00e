// A WQE that was built ahead of time, and its way into a ring and through BlueFlame.
#pragma once

#include <utility>

#include "wick/driver/internal/doorbell_register.h"
#include "wick/fw/wqe.h"

namespace wick::internal {

// A prepared WQE's control segment lacks the index and the queue's number.
struct PreparedWqe {
  static constexpr uint32_t kMaxBytes = 512;

  uint32_t blocks = 0;
  uint16_t payload_offset = 0, payload_size = 0;
  alignas(fw::kBlockBytes) uint8_t bytes[kMaxBytes];
};

// What the public prepared requests share: a payload that may change between firings.
class Patchable {
 public:
  MutableBytes payload() { return {wqe_.bytes + wqe_.payload_offset, wqe_.payload_size}; }

  // Copies a value's bytes as they are. False, with nothing changed, if they do not fit.
  template <class T>
  [[nodiscard]] WICK_INLINE bool Patch(size_t offset, const T& value) {
    static_assert(std::is_trivially_copyable_v<T>);
    if (offset > UINT16_MAX || offset + sizeof(T) > wqe_.payload_size) [[unlikely]]
      return false;
    fw::Store(wqe_.bytes + wqe_.payload_offset + offset, value);
    return true;
  }

  friend const PreparedWqe& WqeOf(const Patchable& request) { return request.wqe_; }

 protected:
  PreparedWqe wqe_{};
};

// Where a WQE is to go.
struct RingPlace {
  uint8_t* ring;
  uint32_t block_mask;
  uint32_t head;
  uint64_t queue_word;  // The first eight bytes of a control segment, with the number alone.
  uint32_t* record;
  DoorbellRegister* doorbell;

  WICK_INLINE uint64_t first_word() const {
    return queue_word | fw::ControlSegment().set_index(head).w[0];
  }
};

// One load or store of 16 bytes.
using Lane [[gnu::vector_size(16), gnu::may_alias]] = uint64_t;

// For a WQE of any size, also one that wraps or is too long for BlueFlame.
void LaunchAnyWqe(const PreparedWqe& wqe, const RingPlace& place);
// The two steps of LaunchAnyWqe, so that a batch can place several WQEs and ring for the last. Only
// a WQE that is alone may be copied through BlueFlame.
void PlaceWqe(const PreparedWqe& wqe, const RingPlace& place);
void RingForWqe(uint32_t blocks, const RingPlace& place, bool is_alone);

// The WQE stays in registers between its two copies.
template <uint32_t kBlocks>
WICK_INLINE void LaunchShortWqe(const PreparedWqe& wqe, const RingPlace& place) {
  constexpr uint32_t kLanes = kBlocks * fw::kBlockBytes / sizeof(Lane);
  Lane lanes[kLanes];
#pragma GCC unroll 8
  for (uint32_t i = 0; i < kLanes; ++i) lanes[i] = reinterpret_cast<const Lane*>(wqe.bytes)[i];
  lanes[0] |= Lane{place.first_word(), 0};
  auto* slot =
      reinterpret_cast<Lane*>(place.ring + size_t{place.head & place.block_mask} * fw::kBlockBytes);
  uint8_t* const target = place.doorbell->half();
#pragma GCC unroll 8
  for (uint32_t i = 0; i < kLanes; ++i) slot[i] = lanes[i];
  DmaWriteBarrier();  // The adapter may fetch the WQE as soon as the record counts it.
  StoreOnce(place.record, fw::Be32((place.head + kBlocks) & 0xffff));
  MmioWriteBarrier();  // A write-combined doorbell could otherwise overtake the record.
#ifdef __aarch64__
  for (uint32_t at = 0; at < kBlocks * fw::kBlockBytes; at += fw::kBlockBytes) {
    CopyBlockToRegister(target + at, slot + at / sizeof(Lane));
  }
#else
#pragma GCC unroll 8
  for (uint32_t i = 0; i < kLanes; ++i) reinterpret_cast<volatile Lane*>(target)[i] = lanes[i];
#endif
  MmioFlush();  // The doorbell could otherwise linger in this core's write-combining buffer.
  place.doorbell->TurnFrom(target);
  place.doorbell->Announce(target, kBlocks * fw::kBlockBytes);
}

WICK_INLINE bool FitsTwoBlocks(const RingPlace& place) {
  return place.doorbell->max_copy_bytes >= 2 * fw::kBlockBytes &&
         (place.head & place.block_mask) != place.block_mask;
}

WICK_INLINE void LaunchWqe(const PreparedWqe& wqe, const RingPlace& place) {
  if (wqe.blocks > 2 || !FitsTwoBlocks(place)) return LaunchAnyWqe(wqe, place);
  wqe.blocks == 2 ? LaunchShortWqe<2>(wqe, place) : LaunchShortWqe<1>(wqe, place);
}

// Stands in for a queue's record and doorbell, so that a launch reaches no adapter.
class Rehearsal {
 public:
  Rehearsal(uint32_t*& record, DoorbellRegister*& doorbell)
      : record_(record),
        doorbell_(doorbell),
        real_record_(std::exchange(record, &fake_record_)),
        real_doorbell_(std::exchange(doorbell, &fake_doorbell_)) {
    fake_doorbell_.next_half = reinterpret_cast<uintptr_t>(fake_register_);
    fake_doorbell_.max_copy_bytes = real_doorbell_->max_copy_bytes;
    __builtin_prefetch(real_record_, /*rw=*/1);
  }
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;
  ~Rehearsal() {
    record_ = real_record_;
    doorbell_ = real_doorbell_;
  }

 private:
  alignas(fw::kBlockBytes) uint8_t fake_register_[PreparedWqe::kMaxBytes];
  DoorbellRegister fake_doorbell_;
  uint32_t fake_record_ = 0;
  uint32_t*& record_;
  DoorbellRegister*& doorbell_;
  uint32_t* real_record_;
  DoorbellRegister* real_doorbell_;
};

}  // namespace wick::internal
