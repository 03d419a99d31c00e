// How a message's bytes reach their target. Programs poll a word of it, and then read all before.
#pragma once

#include "wick/fw/layout.h"

namespace wick::emu::internal {

void CopyManyInOrder(uint8_t* to, const uint8_t* from, size_t size);

// Unlike memcpy, it lets no byte be seen before an earlier one. Where the two ranges overlap, as
// when a program writes to itself, it is memmove.
WICK_INLINE void CopyInOrder(uint8_t* to, const uint8_t* from, size_t size) {
  if (size != sizeof(uint64_t)) return CopyManyInOrder(to, from, size);
#ifndef __x86_64__
  __atomic_thread_fence(__ATOMIC_RELEASE);
#endif
  fw::Store(to, fw::Load<uint64_t>(from));
}

}  // namespace wick::emu::internal
