// Teaches the decoder commands and registers that Wick was not built with. What is declared holds
// for the whole process, and goes into the traces that use it. Any thread may call.
#pragma once

#include "absl/status/status.h"
#include "wick/fw/layout.h"

namespace wick::fw {

// The layouts are copied. Their sizes count the headers, whose fields need not be listed. For an
// opcode that Wick knows, the name and sizes must be Wick's, and the fields are added to its own.
// A second declaration replaces the first.
absl::Status DeclareCommand(std::string_view name, u16 opcode, const Layout& input,
                            const Layout& output);
// For one type of general object, which the command has as its op_mod.
absl::Status DeclareCommand(std::string_view name, u16 opcode, u16 object_type, const Layout& input,
                            const Layout& output);
absl::Status DeclareRegister(std::string_view name, u16 id, const Layout& layout);

}  // namespace wick::fw
