// Asks a userfaultfd whether a remapping is under way.
#pragma once

#include <cerrno>

#include "wick/fw/layout.h"

namespace wick::internal {

// UFFDIO_WRITEPROTECT of no bytes. It is refused either way: with EAGAIN from the start of a
// watched remapping until its event has been read, and otherwise for being empty.
inline constexpr uint32_t kRemapProbe = 0xc018aa06;
inline constexpr uint64_t kRemapProbeArgument[3] = {};

// False while some thread is in a remapping call whose event may be unread. The kernel raises the
// event after it has freed the addresses, so another thread may have mapped them again by then.
#ifdef __x86_64__
// Through libc, the call would add half again to the instructions of a cache's hit.
WICK_INLINE bool IsRemappingQuiet(int events) {
  constexpr long kIoctl = 16;
  long result = kIoctl;
  asm volatile("syscall"
               : "+a"(result)
               : "D"(events), "S"(kRemapProbe), "d"(kRemapProbeArgument)
               : "rcx", "r11", "memory");
  return result == -EINVAL;
}
#else
bool IsRemappingQuiet(int events);
#endif

}  // namespace wick::internal
