// wick diff, wick replay and the self-test's lockstep, which all end in a list of differences.
#include <fnmatch.h>

#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "adapters.h"
#include "lockstep.h"
#include "replay.h"
#include "wick/fw/commands.h"
#include "wick/fw/decode.h"
#include "wick/internal/options/trace_settings.h"
#include "wick/internal/os/files.h"
#include "wick/internal/workbench/commands.h"
#include "wick/settings_text.h"

namespace wick::tool {
namespace {

// Keeps the first of each kind of difference that no waiver covers.
class Verdict {
 public:
  static absl::StatusOr<Verdict> Create(const CompareOptions& options) {
    Verdict verdict(options.all);
    if (!options.waivers) return verdict;
    WICK_ASSIGN_OR_RETURN(const std::string text, internal::ReadSmallFile(*options.waivers));
    for (const auto& [number, line] : internal::LinesOf(text)) {
      const std::vector<std::string> words =
          absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
      if (words.size() != 2) {
        return absl::InvalidArgumentError(absl::StrFormat(
            "%s:%d: a waiver is a subject and a field, as in 'QUERY_ADAPTER reply.vsd*'",
            *options.waivers, number));
      }
      verdict.waivers_.emplace_back(words[0], words[1]);
    }
    return verdict;
  }

  // False once no more differences are wanted.
  bool Add(const Difference& difference) {
    const auto covers = [&](const auto& waiver) {
      return fnmatch(waiver.first.c_str(), difference.subject.c_str(), FNM_CASEFOLD) == 0 &&
             fnmatch(waiver.second.c_str(), difference.field.c_str(), FNM_CASEFOLD) == 0;
    };
    const auto is_alike = [&](const Difference& other) {
      return other.subject == difference.subject && other.field == difference.field;
    };
    // A missing record ends a replay, so it cannot be waived.
    if (!difference.field.empty() && std::ranges::any_of(waivers_, covers)) {
      ++waived_;
    } else if (wants_more() && std::ranges::none_of(found_, is_alike)) {
      found_.push_back(difference);
    }
    return wants_more();
  }
  bool wants_more() const { return all_ || found_.empty(); }
  const std::vector<Difference>& found() const { return found_; }

  absl::Status Conclude(const char* first, const char* second, bool json, Json& result) const {
    result["differences"] = Json::array();
    result["waived"] = waived_;
    for (const Difference& each : found_) {
      result["differences"].push_back({{"record", each.record},
                                       {"node", each.node},
                                       {"subject", each.subject},
                                       {"field", each.field},
                                       {"first", each.first},
                                       {"second", each.second}});
      if (!json) absl::PrintF("%s\n", each.ToString());
    }
    if (found_.empty()) return absl::OkStatus();
    const Difference& earliest = found_.front();
    return absl::AbortedError(absl::StrFormat("%s and %s differ, first in %s%s%s", first, second,
                                              earliest.subject, earliest.field.empty() ? "" : " ",
                                              earliest.field));
  }

  std::string Aside() const {
    return waived_ != 0 ? absl::StrFormat(", but for %d waived fields", waived_) : "";
  }

 private:
  explicit Verdict(bool all) : all_(all) {}

  bool all_;
  std::vector<std::pair<std::string, std::string>> waivers_;
  std::vector<Difference> found_;
  uint64_t waived_ = 0;
};

absl::Status ReplayOn(const CommonOptions& common, const std::string& path, Verdict& verdict,
                      Json& result) {
  WICK_ASSIGN_OR_RETURN(const auto adapters, Adapters::Create(common));
  ReplayCounts counts;
  DeviceOptions unused;
  absl::Status status =
      Replay(path,
             {[&](uint16_t node) { return adapters->OpenFunction(node, unused); },
              common.kind == DeviceName::Kind::kEmulated, std::bind_front(&Verdict::Add, &verdict)},
             counts);
  result["replayed"] = {{"commands", counts.commands},
                        {"requests", counts.requests},
                        {"completions", counts.completions}};
  return status;
}

void SayAgreed(const char* who, const Verdict& verdict, const Json& result) {
  const Json& counts = result["replayed"];
  absl::PrintF("%s in %d commands, %d requests and %d completions%s.\n", who,
               counts["commands"].get<uint64_t>(), counts["requests"].get<uint64_t>(),
               counts["completions"].get<uint64_t>(), verdict.Aside());
}

// A trace of a real device tells its link type only in the capabilities.
const char* LinkIn(trace::Reader& reader) {
  for (trace::Record record; reader.Next(record);) {
    if (record.kind != trace::Kind::kCommand ||
        fw::TrailingLayout(record.input()) != &fw::GeneralCaps::kLayout ||
        record.output().size() < sizeof(fw::QueryHcaCap::Reply) + sizeof(fw::GeneralCaps)) {
      continue;
    }
    const auto caps =
        fw::Peek<fw::GeneralCaps>(record.output().subspan(sizeof(fw::QueryHcaCap::Reply)));
    return caps.port_type() == fw::PortType::kEthernet ? "roce" : "ib";
  }
  return "ib";
}

// The stock model that has the device's PCI id, or else the default one.
emu::Profile ModelFor(const Json& selftest) {
  for (const std::string& name : emu::ProfileNames()) {
    for (const bool is_virtual : {false, true}) {
      emu::Profile profile = *emu::FindProfile(name);
      if (is_virtual) profile = emu::AsVirtualFunction(profile);
      if (profile.device_id == selftest.value("device_id", 0)) return profile;
    }
  }
  return {};
}

CommonOptions OptionsOfModel(const CommonOptions& common, const emu::Profile& profile,
                             emu::LinkType link) {
  CommonOptions model = {.device = "emu", .json = common.json};
  if (common.kind == DeviceName::Kind::kEmulated) model.emulator = common.emulator;
  model.emulator.strict = common.kind == DeviceName::Kind::kEmulated;
  model.emulator.faults.clear();
  model.emulator.pcap.clear();
  model.emulator.profile = profile;
  model.emulator.link = link;
  model.check = Checking::kOff;
  return model;
}

}  // namespace

absl::Status RefuseDevx() {
  return absl::UnimplementedError(
      "on devx: the kernel sends commands that Wick does not see, so a run cannot be repeated; use "
      "vfio:");
}

absl::StatusOr<std::vector<Difference>> FindDifferences(const CommonOptions& traced,
                                                        const emu::Profile& model,
                                                        emu::LinkType link) {
  WICK_ASSIGN_OR_RETURN(Verdict verdict, Verdict::Create({.waivers = {}, .all = true}));
  Json counts;
  const absl::Status status =
      ReplayOn(OptionsOfModel(traced, model, link), traced.trace, verdict, counts);
  if (verdict.found().empty()) WICK_RETURN_IF_ERROR(status);
  return verdict.found();
}

absl::Status RunDiff(const CompareOptions& options, bool json, Json& result) {
  WICK_ASSIGN_OR_RETURN(Verdict verdict, Verdict::Create(options));
  WICK_ASSIGN_OR_RETURN(trace::Reader first, trace::Reader::Open(options.traces[0]));
  WICK_ASSIGN_OR_RETURN(trace::Reader second, trace::Reader::Open(options.traces[1]));
  Comparison comparison;
  const auto feed = [&](trace::Reader& reader, Comparison::Side side) {
    trace::Record record;
    while (reader.Next(record)) {
      if (!IsSignificant(record)) continue;
      comparison.Add(side, record);
      return true;
    }
    return false;
  };
  for (bool has_more = true; has_more && verdict.wants_more();) {
    has_more = feed(first, Comparison::kFirst);
    has_more |= feed(second, Comparison::kSecond);
    if (!has_more && first.status().ok() && second.status().ok()) comparison.Finish();
    for (const Difference& each : std::exchange(comparison.differences, {})) verdict.Add(each);
  }
  WICK_RETURN_IF_ERROR(
      verdict.Conclude(options.traces[0].c_str(), options.traces[1].c_str(), json, result));
  WICK_RETURN_IF_ERROR(first.status());
  WICK_RETURN_IF_ERROR(second.status());
  if (!json) absl::PrintF("The traces agree%s.\n", verdict.Aside());
  return absl::OkStatus();
}

absl::Status RunReplay(const CommonOptions& common, const CompareOptions& options, Json& result) {
  WICK_ASSIGN_OR_RETURN(Verdict verdict, Verdict::Create(options));
  WICK_ASSIGN_OR_RETURN(trace::Reader reader, trace::Reader::Open(options.traces[0]));
  trace::Settings settings = reader.settings();
  if (!settings.contains("link")) settings["link"] = LinkIn(reader);
  if (common.kind == DeviceName::Kind::kDevx || settings["device"].starts_with("devx:"))
    return RefuseDevx();
  CommonOptions again = common;
  again.check = Checking::kOff;
  if (common.kind == DeviceName::Kind::kEmulated)
    WICK_RETURN_IF_ERROR(AdoptSettings(settings, again.emulator));
  absl::Status status = ReplayOn(again, options.traces[0], verdict, result);
  WICK_RETURN_IF_ERROR(verdict.Conclude("the trace", "its replay", common.json, result));
  if (status.ok() && !common.json) SayAgreed("The replay agrees", verdict, result);
  return status;
}

absl::Status RunLockstep(const CommonOptions& common, const SelftestOptions& selftest,
                         const CompareOptions& options, Json& result) {
  if (common.kind == DeviceName::Kind::kDevx) return RefuseDevx();
  WICK_ASSIGN_OR_RETURN(Verdict verdict,
                        Verdict::Create({.waivers = options.waivers, .all = true}));
  WICK_ASSIGN_OR_RETURN(const internal::UniqueFd scratch, internal::MemoryFile());
  CommonOptions traced = common;
  if (traced.trace.empty()) traced.trace = internal::PathOf(scratch);
  absl::Status status = RunSelftest(traced, selftest, result);
  if (!result.contains("device_id")) return status;

  const CommonOptions model =
      OptionsOfModel(common, ModelFor(result), LinkNamed(result.value("link", "ib")));
  if (!common.json) absl::PrintF("Lockstep with an emulated %s\n", model.emulator.profile.name);
  status.Update(ReplayOn(model, traced.trace, verdict, result));
  WICK_RETURN_IF_ERROR(verdict.Conclude("the device", "the model", common.json, result));
  if (status.ok() && !common.json) SayAgreed("The device and the model agree", verdict, result);
  return status;
}

}  // namespace wick::tool
