// Finds what an adapter said in the text of a bug report: dumps and error lines, behind any log
// prefix and in any colour.
#pragma once

#include <functional>

#include "finding.h"

namespace wick::tool {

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
  bool ReadHealth(const std::string& line);
  void EndHealth();

  std::function<void(const Finding&)> on_finding_;
  uint64_t line_ = 0, dump_line_ = 0, input_line_ = 0;
  Dump dump_ = Dump::kCompletions;
  bool has_entry_ = false;  // A command's dump has its queue entry and whole mailboxes.
  uint16_t dumped_opcode_ = 0;
  std::vector<uint8_t> bytes_, input_;
  Finding health_ = {Finding::Kind::kHealth};  // It takes several lines.
};

}  // namespace wick::tool
