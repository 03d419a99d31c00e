// An extension in a program of its own, as `wick --extension` runs it. That program may be in any
// language that reaches wick/c.h, and its crash fails only commands.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "wick/emu/extension.h"

namespace wick {

// For the extension's own program: answers on standard input, until the other side has gone.
absl::Status ServeExtension(const emu::Extension& extension);

// Starts an extension's program, whose path is the first argument, and declares its layouts here.
// Its output goes to standard error. It ends with the extension, or with the calling thread. Once
// it has died, or has been silent for `patience`, its commands are refused.
absl::StatusOr<std::shared_ptr<emu::Extension>> StartExtension(
    const std::vector<std::string>& arguments, absl::Duration patience = absl::Seconds(30));

}  // namespace wick
