// Prints commands and layouts with their fields named.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "wick/fw/layout.h"

namespace wick::fw {

struct CommandLayouts {
  u16 opcode;
  const Layout* input;
  const Layout* output;
};

struct NamedCommand {
  u16 opcode;
  std::string_view name;
};

std::span<const CommandLayouts> AllCommands();
// Some of these have no layout.
std::span<const NamedCommand> NamedCommands();
// Every layout that is not a command or a reply.
std::span<const Layout* const> AllLayouts();

// Null for an opcode that Wick does not know.
const CommandLayouts* FindCommand(u16 opcode);
// "CREATE_QP", or "opcode 0x1234".
std::string CommandName(u16 opcode);
std::optional<u16> FindOpcode(std::string_view name);

// Reads a field of at most 64 bits, which must lie within `bytes`.
u64 ValueOf(const Field& field, Bytes bytes);

// "{pd=0x11 path={rlid=0x2}}". Fields that are zero, or lie past the end of `bytes`, are left out.
std::string Describe(const Layout& layout, Bytes bytes);
// "DEALLOC_PD{pd=0x11}". Both also decode a capability page or register that follows.
std::string DescribeCommand(Bytes input);
std::string DescribeReply(Bytes input, Bytes output);

}  // namespace wick::fw
