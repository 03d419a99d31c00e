#include "fault_ledger.h"

#include "absl/strings/str_cat.h"
#include "wick/emu/faults.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {

absl::Status FaultLedger::Give(const std::string& spec) {
  if (spec.empty()) {
    lasting_.clear();
    return absl::OkStatus();
  }
  WICK_ASSIGN_OR_RETURN(const std::vector<Fault> faults, ParseFaults(spec));
  for (const Fault& fault : faults) {
    Add(0, fault.text, 0);
    const auto* device = std::get_if<DeviceFault>(&fault.what);
    if (device == nullptr || device->hits_commands())
      absl::StrAppend(&lasting_, lasting_.empty() ? "" : ",", fault.text);
  }
  return absl::OkStatus();
}

std::string FaultLedger::FaultsFor(const std::string& of_its_run) const {
  return absl::StrCat(of_its_run, of_its_run.empty() || lasting_.empty() ? "" : ",", lasting_);
}

void FaultLedger::ForgetRun(uint32_t run) {
  const auto first = tallies_.lower_bound({run, ""}), end = tallies_.lower_bound({run + 1, ""});
  for (auto tally = first; tally != end; ++tally) Add(0, tally->first.second, tally->second);
  tallies_.erase(first, end);
}

std::string FaultLedger::Tallies(uint32_t run) const {
  std::map<std::string, uint64_t> totals;
  for (const auto& [key, count] : tallies_) {
    if (run == 0 || key.first == run) totals[key.second] += count;
  }
  std::string text;
  for (const auto& [name, count] : totals) absl::StrAppend(&text, count, " ", name, "\n");
  return text;
}

}  // namespace wick::emu::internal
