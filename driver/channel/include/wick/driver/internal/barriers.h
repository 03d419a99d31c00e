// Memory barriers, named for what they order.
#pragma once

#include "wick/fw/layout.h"

namespace wick::internal {

#if defined(__x86_64__)

// Orders stores to memory before a later store that tells the device of them.
WICK_INLINE void DmaWriteBarrier() { asm volatile("" ::: "memory"); }
// Orders the load of an owner bit before loads of what it guards, and before stores that hand an
// entry back.
WICK_INLINE void DmaReadBarrier() { asm volatile("" ::: "memory"); }
// Orders stores to memory before stores to a register that may be mapped write-combining.
WICK_INLINE void MmioWriteBarrier() { asm volatile("sfence" ::: "memory"); }
// Pushes stores out of this core's write-combining buffer.
WICK_INLINE void MmioFlush() { asm volatile("sfence" ::: "memory"); }

#elif defined(__aarch64__)

WICK_INLINE void DmaWriteBarrier() { asm volatile("dmb oshst" ::: "memory"); }
WICK_INLINE void DmaReadBarrier() { asm volatile("dmb oshld" ::: "memory"); }
WICK_INLINE void MmioWriteBarrier() { asm volatile("dsb st" ::: "memory"); }
WICK_INLINE void MmioFlush() { asm volatile("dsb st" ::: "memory"); }

#else
#error "Wick has no barriers for this architecture"
#endif

#ifdef __SANITIZE_THREAD__

// ThreadSanitizer cannot see the barriers, so it is shown the order that they give.
template <class T>
WICK_INLINE void StoreOnce(void* to, T value) {
  __atomic_store_n(static_cast<T*>(to), value, __ATOMIC_RELEASE);
}
template <class T>
WICK_INLINE T LoadOnce(const void* from) {
  return __atomic_load_n(static_cast<const T*>(from), __ATOMIC_ACQUIRE);
}
// ThreadSanitizer pairs a load with a store by their address, and the emulator stores the whole
// dword.
WICK_INLINE uint8_t LoadLastByteOnce(const uint32_t* dword) {
  return LoadOnce<uint32_t>(dword) >> 24;
}

#else

// Exactly one store or load of this width, as the device needs.
template <class T>
WICK_INLINE void StoreOnce(void* to, T value) {
  *static_cast<volatile T*>(to) = value;
}
template <class T>
WICK_INLINE T LoadOnce(const void* from) {
  return *static_cast<const volatile T*>(from);
}
WICK_INLINE uint8_t LoadLastByteOnce(const uint32_t* dword) {
  return LoadOnce<uint8_t>(reinterpret_cast<const uint8_t*>(dword) + 3);
}

#endif

// Copies 64 bytes to a BlueFlame register, in ascending order, which memcpy does not promise.
WICK_INLINE void CopyBlockToRegister(uint8_t* to, const void* block) {
#ifdef __aarch64__
  // Arm processors combine stores only when they come as one instruction.
  asm volatile("ld1 {v28.16b - v31.16b}, [%1]\n\tst1 {v28.16b - v31.16b}, [%0]"
               :
               : "r"(to), "r"(block)
               : "v28", "v29", "v30", "v31", "memory");
#else
#pragma GCC unroll 8
  for (uint32_t at = 0; at < 64; at += 8) {
    StoreOnce(to + at, fw::Load<uint64_t>(static_cast<const uint8_t*>(block) + at));
  }
#endif
}

}  // namespace wick::internal
