#include "error_lines.h"

#include <infiniband/verbs.h>

#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "wick/fw/decode.h"

namespace wick::tool {
namespace {

using absl::StrContains;
using fw::Syndrome;

// With "0x" before it, a number is hexadecimal whatever the base.
std::optional<uint32_t> NumberAfter(std::string_view line, std::string_view label, int base) {
  for (size_t at = 0; (at = line.find(label, at)) != std::string_view::npos;) {
    at += label.size();
    std::string_view rest = line.substr(std::min(line.find_first_not_of(" (=:", at), line.size()));
    const bool is_marked = rest.starts_with("0x");
    if (is_marked) rest.remove_prefix(2);
    uint32_t value = 0;
    const auto [end, error] =
        std::from_chars(rest.data(), rest.data() + rest.size(), value, is_marked ? 16 : base);
    if (error == std::errc() && (end == rest.data() + rest.size() || !absl::ascii_isalpha(*end)))
      return value;
  }
  return std::nullopt;
}

std::optional<uint32_t> DecimalAfter(std::string_view line, std::string_view label) {
  return NumberAfter(line, label, 10);
}

std::string_view From(std::string_view line, std::string_view start) {
  return line.substr(std::min(line.find(start), line.size()));
}

// The value as a T, or nothing if it does not fit.
template <class T>
std::optional<T> As(std::optional<uint32_t> value) {
  if (!value || uint64_t{*value} >> sizeof(T) * 8 != 0) return std::nullopt;
  return static_cast<T>(*value);
}

// The syndrome that libmlx5 turns into this status of a work completion.
std::optional<Syndrome> SyndromeOfStatus(std::optional<uint32_t> status) {
  switch (status.value_or(IBV_WC_SUCCESS)) {
    case IBV_WC_LOC_LEN_ERR: return Syndrome::kLocalLength;
    case IBV_WC_LOC_QP_OP_ERR: return Syndrome::kLocalQpOperation;
    case IBV_WC_LOC_PROT_ERR: return Syndrome::kLocalProtection;
    case IBV_WC_WR_FLUSH_ERR: return Syndrome::kFlushed;
    case IBV_WC_MW_BIND_ERR: return Syndrome::kWindowBind;
    case IBV_WC_BAD_RESP_ERR: return Syndrome::kBadResponse;
    case IBV_WC_LOC_ACCESS_ERR: return Syndrome::kLocalAccess;
    case IBV_WC_REM_INV_REQ_ERR: return Syndrome::kRemoteInvalidRequest;
    case IBV_WC_REM_ACCESS_ERR: return Syndrome::kRemoteAccess;
    case IBV_WC_REM_OP_ERR: return Syndrome::kRemoteOperation;
    case IBV_WC_RETRY_EXC_ERR: return Syndrome::kRetriesExceeded;
    case IBV_WC_RNR_RETRY_EXC_ERR: return Syndrome::kRnrRetriesExceeded;
    case IBV_WC_REM_ABORT_ERR: return Syndrome::kRemoteAborted;
    default: return std::nullopt;
  }
}

Finding OfStatus(uint32_t status) {
  Finding finding = {.kind = Finding::Kind::kCompletion, .syndrome = SyndromeOfStatus(status)};
  if (!finding.syndrome) finding.note = "status " + std::to_string(status) + " has no syndrome";
  return finding;
}

// "with status=12 … vendor err 129", "status=ibv_wc_retry_exc_err(12) … vendor_err=129", or in old
// releases "with error 12, …".
std::optional<Finding> OfNccl(const std::string& line) {
  if (!StrContains(line, "got completion") && !StrContains(line, "nccl warn")) return std::nullopt;
  std::optional<uint32_t> vendor = DecimalAfter(line, "vendor err");
  if (!vendor) vendor = DecimalAfter(line, "vendor_err");
  std::optional<uint32_t> status = DecimalAfter(line, "status=");
  if (!status) status = DecimalAfter(From(line, "status=ibv_wc_"), "(");
  if (!status) status = DecimalAfter(line, "with error");
  if (!vendor || !status) return std::nullopt;
  Finding finding = OfStatus(*status);
  finding.vendor_syndrome = As<fw::VendorSyndrome>(vendor);
  return finding;
}

// "unexpected cqe error syndrome 0x04 cqn = 10 sqn = 300", or "rqn".
std::optional<Finding> OfDpdk(const std::string& line) {
  const auto syndrome = As<Syndrome>(HexAfter(line, "unexpected cqe error syndrome"));
  if (!syndrome) return std::nullopt;
  return Finding{.kind = Finding::Kind::kCompletion,
                 .syndrome = syndrome,
                 .queue = DecimalAfter(line, StrContains(line, " sqn") ? " sqn" : " rqn")};
}

// "cq error on cqn 0x407, syndrome 0x1". Old kernels leave the last letter of "syndrome" out.
std::optional<Finding> OfLinuxCq(const std::string& line) {
  const std::optional<uint32_t> cqn = HexAfter(line, "cq error on cqn");
  const auto error = HexAfter(line, StrContains(line, "syndrome") ? "syndrome" : "syndrom");
  if (!cqn || !error) return std::nullopt;
  return Finding{.kind = Finding::Kind::kCqError, .queue = cqn, .cq_error = As<uint8_t>(error)};
}

// "qp 300 error: local length error (0x8e 0x0 0x0)", of which the first number is the vendor's.
std::optional<Finding> OfLinuxQp(const std::string& line) {
  // Linux prints the name of the work completion's status that has the syndrome's number.
  constexpr std::pair<const char*, Syndrome> kNames[] = {
      {"local length error", Syndrome::kLocalLength},
      {"local qp operation error", Syndrome::kLocalQpOperation},
      {"local protection error", Syndrome::kLocalProtection},
      {"wr flushed", Syndrome::kFlushed},
      {"memory ", Syndrome::kWindowBind},
      {"operation aborted", Syndrome::kBadResponse},
      {"invalid ee context number", Syndrome::kLocalAccess},
      {"invalid ee context state", Syndrome::kRemoteInvalidRequest},
      {"fatal error", Syndrome::kRemoteAccess},
      {"response timeout error", Syndrome::kRemoteOperation},
      {"general error", Syndrome::kRetriesExceeded},
      {"local access error", Syndrome::kLocalAccess},
      {"invalid request error", Syndrome::kRemoteInvalidRequest},
      {"remote access error", Syndrome::kRemoteAccess},
      {"remote operation error", Syndrome::kRemoteOperation},
      {"transport retry counter exceeded", Syndrome::kRetriesExceeded},
      {"rnr retry counter exceeded", Syndrome::kRnrRetriesExceeded}};
  const std::optional<uint32_t> qpn = DecimalAfter(line, "qp ");
  const std::string head = "qp " + std::to_string(qpn.value_or(0)) + " error: ";
  std::string_view rest = From(line, head);
  const auto vendor = As<fw::VendorSyndrome>(HexAfter(From(rest, "(0x"), "("));
  if (!qpn || !vendor) return std::nullopt;
  rest.remove_prefix(head.size());
  Finding finding = {.kind = Finding::Kind::kCompletion, .vendor_syndrome = vendor, .queue = qpn};
  for (const auto& [name, syndrome] : kNames) {
    if (rest.starts_with(name)) finding.syndrome = syndrome;
  }
  return finding;
}

// Lines that give only a work completion's status. SPDK's end in "(12): transport retry counter
// exceeded", and those of Linux's NVMe in "failed with status remote access error (10)".
std::optional<Finding> OfStatusAlone(const std::string& line) {
  std::optional<uint32_t> status;
  if (StrContains(line, "wc error") || StrContains(line, "error on cq")) {
    const size_t end = line.rfind("): "), start = line.rfind('(', end);
    status = DecimalAfter(line, "wc error:");
    if (!status && end != std::string::npos && start != std::string::npos) {
      status = DecimalAfter(line.substr(start, end - start), "(");
    }
  } else if (StrContains(line, "for cqe")) {
    status = DecimalAfter(From(line, "failed with status"), " (");
  }
  return status ? std::optional(OfStatus(*status)) : std::nullopt;
}

// An unknown program may print a vendor syndrome in either base, without "0x". This takes it as
// hexadecimal, unless only the decimal reading is a known syndrome.
void ReadInLikelierBase(const std::string& line, const char* label, Finding& finding) {
  const auto hex = As<fw::VendorSyndrome>(HexAfter(line, label));
  const auto decimal = As<fw::VendorSyndrome>(DecimalAfter(line, label));
  finding.vendor_syndrome = hex;
  if (!decimal || decimal == hex) return;
  const auto is_known = [](fw::VendorSyndrome code) { return fw::Explain(code).name != "UNKNOWN"; };
  const bool is_decimal = !hex || (is_known(*decimal) && !is_known(*hex));
  if (is_decimal) finding.vendor_syndrome = decimal;
  finding.note = std::string("the vendor syndrome's base is not stated, and is taken to be ") +
                 (is_decimal ? "10" : "16");
}

// The lines of UCX, perftest and Linux's Ethernet driver, and any others that give a vendor
// syndrome.
std::optional<Finding> OfVendorSyndrome(const std::string& line) {
  for (const char* label : {"vendor syndrome", "vendor_syndrome", "vendor_err", "vendor err",
                            "vend_err", " vend ", "syndrom "}) {
    if (!HexAfter(line, label)) continue;
    const std::string before = line.substr(0, line.rfind(" vend"));
    std::optional<uint32_t> syndrome = HexAfter(before, "(synd ");
    if (!syndrome) syndrome = HexAfter(before, "syndrome");
    Finding finding = {.kind = Finding::Kind::kCompletion, .syndrome = As<Syndrome>(syndrome)};
    ReadInLikelierBase(line, label, finding);
    if (finding.vendor_syndrome) return finding;
  }
  return std::nullopt;
}

std::optional<Finding> OfCommand(const std::string& line) {
  const std::optional<uint32_t> syndrome = HexAfter(line, "syndrome");
  if (!syndrome || !StrContains(line, "fail")) return std::nullopt;
  Finding finding = {.kind = Finding::Kind::kCommand,
                     .opcode = OpcodeIn(line),
                     .op_mod = As<uint16_t>(HexAfter(line, "op_mod")),
                     .command_syndrome = syndrome};
  const size_t end = line.rfind("syndrome");
  if (const size_t status = line.rfind("status", end); status != std::string::npos) {
    const std::string words = line.substr(status, end - status);
    finding.status =
        As<fw::CommandStatus>(HexAfter(words, StrContains(words, '(') ? "(" : "status"));
  }
  return finding;
}

}  // namespace

std::optional<uint32_t> HexAfter(std::string_view line, std::string_view label) {
  return NumberAfter(line, label, 16);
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
    if (!StrContains(upper, "CREATE(" + std::string(word) + ")")) continue;
    if (const auto opcode = fw::FindOpcode("CREATE_" + std::string(word))) return opcode;
  }
  return As<uint16_t>(HexAfter(line, "modify("));
}

std::optional<Finding> ReadErrorLine(const std::string& line) {
  for (const auto read :
       {OfNccl, OfDpdk, OfLinuxCq, OfLinuxQp, OfVendorSyndrome, OfStatusAlone, OfCommand}) {
    if (std::optional<Finding> finding = read(line)) return finding;
  }
  return std::nullopt;
}

}  // namespace wick::tool
