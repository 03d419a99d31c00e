#pragma once

#include "absl/functional/function_ref.h"
#include "firmware/call.h"
#include "wick/emu/extension.h"

namespace wick::emu::internal {

// Runs a user's handler. Like the model's own, which `run_model` calls, it refuses by throwing.
void RunExtended(const Extension::Entry& entry, u32 node, Bytes input, MutableBytes output,
                 absl::FunctionRef<void(Bytes input)> run_model);

}  // namespace wick::emu::internal
