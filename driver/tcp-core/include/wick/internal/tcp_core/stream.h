// What both directions of a connection keep: a ring of bytes, and a set of ranges in it.
//
// A place in a stream is a 64-bit offset, which never wraps. The SYN is at 0, and the first byte at
// 1. Sequence numbers exist only on the wire.
#pragma once

#include <algorithm>
#include <bit>
#include <memory>

#include "wick/internet.h"

namespace wick::internal::tcp {

using Offset = int64_t;

// The offset of a sequence number that lies within 2 GiB of `near`. `first` is the SYN's number.
inline Offset Unwrap(uint32_t sequence, uint32_t first, Offset near) {
  return near + static_cast<int32_t>(sequence - first - static_cast<uint32_t>(near));
}

class ByteRing {
 public:
  explicit ByteRing(uint32_t bytes) : capacity_(std::bit_ceil(bytes)) {}

  // The ring has memory only between Allocate and Free, so that a flood of SYNs or of closes costs
  // little.
  void Allocate() { bytes_ = std::make_unique_for_overwrite<uint8_t[]>(capacity_); }
  void Free() { bytes_.reset(); }
  // Takes the page faults now, and leaves the bytes as they are.
  void Touch() {
    volatile uint8_t* const bytes = bytes_.get();
    for (Offset at = 0; at < capacity_; at += 4096) bytes[at] = uint8_t{bytes[at]};
  }

  Offset capacity() const { return capacity_; }
  // As much of a range as lies before the ring's end.
  MutableBytes Piece(Offset start, Offset size) const {
    const Offset at = start & (capacity_ - 1);
    return {bytes_.get() + at, static_cast<size_t>(std::min(size, capacity_ - at))};
  }
  void Write(Offset start, Bytes from) {
    const MutableBytes first = Piece(start, std::ssize(from));
    std::ranges::copy(from.first(first.size()), first.begin());
    std::ranges::copy(from.subspan(first.size()), bytes_.get());
  }
  void Read(Offset start, MutableBytes to) const {
    const Bytes first = Piece(start, std::ssize(to));
    std::copy_n(bytes_.get(), to.size() - first.size(), std::ranges::copy(first, to.begin()).out);
  }

 private:
  Offset capacity_;
  std::unique_ptr<uint8_t[]> bytes_;
};

struct Range {
  Offset size() const { return end - start; }

  Offset start = 0, end = 0;
};

// Ranges in rising order, of which no two touch. Its size is fixed, whatever a peer sends.
class RangeSet {
 public:
  std::span<const Range> ranges() const { return std::span(ranges_).first(count_); }
  bool empty() const { return count_ == 0; }

  // False, with nothing changed, if that would make one range too many.
  bool Add(Range range);
  void EraseBefore(Offset offset);
  void Clear() { count_ = 0; }
  // How much of `range` the set lacks.
  Offset Missing(Range range) const;
  // The first stretch of `range` that the set lacks. Its size is not positive if there is none.
  Range FirstGap(Range range) const;

 private:
  std::array<Range, 64> ranges_;
  size_t count_ = 0;
};

}  // namespace wick::internal::tcp
