#pragma once

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <ctime>

#include "wick/fw/bar.h"

namespace wick::internal {

// Has the kernel read the page's first word, or add zero to it: a futex call gives EFAULT where
// our own access would raise a signal.
inline bool TouchPage(const void* page, bool writable) {
  constexpr uint32_t kUnlikelyWord = 0x9e3779b9;
  constexpr timespec kNoWait{};
  uint32_t nobody_waits = 0;
  const long result = writable
                          ? syscall(SYS_futex, &nobody_waits, FUTEX_WAKE_OP_PRIVATE, 0, 0L, page,
                                    FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 1))
                          : syscall(SYS_futex, page, FUTEX_WAIT_PRIVATE, kUnlikelyWord, &kNoWait);
  return result >= 0 || errno == EAGAIN || errno == ETIMEDOUT;
}

// Brings whole pages in, as pinning would. False if they lack the right.
inline bool Populate(const void* pages, size_t size, bool writable) {
  const auto advise = [](const void* start, size_t bytes, int advice) {
    return madvise(const_cast<void*>(start), bytes, advice) == 0;
  };
  // A kernel before 5.14 refuses the advice, and qemu-user accepts it for any address.
  static const bool is_heeded =
      advise(nullptr, 0, MADV_POPULATE_READ) && !advise(nullptr, 1, MADV_POPULATE_READ);
  if (is_heeded) return advise(pages, size, writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
  for (size_t at = 0; at < size; at += fw::kPageSize) {
    if (!TouchPage(static_cast<const uint8_t*>(pages) + at, writable)) return false;
  }
  return true;
}

}  // namespace wick::internal
