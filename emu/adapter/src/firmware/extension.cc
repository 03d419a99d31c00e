#include "wick/emu/extension.h"

#include "absl/strings/str_format.h"
#include "wick/fw/decode.h"
#include "wick/fw/names.h"
#include "wick/internal/firmware_cmds/command_table.h"
#include "wick/status_macros.h"

namespace wick::emu {
namespace {

fw::ByteArray<16> KeyOfCommand(uint16_t opcode, uint16_t object_type) {
  return fw::Peek<fw::ByteArray<16>>(
      fw::AsBytes(fw::CommandHeader().set_opcode(opcode).set_op_mod(object_type)));
}

fw::ByteArray<16> KeyOfRegister(fw::RegisterId id) {
  return std::bit_cast<fw::ByteArray<16>>(
      fw::AccessRegister().set_op_mod(fw::kReadRegister).set_register_id(id));
}

}  // namespace

absl::Status Extension::Handle(std::string_view name, CommandHandler handler) {
  using enum fw::NamedLayout::Kind;
  WICK_ASSIGN_OR_RETURN(const fw::NamedLayout found, fw::FindLayout(name));
  if ((found.kind != kCommand && found.kind != kRegister) || !handler) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "'%s' %s", name, handler ? "is neither a command nor a register" : "was given no handler"));
  }
  const bool is_register = found.kind == kRegister;
  const auto key = is_register ? KeyOfRegister(fw::RegisterId{found.number})
                               : KeyOfCommand(found.number, found.object_type);
  const fw::Layout& output = is_register ? *found.layout : fw::internal::OutputLayoutOf(key);
  entries_[key] = {std::string(name), is_register, found.layout->size, output.size,
                   std::move(handler)};
  return absl::OkStatus();
}

CommandOutcome Extension::Entry::Run(CommandCall& call) const {
  CommandRefusal failure = {fw::CommandStatus::kInternalError, 0, "its handler threw an exception"};
  try {
    return handler(call);
  } catch (const std::exception& error) {
    failure.rule.append(": ").append(error.what());
    return failure;
  } catch (...) {
    return failure;
  }
}

const Extension::Entry* Extension::Find(Bytes input) const {
  const auto header = fw::Peek<fw::AccessRegister>(input);
  const bool names_register =
      header.opcode() == fw::AccessRegister::kOpcode && input.size() >= sizeof(header);
  const auto of_command = KeyOfCommand(header.opcode(), fw::internal::CodeOf(input) >> 16);
  for (const auto& key : {names_register ? KeyOfRegister(header.register_id()) : of_command,
                          of_command, KeyOfCommand(header.opcode(), 0)}) {
    if (const auto found = entries_.find(key); found != entries_.end()) return &found->second;
  }
  return nullptr;
}

}  // namespace wick::emu
