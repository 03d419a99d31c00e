// One thing that an adapter is found to have said in a paste.
#pragma once

#include <optional>

#include "wick/fw/codes.h"
#include "wick/trace.h"

namespace wick::tool {

struct Finding {
  enum class Kind : uint8_t { kCompletion, kCommand, kRequest, kPartialDump, kCqError, kHealth };

  Kind kind;
  uint64_t line = 0;  // Where it starts, from 1.
  std::optional<trace::Record> dump{};
  // Of a completion.
  std::optional<fw::Syndrome> syndrome{};
  std::optional<fw::VendorSyndrome> vendor_syndrome{};
  // Of a command.
  std::optional<uint16_t> opcode{}, op_mod{};
  std::optional<fw::CommandStatus> status{};
  std::optional<uint32_t> command_syndrome{};
  size_t bytes = 0;                 // Of a partial dump.
  std::optional<uint32_t> queue{};  // That an error line names.
  std::optional<uint8_t> cq_error{};
  // Of the health buffer.
  std::optional<fw::HealthSyndrome> health{};
  std::optional<uint16_t> extended_syndrome{};
  std::string firmware{};
  std::string note{};  // How a line was read, where that is not plain.
};

}  // namespace wick::tool
