// Checks a range of this process's memory as pinning it would.
#pragma once

#include "absl/status/status.h"

namespace wick::emu::internal {

// The range must be of whole pages. A large one is usually checked against the process's maps, and
// not touched. However many other mappings there are, that costs no more than pinning would.
absl::Status CheckMapped(const void* address, size_t size, bool writable);

}  // namespace wick::emu::internal
