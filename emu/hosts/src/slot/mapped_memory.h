// Checks a range of this process's memory as pinning it would.
#pragma once

#include "absl/status/status.h"

namespace wick::emu::internal {

// The range is of whole pages. Those of a large one are seldom touched. The cost does not grow with
// the number of the process's other mappings, beyond that of pinning the range.
absl::Status CheckMapped(const void* address, size_t size, bool writable);

}  // namespace wick::emu::internal
