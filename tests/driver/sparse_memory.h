// Address space for on-demand regions, with no page behind it until it is touched.
#pragma once

#include <sys/mman.h>

#include "support/support.h"

namespace wick::testing {

inline constexpr size_t kKiB = 1024, kMiB = 1024 * kKiB, kGiB = 1024 * kMiB;

class SparseMemory {
 public:
  explicit SparseMemory(size_t size) : size_(size), bytes_(Map(nullptr, size, 0)) {}
  SparseMemory(const SparseMemory&) = delete;
  ~SparseMemory() { munmap(bytes_, size_); }

  uint8_t* at(size_t offset = 0) const { return bytes_ + offset; }
  Mr Register(const Pd& pd) const {
    return Must(Mr::RegisterOnDemand(pd, bytes_, size_, Access::kAll));
  }
  void Replace(size_t offset, size_t size) const { Map(at(offset), size, MAP_FIXED); }
  void Protect(size_t offset, size_t size, int rights) const {
    if (mprotect(at(offset), size, rights) != 0) Must(absl::ErrnoToStatus(errno, "mprotect"));
  }

 private:
  static uint8_t* Map(void* address, size_t size, int flags) {
    void* mapped = mmap(address, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
    if (mapped == MAP_FAILED) Must(absl::ErrnoToStatus(errno, "mmap"));
    return static_cast<uint8_t*>(mapped);
  }

  size_t size_;
  uint8_t* bytes_;
};

}  // namespace wick::testing
