// A range of a dma-buf, as this process can reach it.
#pragma once

#include "wick/driver/dma_buf.h"
#include "wick/internal/os/mapping.h"

namespace wick::internal {

enum class DmaBufKind : uint8_t {
  kExported,
  kStandIn,  // A memfd.
};

// Fails unless the descriptor is a dma-buf or a memfd, and holds the whole range.
absl::StatusOr<DmaBufKind> ExamineDmaBuf(const DmaBuf& range);

// The mapping keeps the buffer alive, so its descriptor may be closed.
struct MappedDmaBuf {
  static absl::StatusOr<MappedDmaBuf> Create(const DmaBuf& range, bool writable);

  Mapping pages;
  uint8_t* bytes;  // The range's first byte.
};

}  // namespace wick::internal
