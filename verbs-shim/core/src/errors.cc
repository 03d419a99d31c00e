#include "wick/internal/core/errors.h"

#include <unistd.h>

#include <atomic>
#include <cstring>
#include <set>

#include "wick/emu/report.h"
#include "wick/internal/contract/contract.h"

namespace wick::shim {
namespace {

const Settings* reporting_settings = nullptr;

bool IsVerbose() { return reporting_settings != nullptr && reporting_settings->is_verbose; }

}  // namespace

void Fail(int error, const std::string& reason) {
  if (!IsVerbose()) SayOnce(reason);
  throw Errno{error, reason};
}

void Fail(int error, Site site) {
  Refuse(error, "%s (%s:%d)", strerrordesc_np(error), basename(site.file), site.line);
}

void Check(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk: return;
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition: Refuse(EINVAL, "%s", status.message());
    case absl::StatusCode::kUnimplemented: Refuse(EOPNOTSUPP, "%s", status.message());
    case absl::StatusCode::kAborted: Refuse(EBUSY, "%s", status.message());
    case absl::StatusCode::kResourceExhausted: Fail(ENOMEM, std::string(status.message()));
    default: Fail(EIO, std::string(status.message()));
  }
}

void ReportAs(const Settings& settings) { reporting_settings = &settings; }

void ReportRefusal(const Errno& error) {
  if (!IsVerbose() || error.reason.empty()) return;
  Say(absl::StrFormat("%s[%d]: %s was refused with %s: %s", program_invocation_short_name, getpid(),
                      error.call.empty() ? "a call to the device" : error.call,
                      strerrorname_np(error.value), error.reason));
}

void ReportFromAdapter(const emu::Report& report) {
  // A program that fails the same way in a loop must not fill its log.
  constexpr int kMaxReports = 20;
  static std::atomic<int> count = 0;
  if (IsVerbose() && report.kind == emu::Report::Kind::kRefusedCommand)
    return Say(report.ToString());
  if (report.is_probe || reporting_settings->is_silent) return;
  if (++count <= kMaxReports) Say(report.ToString());
  if (count == kMaxReports + 1) Say("the adapter's further reports are left out");
}

void SayOnce(const std::string& text) {
  static auto& said = *new std::set<std::string>;
  if (said.insert(text).second) Say(text);
}

void Say(std::string_view text) {
  const std::string line = "wick: " + std::string(text) + "\n";
  if (write(STDERR_FILENO, line.data(), line.size()) < 0) return;
}

}  // namespace wick::shim
