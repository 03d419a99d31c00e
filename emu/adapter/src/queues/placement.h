#pragma once

#include "memory/keys.h"

namespace wick::emu::internal {

// Where a queue's ring and doorbell record are, and the umems that hold them, if any.
struct Placement {
  PagedBuffer ring;
  u64 record = 0;
  Ref<Umem> ring_umem;
  Ref<Umem> record_umem;
};

}  // namespace wick::emu::internal
