#include "paste.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "error_lines.h"
#include "wick/fw/bar.h"
#include "wick/fw/commands.h"
#include "wick/fw/cqe.h"
#include "wick/fw/decode.h"
#include "wick/hex.h"

namespace wick::tool {
namespace {

using Words = std::vector<absl::string_view>;

constexpr size_t kRowBytes = 16, kLongestDump = 1 << 20;

// A row is four dwords or sixteen bytes. An offset or a time before it may look the same, and a
// prefix may run into its first word.
std::string RowIn(const Words& words) {
  for (const size_t digits : {8, 2}) {
    const size_t count = kRowBytes * 2 / digits;
    size_t run = 0;
    for (size_t i = words.size(); i-- > 0;) {
      const absl::string_view word = words[i];
      const bool fits = (word.size() == digits || (word.size() > digits && run + 1 == count)) &&
                        std::all_of(word.end() - digits, word.end(), absl::ascii_isxdigit);
      run = fits ? run + 1 : 0;
      if (run == count) {
        const std::string row = absl::StrJoin(std::span(words).subspan(i, count), "");
        return internal::BytesFromHex(row.substr(word.size() - digits)).value_or("");
      }
    }
  }
  return "";
}

// Takes out a terminal's control sequences, also as syslog, `cat -v` and JSON spell them.
std::string WithoutColours(std::string text) {
  for (const std::string_view start : {"\x1b[", "#033[", "^[[", "\\u001b["}) {
    std::string kept;
    size_t from = 0;
    for (size_t at = 0; (at = text.find(start, from)) != std::string::npos;) {
      kept.append(text, from, at - from);
      from =
          std::min(text.find_first_not_of("0123456789;:?", at + start.size()), text.size() - 1) + 1;
    }
    text = kept.append(text, from);
  }
  return text;
}

trace::Record RecordOf(trace::Kind kind, Bytes bytes) {
  trace::Record record;
  record.kind = kind;
  record.body.assign(bytes.begin(), bytes.end());
  return record;
}

}  // namespace

void PasteReader::AddLine(std::string_view text) {
  ++line_;
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  const std::string lower = absl::AsciiStrToLower(WithoutColours(std::string(text)));
  const Words words = absl::StrSplit(lower, absl::ByAnyChar(" \t\r\n\xc2\xa0"), absl::SkipEmpty());
  if (words.empty()) return;
  if (const std::string row = RowIn(words); !row.empty()) {
    if (bytes_.empty()) dump_line_ = line_;
    bytes_.insert(bytes_.end(), row.begin(), row.end());
    if (bytes_.size() >= (dump_ == Dump::kCompletions ? sizeof(fw::Cqe) : kLongestDump)) EndDump();
    return;
  }
  // Linux puts an empty line after each block of a command, which a log gives its prefix.
  const bool is_gap = !absl::ascii_isalnum(words.back().back()) || words.back() == "end";
  const std::string line = absl::StrJoin(words, " ");
  if (dump_ >= Dump::kInput && is_gap && !absl::StrContains(line, "error") && !ReadErrorLine(line))
    return;
  EndDump();
  if (absl::StrContains(line, "dump command")) {
    dump_ = absl::StrContains(line, "output") ? Dump::kOutput : Dump::kInput;
    has_entry_ = !absl::StrContains(line, "dump command data");
    dumped_opcode_ = OpcodeIn(line).value_or(0);
  } else if (absl::StrContains(line, "wqe dump")) {
    dump_ = Dump::kRequest;
  } else if (std::optional<Finding> finding =
                 ReadHealth(line) ? std::nullopt : ReadErrorLine(line)) {
    finding->line = line_;
    on_finding_(*finding);
  }
}

// Linux prints the version first, then the syndrome, and then the extended one.
bool PasteReader::ReadHealth(const std::string& line) {
  constexpr std::string_view kVersion = "fw_ver ";
  if (const auto extended = HexAfter(line, "ext_synd 0x")) {
    if (health_.line == 0) health_.line = line_;
    health_.extended_syndrome = *extended;
    EndHealth();
  } else if (const auto syndrome = HexAfter(line, "synd 0x");
             syndrome && absl::StrContains(line, absl::StrFormat("synd 0x%x:", *syndrome))) {
    if (health_.line != 0) EndHealth();
    health_.line = line_;
    health_.health = static_cast<fw::HealthSyndrome>(*syndrome);
  } else if (const size_t at = line.rfind(kVersion);
             at != std::string::npos && !absl::StrContains(line, "raw fw_ver")) {
    if (health_.line != 0) EndHealth();
    health_.firmware = line.substr(at + kVersion.size());
  } else {
    return false;
  }
  return true;
}

void PasteReader::EndHealth() { on_finding_(std::exchange(health_, {Finding::Kind::kHealth})); }

void PasteReader::ReportCommand(Bytes output) {
  std::vector<uint8_t> input = std::exchange(input_, {});
  const uint64_t line = input.empty() ? dump_line_ : input_line_;
  if (input.empty()) {
    input.resize(sizeof(fw::CommandHeader));
    fw::Store(input.data(), fw::CommandHeader().set_opcode(dumped_opcode_));
  }
  Finding finding = {Finding::Kind::kCommand, line, RecordOf(trace::Kind::kCommand, input)};
  finding.dump->queue = input.size();
  finding.dump->body.insert(finding.dump->body.end(), output.begin(), output.end());
  finding.opcode = fw::Peek<fw::CommandHeader>(input).opcode();
  if (!output.empty()) {
    finding.status = fw::Peek<fw::ReplyHeader>(output).status();
    finding.command_syndrome = fw::Peek<fw::ReplyHeader>(output).syndrome();
  }
  on_finding_(finding);
}

void PasteReader::EndCommandDump(std::vector<uint8_t> bytes) {
  if (has_entry_) {
    const auto entry = fw::Peek<fw::CommandEntry>(bytes);
    const auto head = dump_ == Dump::kInput ? entry.input() : entry.output();
    std::vector<uint8_t> data(head.begin(), head.end());
    for (size_t at = sizeof(entry); at < bytes.size(); at += fw::kMailboxBytes) {
      const Bytes block =
          Bytes(bytes).subspan(at, std::min<size_t>(fw::kMailboxDataBytes, bytes.size() - at));
      data.insert(data.end(), block.begin(), block.end());
    }
    bytes = std::move(data);
  }
  if (dump_ == Dump::kOutput) return ReportCommand(bytes);
  if (!input_.empty()) ReportCommand({});
  input_ = std::move(bytes);
  input_line_ = dump_line_;
}

void PasteReader::EndDump() {
  std::vector<uint8_t> bytes = std::exchange(bytes_, {});
  if (bytes.empty()) return;
  // The last row of an error completion says all that matters.
  const bool is_tail =
      bytes.size() == kRowBytes && (bytes.back() >> 4 == 0xd || bytes.back() >> 4 == 0xe);
  if (dump_ >= Dump::kInput) {
    EndCommandDump(std::move(bytes));
  } else if (dump_ == Dump::kRequest) {
    const size_t size =
        std::max<size_t>(fw::Peek<fw::ControlSegment>(bytes).ds(), 1) * fw::kSegmentBytes;
    Finding finding = {
        Finding::Kind::kRequest, dump_line_,
        RecordOf(trace::Kind::kSend, Bytes(bytes).first(std::min(size, bytes.size())))};
    finding.dump->flags = trace::kOfEthernetQueue;
    finding.dump->queue = fw::Peek<fw::ControlSegment>(bytes).qpn();
    on_finding_(finding);
  } else if (bytes.size() == sizeof(fw::Cqe) || is_tail) {
    bytes.insert(bytes.begin(), sizeof(fw::Cqe) - bytes.size(), 0);
    const auto cqe = fw::Load<fw::Cqe>(bytes.data());
    Finding finding = {Finding::Kind::kCompletion, dump_line_,
                       RecordOf(trace::Kind::kCompletion, bytes)};
    if (cqe.opcode() == fw::CqeOpcode::kRequestError ||
        cqe.opcode() == fw::CqeOpcode::kReceiveError) {
      finding.syndrome = cqe.syndrome();
      finding.vendor_syndrome = cqe.vendor_syndrome();
    }
    on_finding_(finding);
  } else {
    on_finding_({.kind = Finding::Kind::kPartialDump, .line = dump_line_, .bytes = bytes.size()});
  }
  dump_ = Dump::kCompletions;
}

void PasteReader::Finish() {
  EndDump();
  if (!input_.empty()) ReportCommand({});
  if (health_.line != 0) EndHealth();
}

}  // namespace wick::tool
