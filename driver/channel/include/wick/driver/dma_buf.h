// Another device's memory, such as a GPU's, as its driver exports it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace wick {

// A range of a dma-buf. Except on DevX, a memfd may stand in for one.
struct DmaBuf {
  int fd = -1;
  uint64_t offset = 0;
  size_t size = 0;
  // What a region's keys call its first byte, such as the GPU's pointer to it. It must lie as far
  // into a page as `offset`, which is the default.
  std::optional<uint64_t> address{};
};

}  // namespace wick
