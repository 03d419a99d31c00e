// wick selftest --report: the self-test, with all that a bug report needs.
#include "selftest/report.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "lockstep.h"
#include "wick/internal/os/files.h"
#include "wick/internal/workbench/commands.h"

namespace wick::tool {
namespace {

namespace fs = std::filesystem;

constexpr char kHostFile[] = "host.txt", kTraceFile[] = "selftest.trace",
               kResultFile[] = "selftest.json", kLockstepFile[] = "lockstep.txt";

absl::Status MakeFolder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    return absl::ErrnoToStatus(error.value(), "cannot make the folder '" + folder.string() + "'");
  for (const char* name : {kHostFile, kTraceFile, kResultFile, kLockstepFile, +kReportedProfile}) {
    if (!fs::exists(folder / name, error)) continue;
    return absl::AlreadyExistsError(absl::StrFormat(
        "%s holds %s already, which a new report would overwrite; name another folder",
        folder.string(), name));
  }
  return absl::OkStatus();
}

// The model is given the device's own profile, so that what differs is news.
absl::StatusOr<std::vector<Difference>> CompareWithClone(const CommonOptions& traced,
                                                         const SelftestOptions& selftest,
                                                         const fs::path& folder,
                                                         const Json& result) {
  if (traced.kind == DeviceName::Kind::kDevx) return RefuseDevx();
  if (selftest.listen || selftest.connect || traced.seat) {
    return absl::FailedPreconditionError(
        "a run with others on the fabric cannot be repeated alone");
  }
  if (!result.contains("link")) return absl::FailedPreconditionError("the adapter did not come up");
  WICK_ASSIGN_OR_RETURN(const emu::Profile profile, emu::LoadProfile(folder / kReportedProfile));
  return FindDifferences(traced, profile, LinkNamed(result.value("link", "ib")));
}

std::string Describe(const absl::StatusOr<std::vector<Difference>>& differences) {
  if (!differences.ok())
    return absl::StrFormat("Not compared: %s.\n", differences.status().message());
  std::string text = differences->empty() ? "The device and the model agree.\n" : "";
  for (const Difference& each : *differences) text += each.ToString() + "\n";
  return text;
}

}  // namespace

absl::Status RunReport(const CommonOptions& common, const SelftestOptions& selftest, Json& result) {
  const fs::path folder = selftest.report.value_or("");
  WICK_RETURN_IF_ERROR(MakeFolder(folder));
  // First, in case the run takes the machine down.
  WICK_RETURN_IF_ERROR(internal::WriteFile(folder / kHostFile, DescribeHost(common)));
  CommonOptions traced = common;
  traced.trace = folder / kTraceFile;
  absl::Status status = RunSelftest(traced, selftest, result);

  Json kept = result;
  kept["ok"] = status.ok();
  if (!status.ok()) kept["error"] = std::string(status.message());
  status.Update(internal::WriteFile(
      folder / kResultFile, kept.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"));
  const auto differences = CompareWithClone(traced, selftest, folder, result);
  status.Update(internal::WriteFile(folder / kLockstepFile, Describe(differences)));
  result["report"] = folder.string();
  if (differences.ok()) result["lockstep_differences"] = differences->size();
  if (!common.json) absl::PrintF("The report is in %s.\n", folder.string());
  return status;
}

}  // namespace wick::tool
