// A payload that lies in several pieces of memory.
#pragma once

#include <algorithm>
#include <span>

#include "wick/fw/layout.h"

namespace wick::emu::internal {

// Reads a byte from each page of the pieces, so that a memory fault strikes now.
inline void TouchPieces(std::span<const Bytes> pieces) {
  constexpr size_t kPageBytes = 4096;
  for (const Bytes piece : pieces) {
    if (piece.empty()) continue;
    const volatile uint8_t* bytes = piece.data();
    for (size_t at = 0; at < piece.size(); at += kPageBytes) static_cast<void>(+bytes[at]);
    static_cast<void>(+bytes[piece.size() - 1]);
  }
}

// Copies the pieces into one.
inline void Flatten(std::span<const Bytes> source, uint8_t* to) {
  // GCC 12 makes a loop of single bytes from ranges::copy.
  for (const Bytes piece : source) to = std::copy(piece.begin(), piece.end(), to);
}

}  // namespace wick::emu::internal
