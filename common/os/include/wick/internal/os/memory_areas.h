// This process's mappings, as the kernel lists them.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>

namespace wick::internal {

struct MemoryArea {
  uintptr_t start = 0, end = 0;
  bool is_readable = false, is_writable = false;
  // No file and no other process stands behind it.
  bool is_private_anonymous = false;
  uint64_t inode = 0, offset = 0;  // Of its file.
};

// One walk, towards higher addresses.
class MemoryAreas {
 public:
  MemoryAreas();

  // False without /proc. The other calls then find nothing.
  bool valid() const { return maps_ != nullptr; }
  // The first area that ends above `address`. Before Linux 6.11 it reads the list line by line, and
  // gives up after `most_lines`; another call goes on from there.
  std::optional<MemoryArea> From(uintptr_t address, size_t most_lines = SIZE_MAX);

 private:
  std::unique_ptr<FILE, int (*)(FILE*)> maps_;
};

}  // namespace wick::internal
