// An adapter's data path needs no descriptor, but a ring needs one for a moment, to be mapped.
#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace wick::emu::internal {

// Runs `work`. If that lacks resources, runs it again on a thread whose table of descriptors is a
// copy with room for one more. So what `work` opens, it must also close.
absl::Status WithSpareDescriptor(absl::FunctionRef<absl::Status()> work);

}  // namespace wick::emu::internal
