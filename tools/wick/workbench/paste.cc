#include "workbench/paste.h"

#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "wick/fw/bar.h"
#include "wick/fw/commands.h"
#include "wick/fw/cqe.h"
#include "wick/fw/decode.h"
#include "wick/hex.h"

namespace wick::tool {
namespace {

using Words = std::vector<absl::string_view>;

constexpr size_t kRowBytes = 16, kLongestDump = 1 << 20;

// A row is four dwords or sixteen bytes. An offset or a time before it may look the same.
std::string RowIn(const Words& words) {
  for (const size_t digits : {8, 2}) {
    const size_t count = kRowBytes * 2 / digits;
    size_t run = 0;
    for (size_t i = words.size(); i-- > 0;) {
      const bool fits =
          words[i].size() == digits && std::ranges::all_of(words[i], absl::ascii_isxdigit);
      run = fits ? run + 1 : 0;
      if (run == count) {
        const std::string row = absl::StrJoin(std::span(words).subspan(i, count), "");
        return internal::BytesFromHex(row).value_or("");
      }
    }
  }
  return "";
}

// The hex number that follows the label, with or without "0x" and punctuation between.
std::optional<uint32_t> HexAfter(std::string_view line, std::string_view label) {
  for (size_t at = 0; (at = line.find(label, at)) != std::string_view::npos;) {
    at += label.size();
    std::string_view rest = line.substr(std::min(line.find_first_not_of(" (=:", at), line.size()));
    if (rest.starts_with("0x")) rest.remove_prefix(2);
    uint32_t value = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value, 16);
    if (error == std::errc() && (end == rest.data() + rest.size() || !absl::ascii_isalpha(*end)))
      return value;
  }
  return std::nullopt;
}

template <class T>
std::optional<T> As(std::optional<uint32_t> value) {
  return value ? std::optional(static_cast<T>(*value)) : std::nullopt;
}

// Linux writes "CREATE_QP(0x500)". UCX writes "obj_create(QP)", "modify(503)" or "(QUERY_HCA_CAP)".
std::optional<uint16_t> OpcodeIn(const std::string& line) {
  for (const char* after : {") op_mod", ") input", ") output"}) {
    const size_t end = line.find(after), start = line.rfind('(', end);
    if (end != std::string::npos && start != std::string::npos)
      return As<uint16_t>(HexAfter(line.substr(start), "("));
  }
  const std::string upper = absl::AsciiStrToUpper(line);
  for (const absl::string_view word :
       absl::StrSplit(upper, absl::ByAnyChar(" ():,"), absl::SkipEmpty())) {
    if (const auto opcode = fw::FindOpcode(std::string(word))) return opcode;
    if (!absl::StrContains(upper, "CREATE(" + std::string(word) + ")")) continue;
    if (const auto opcode = fw::FindOpcode("CREATE_" + std::string(word))) return opcode;
  }
  return As<uint16_t>(HexAfter(line, "modify("));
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
  const std::string lower = absl::AsciiStrToLower(std::string(text));
  const Words words = absl::StrSplit(lower, absl::ByAnyChar(" \t\r\n\xc2\xa0"), absl::SkipEmpty());
  if (words.empty()) return;
  if (const std::string row = RowIn(words); !row.empty()) {
    if (bytes_.empty()) dump_line_ = line_;
    bytes_.insert(bytes_.end(), row.begin(), row.end());
    if (bytes_.size() >= (dump_ == Dump::kCompletions ? sizeof(fw::Cqe) : kLongestDump)) EndDump();
    return;
  }
  // Linux puts an empty line after each block of a command, which a log gives its prefix.
  const bool is_gap =
      words.back().back() == ':' || words.back().back() == ']' || words.back() == "end";
  const std::string line = absl::StrJoin(words, " ");
  if (dump_ >= Dump::kInput && is_gap && !absl::StrContains(line, "error")) return;
  EndDump();
  if (absl::StrContains(line, "dump command")) {
    dump_ = absl::StrContains(line, "output") ? Dump::kOutput : Dump::kInput;
    has_entry_ = !absl::StrContains(line, "dump command data");
    dumped_opcode_ = OpcodeIn(line).value_or(0);
  } else if (absl::StrContains(line, "wqe dump")) {
    dump_ = Dump::kRequest;
  } else {
    ReadErrorLine(line);
  }
}

void PasteReader::ReadErrorLine(const std::string& line) {
  std::optional<uint32_t> vendor;
  for (const char* label :
       {"vendor syndrome", "vendor_syndrome", "vendor_err", "vendor err", " vend ", "syndrom "}) {
    if (!vendor) vendor = HexAfter(line, label);
  }
  const std::string before_vendor = line.substr(0, line.rfind(" vend"));
  std::optional<uint32_t> syndrome = HexAfter(before_vendor, "(synd ");
  if (!syndrome) syndrome = HexAfter(before_vendor, "syndrome");
  if (vendor) {
    return on_finding_({Finding::Kind::kCompletion,
                        line_,
                        {},
                        As<fw::Syndrome>(syndrome),
                        As<fw::VendorSyndrome>(vendor)});
  }
  if (!syndrome || !absl::StrContains(line, "fail")) return;
  Finding finding = {Finding::Kind::kCommand, line_};
  finding.opcode = OpcodeIn(line);
  finding.op_mod = As<uint16_t>(HexAfter(line, "op_mod"));
  finding.command_syndrome = syndrome;
  if (const size_t status = line.find("status"); status < line.rfind("syndrome")) {
    const std::string words = line.substr(status, line.rfind("syndrome") - status);
    finding.status =
        As<fw::CommandStatus>(HexAfter(words, absl::StrContains(words, '(') ? "(" : "status"));
  }
  on_finding_(finding);
}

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
}

}  // namespace wick::tool
