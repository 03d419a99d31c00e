// The pieces of host memory that one packet's payload comes from, or goes to.
#pragma once

#include <algorithm>
#include <vector>

#include "wick/fw/layout.h"

namespace wick::emu::internal {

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

  // Reads from each page. No piece of a packet spans more than two.
  void Touch() const {
    for (const Bytes piece : view()) {
      static_cast<void>(static_cast<const volatile uint8_t&>(piece.front()) |
                        static_cast<const volatile uint8_t&>(piece.back()));
    }
  }

  // Copies `source`, of the same total size, into memory that was resolved for writing.
  // The two may overlap, since a program may write to itself.
  WICK_INLINE void Fill(std::span<const Bytes> source) const {
    if (count_ == 1 && source.size() == 1) [[likely]] {
      std::memmove(const_cast<uint8_t*>(spans_[0].data()), source[0].data(), source[0].size());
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
        std::memmove(const_cast<uint8_t*>(to.data()), from.data(), size);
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
