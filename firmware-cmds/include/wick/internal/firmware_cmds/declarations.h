// Declared commands and registers as text, in which they go into traces and to other processes.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "wick/fw/layout.h"

namespace wick::fw::internal {

// Of the command, or of the register that it accesses. Empty unless a user has declared that. The
// text lasts for ever.
std::string_view DeclarationOf(Bytes input);
absl::Status DeclareFromText(std::string_view text);

}  // namespace wick::fw::internal
