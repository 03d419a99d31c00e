// The commands and registers that are known now: Wick's own, and those that users have declared.
#pragma once

#include <map>
#include <vector>

#include "wick/fw/decode.h"
#include "wick/internal/firmware_cmds/command_table.h"

namespace wick::fw::internal {

std::span<const CommandFacts> BuiltInCommands();
std::span<const NamedRegister> BuiltInRegisters();

// It never changes and is never freed, so its readers need no lock. A declaration makes a new one.
struct Catalogue {
  static const Catalogue& Current();

  std::vector<CommandFacts> commands;
  std::vector<NamedRegister> registers;
  // These two follow from `commands`.
  std::vector<CommandLayouts> with_layouts{};
  std::vector<NamedCommand> only_named{};
  // The text of each declaration, by the command's code and by the register's id.
  std::map<Code, std::string_view> declared_commands{}, declared_registers{};
};

}  // namespace wick::fw::internal
