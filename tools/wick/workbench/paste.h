// Finds what an adapter said in the text of a bug report: dumps and error lines of libmlx5, Linux,
// UCX and perftest, behind any log prefix.
#pragma once

#include <functional>
#include <optional>

#include "wick/fw/codes.h"
#include "wick/trace.h"

namespace wick::tool {

struct Finding {
  enum class Kind : uint8_t { kCompletion, kCommand, kRequest, kPartialDump };

  Kind kind;
  uint64_t line;  // Where it starts, from 1.
  std::optional<trace::Record> dump{};
  // Of a completion.
  std::optional<fw::Syndrome> syndrome{};
  std::optional<fw::VendorSyndrome> vendor_syndrome{};
  // Of a command.
  std::optional<uint16_t> opcode{}, op_mod{};
  std::optional<fw::CommandStatus> status{};
  std::optional<uint32_t> command_syndrome{};
  size_t bytes = 0;  // Of a partial dump.
};

class PasteReader {
 public:
  explicit PasteReader(std::function<void(const Finding&)> on_finding)
      : on_finding_(std::move(on_finding)) {}

  void AddLine(std::string_view text);
  void Finish();

 private:
  enum class Dump : uint8_t { kCompletions, kRequest, kInput, kOutput };

  void EndDump();
  void EndCommandDump(std::vector<uint8_t> bytes);
  void ReportCommand(Bytes output);
  void ReadErrorLine(const std::string& line);

  std::function<void(const Finding&)> on_finding_;
  uint64_t line_ = 0, dump_line_ = 0, input_line_ = 0;
  Dump dump_ = Dump::kCompletions;
  bool has_entry_ = false;  // A command's dump has its queue entry and whole mailboxes.
  uint16_t dumped_opcode_ = 0;
  std::vector<uint8_t> bytes_, input_;
};

}  // namespace wick::tool
