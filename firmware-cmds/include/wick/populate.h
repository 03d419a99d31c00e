#pragma once

#include <sys/mman.h>

#include <cstddef>

namespace wick::internal {

// Brings whole pages in, as pinning would. False if they lack the right, or if the host cannot
// tell: a kernel before 5.14 refuses the advice, and qemu-user accepts it for any address.
inline bool Populate(const void* pages, size_t size, bool writable) {
  static const bool is_heeded = madvise(nullptr, 1, MADV_POPULATE_READ) != 0;
  return is_heeded && madvise(const_cast<void*>(pages), size,
                              writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0;
}

}  // namespace wick::internal
