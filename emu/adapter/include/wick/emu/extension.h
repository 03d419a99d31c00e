// Commands and registers of your own, and your own versions of the model's.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "wick/fw/commands.h"
#include "wick/fw/declare.h"

namespace wick::emu {

struct CommandRefusal {
  fw::CommandStatus status = fw::CommandStatus::kBadParameter;
  uint32_t syndrome = 0;
  std::string rule{};  // It is reported, as the model's own rules are.
};
// Nothing means that the command has succeeded.
using CommandOutcome = std::optional<CommandRefusal>;

struct CommandCall {
  uint32_t node;
  bool is_write;  // Of a register.
  // The whole command and its reply, or only a register's bytes. Neither is shorter than its
  // layout. A reply starts out zero, and a register's output as its input.
  MutableBytes input, output;
  // Lets the model serve the input as it is now, and fill in the output.
  std::function<CommandOutcome()> run_model;
};

// It runs in the middle of the adapter's work, so it must call no device or fabric. An exception
// becomes a refusal with the status "internal error".
using CommandHandler = std::function<CommandOutcome(CommandCall&)>;

// Give it to adapters in AdapterOptions, and do not change it while they work. A new command or
// register works from INIT_HCA on, and an overridden one whenever the model's does.
class Extension {
 public:
  // Each takes a name that Wick knows, or that has been declared: see wick/fw/declare.h.
  absl::Status Handle(std::string_view command_or_register, CommandHandler handler);

  // Declares a struct of WICK_COMMAND, and handles it.
  template <class Command>
  absl::Status AddCommand(
      std::function<CommandOutcome(const Command&, typename Command::Reply&)> handler) {
    using Reply = typename Command::Reply;
    const std::string_view name = Command::kLayout.name;
    absl::Status status = fw::DeclareCommand(name, Command::kOpcode, Command().op_mod(),
                                             Command::kLayout, Reply::kLayout);
    if (!status.ok()) return status;
    return Handle(name, [handler = std::move(handler)](CommandCall& call) {
      Reply reply;
      CommandOutcome outcome = handler(fw::Load<Command>(call.input.data()), reply);
      fw::Store(call.output.data(), reply);
      return outcome;
    });
  }

  // The same for a struct of WICK_LAYOUT. The handler turns what was sent into the answer.
  template <class Register>
  absl::Status AddRegister(std::string_view name, uint16_t id,
                           std::function<CommandOutcome(Register&, bool is_write)> handler) {
    absl::Status status = fw::DeclareRegister(name, id, Register::kLayout);
    if (!status.ok()) return status;
    return Handle(name, [handler = std::move(handler)](CommandCall& call) {
      auto value = fw::Load<Register>(call.input.data());
      CommandOutcome outcome = handler(value, call.is_write);
      fw::Store(call.output.data(), value);
      return outcome;
    });
  }

  struct Entry {
    // Calls the handler, and lets no exception out.
    CommandOutcome Run(CommandCall& call) const;

    std::string name;
    bool is_register;
    uint32_t input_bytes, output_bytes;  // As its layouts were when the handler was given.
    CommandHandler handler;
  };
  // The one for a command's input, or null. A register's goes before one for ACCESS_REG.
  const Entry* Find(Bytes input) const;
  // Each, by the first 16 bytes of an input that would reach it.
  const std::map<fw::ByteArray<16>, Entry>& entries() const { return entries_; }

 private:
  std::map<fw::ByteArray<16>, Entry> entries_;
};

}  // namespace wick::emu
