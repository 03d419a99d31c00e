// A program that posts to one QP in a tight loop gets its doorbells merged, so that a batch of
// packets shares one fence, one trip between cores and one ACK. Its next empty poll ends a batch.
#pragma once

#include <optional>
#include <utility>

#include "wick/emu/time.h"
#include "wick/fw/bar.h"
#include "wick/fw/wqe.h"
#include "wick/internal/hosts/backoff.h"

namespace wick::emu::internal {

class DoorbellMerger {
 public:
  // `polls` counts the program's empty polls. False if the doorbell must be rung now.
  WICK_INLINE bool Hold(uint64_t bar_offset, Bytes bytes, uint32_t polls) {
    if (streak_ < kLeastStreak || held_count_ == kMostHeld || !Continues(bar_offset, bytes, polls))
      return false;
    held_ = fw::Load<uint64_t>(bytes.data());
    ++held_count_;
    return true;
  }

  // Takes note of a doorbell that was rung without being held. Call Release first.
  WICK_INLINE void Pass(uint64_t bar_offset, Bytes bytes, uint32_t polls, Time now) {
    // A stream that has been merged up to a poll goes on after it.
    const bool resumes = polls != polls_ && std::exchange(has_merged_, false);
    const bool continues =
        Continues(bar_offset, bytes, resumes ? polls_ : polls) && now - passed_at_ < kLongestWait;
    streak_ = continues && backoff_.TakeTurn() ? std::min(streak_ + 1, kLeastStreak) : 0;
    bar_offset_ = bar_offset;
    qpn_ = QpOf(bar_offset, bytes);
    polls_ = polls;
    passed_at_ = now;
  }

  bool holds() const { return held_count_ != 0; }
  // Gives the latest doorbell, which stands for all that were held, to `ring`.
  template <class Ringer>
  WICK_INLINE void Release(uint32_t polls, Time now, Ringer ring) {
    if (held_count_ == 0) return;
    has_merged_ |= std::exchange(held_count_, 0) >= kLeastStreak;
    // A doorbell that was held this long shows that the program waits in some other way than by
    // polling. Merging then backs off, so that it does not wait for its own posts.
    if (now - passed_at_ > kLongestWait) {
      backoff_.Lose();
      streak_ = 0;
    } else if (polls != polls_) {
      backoff_.Win();
    }
    ring(bar_offset_, fw::AsBytes(held_));
  }

 private:
  static constexpr uint32_t kLeastStreak = 4, kMostHeld = 31;
  static constexpr Time kLongestWait = std::chrono::microseconds(20);

  // Nothing unless it is a send doorbell. A BlueFlame copy starts with one, and may be dropped.
  WICK_INLINE static std::optional<uint32_t> QpOf(uint64_t bar_offset, Bytes bytes) {
    if (bar_offset % fw::kPageSize < fw::uar::kBlueFlame) return std::nullopt;
    fw::ControlSegment control;
    std::memcpy(control.w, bytes.data(), sizeof(uint64_t));
    return control.qpn();
  }
  WICK_INLINE bool Continues(uint64_t bar_offset, Bytes bytes, uint32_t polls) const {
    return polls == polls_ && (bar_offset ^ bar_offset_) < fw::kPageSize && qpn_ &&
           QpOf(bar_offset, bytes) == qpn_;
  }

  uint64_t bar_offset_ = 0, held_ = 0;
  std::optional<uint32_t> qpn_;
  uint32_t polls_ = 0, streak_ = 0, held_count_ = 0;
  bool has_merged_ = false;
  Time passed_at_{};
  Backoff backoff_{/*growth=*/32, /*longest=*/1 << 20};
};

}  // namespace wick::emu::internal
