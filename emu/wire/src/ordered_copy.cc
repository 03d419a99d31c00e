#include "wick/internal/wire/ordered_copy.h"

#include <algorithm>

namespace wick::emu::internal {

#ifdef __x86_64__

namespace {

// x86 shows plain stores in the order of the program, and `volatile` keeps the compiler to it.
template <size_t kBytes>
WICK_INLINE void StoreNext(uint8_t*& to, const uint8_t*& from) {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops these attributes from an alias.
  typedef uint8_t Piece __attribute__((vector_size(kBytes), aligned(1), may_alias));
  *reinterpret_cast<volatile Piece*>(to) = *reinterpret_cast<const Piece*>(from);
  to += kBytes;
  from += kBytes;
}

template <size_t kBytes, size_t kWidest>
WICK_INLINE void StoreRun(uint8_t*& to, const uint8_t*& from) {
#pragma GCC unroll 16
  for (size_t done = 0; done < kBytes; done += kWidest) {
    StoreNext<std::min(kBytes, kWidest)>(to, from);
  }
}

// What is left of `size` below twice kBytes, in ever smaller pieces.
template <size_t kBytes, size_t kWidest>
WICK_INLINE void StoreRest(uint8_t* to, const uint8_t* from, size_t size) {
  if (size & kBytes) StoreRun<kBytes, kWidest>(to, from);
  if constexpr (kBytes > 1) {
    if (size % kBytes != 0) StoreRest<kBytes / 2, kWidest>(to, from, size);
  }
}

template <size_t kWidest>
WICK_INLINE void StoreAll(uint8_t* to, const uint8_t* from, size_t size) {
  constexpr size_t kRound = 256;
  for (const uint8_t* end = from + size / kRound * kRound; from != end;) {
    StoreRun<kRound, kWidest>(to, from);
  }
  StoreRest<kRound / 2, kWidest>(to, from, size);
}

[[gnu::target("avx2"), gnu::no_sanitize_thread]] void StoreAllWithAvx(uint8_t* to,
                                                                      const uint8_t* from,
                                                                      size_t size) {
  StoreAll<32>(to, from, size);
}

}  // namespace

// ThreadSanitizer would not see a real adapter's DMA either. What orders it passes through libmlx5,
// and through rings that are mapped twice, both of which are out of its sight.
[[gnu::no_sanitize_thread]] void CopyManyInOrder(uint8_t* to, const uint8_t* from, size_t size) {
  if (reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from) < size) [[unlikely]] {
    std::memmove(to, from, size);
  } else if (__builtin_cpu_supports("avx2")) {
    StoreAllWithAvx(to, from, size);
  } else {
    StoreAll<16>(to, from, size);
  }
}

#else

// A fence for each store would cost too much, so only the last word is ordered after the rest.
void CopyManyInOrder(uint8_t* to, const uint8_t* from, size_t size) {
  uint8_t last[sizeof(uint64_t)];
  const size_t body = size - std::min(size, sizeof(last));
  std::memcpy(last, from + body, size - body);
  std::memmove(to, from, body);
  for (size_t at = body; at < size; ++at) {
    __atomic_store_n(to + at, last[at - body], __ATOMIC_RELEASE);
  }
}

#endif

}  // namespace wick::emu::internal
