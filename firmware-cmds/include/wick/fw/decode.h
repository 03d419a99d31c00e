// Prints commands and layouts with their fields named.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>

#include "wick/fw/capabilities.h"
#include "wick/fw/cqe.h"
#include "wick/fw/layout.h"
#include "wick/fw/port.h"
#include "wick/fw/wqe.h"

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

struct NamedRegister {
  std::string_view name;
  RegisterId id;
  const Layout* layout;
};

struct CapabilityPage {
  std::string_view name;
  CapabilityType type;
  const Layout* layout;
};

struct Capability {
  CapabilityType type{};
  const Field* field = nullptr;
};

std::span<const NamedRegister> AllRegisters();
std::span<const CapabilityPage> AllCapabilityPages();
// Takes a page's name and a number's, as in "general.log_max_qp". The field is null if there is
// none.
Capability FindCapability(std::string_view name);

std::span<const CommandLayouts> AllCommands();
// Those that are known only by name.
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
void SetValue(const Field& field, MutableBytes bytes, u64 value);

// As Load and Store, for bytes that may be too few. What is missing reads as zero.
template <class T>
T Peek(Bytes bytes) {
  T value{};
  std::copy_n(bytes.begin(), std::min(bytes.size(), sizeof(T)), AsMutableBytes(value).begin());
  return value;
}
template <class T>
void Poke(MutableBytes bytes, const T& value) {
  std::copy_n(AsBytes(value).begin(), std::min(bytes.size(), sizeof(T)), bytes.begin());
}

// The layout of what follows the fixed part of this command, and of its reply. It may be null.
const Layout* TrailingLayout(Bytes input);

std::string NameOf(EventType type);
std::string NameOf(WqeOpcode opcode);

// "{pd=0x11 path={rlid=0x2}}". Fields that are zero, or lie past the end of `bytes`, are left out.
std::string Describe(const Layout& layout, Bytes bytes);
// "DEALLOC_PD{pd=0x11}". Both also decode a capability page or register that follows.
std::string DescribeCommand(Bytes input);
std::string DescribeReply(Bytes input, Bytes output);

}  // namespace wick::fw
