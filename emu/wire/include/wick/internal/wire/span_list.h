// The pieces of host memory that one packet's payload comes from, or goes to.
#pragma once

#include <algorithm>
#include <vector>

#include "wick/internal/wire/ordered_copy.h"

namespace wick::emu::internal {

// Reads from each of their pages.
inline void TouchPieces(std::span<const Bytes> pieces) {
  constexpr size_t kPageBytes = 4096;
  for (const Bytes piece : pieces) {
    if (piece.empty()) continue;
    const volatile uint8_t* bytes = piece.data();
    for (size_t at = 0; at < piece.size(); at += kPageBytes) static_cast<void>(+bytes[at]);
    static_cast<void>(+bytes[piece.size() - 1]);
  }
}

class SpanList {
 public:
  SpanList() : spans_(kUsualPieces) {}

  void Clear() { count_ = 0; }
  WICK_INLINE void Append(const uint8_t* bytes, size_t size) {
    if (count_ > 0) {
      Bytes& last = spans_[count_ - 1];
      if (last.data() + last.size() == bytes) {
        last = {last.data(), last.size() + size};
        return;
      }
      if (count_ == spans_.size()) [[unlikely]]
        Grow();
    }
    spans_[count_++] = {bytes, size};
  }
  std::span<const Bytes> view() const { return {spans_.data(), count_}; }

  void Touch() const { TouchPieces(view()); }

  // Copies `source`, of the same total size, into memory that was resolved for writing.
  WICK_INLINE void Fill(std::span<const Bytes> source) const {
    if (count_ == 1 && source.size() == 1) [[likely]] {
      CopyInOrder(const_cast<uint8_t*>(spans_[0].data()), source[0].data(), source[0].size());
    } else {
      FillPieces(source);
    }
  }

 private:
  static constexpr size_t kUsualPieces = 128;

  [[gnu::noinline]] void Grow() { spans_.resize(count_ * 2); }
  [[gnu::noinline]] void FillPieces(std::span<const Bytes> source) const {
    const Bytes* next = spans_.data();
    Bytes to;
    for (Bytes from : source) {
      while (!from.empty()) {
        if (to.empty()) to = *next++;
        const size_t size = std::min(to.size(), from.size());
        CopyInOrder(const_cast<uint8_t*>(to.data()), from.data(), size);
        to = to.subspan(size);
        from = from.subspan(size);
      }
    }
  }

  std::vector<Bytes> spans_;
  size_t count_ = 0;
};

// Copies a small payload into one piece.
inline void Flatten(std::span<const Bytes> source, uint8_t* to) {
  for (const Bytes piece : source) to = std::ranges::copy(piece, to).out;
}

}  // namespace wick::emu::internal
