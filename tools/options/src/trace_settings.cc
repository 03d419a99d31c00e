#include "wick/internal/options/trace_settings.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "wick/internal/devices/traced_emulator.h"
#include "wick/status_macros.h"

namespace wick::tool {

absl::StatusOr<std::shared_ptr<trace::Writer>> StartTrace(const CommonOptions& options,
                                                          emu::LinkType link) {
  if (options.trace.empty()) return nullptr;
  const EmulatorOptions& emulator = options.emulator;
  trace::Settings settings = {{"device", options.device}};
  if (options.kind == DeviceName::Kind::kEmulated) {
    settings.merge(internal::TracedEmulator{emulator.model, emulator.profile, link, emulator.seed,
                                            emulator.strict, emulator.ethernet}
                       .AsSettings());
    settings["faults"] = emulator.fault_spec;
  }
  return trace::Writer::Create(options.trace, settings, options.trace_payload);
}

absl::Status AdoptSettings(trace::Settings settings, EmulatorOptions& options) {
  if (settings.contains("profile") && !options.model_was_given) {
    WICK_ASSIGN_OR_RETURN(options.profile,
                          emu::ParseProfile(settings["profile"], "the trace's profile"));
    // Without this key, the trace is of a model whose limits were higher than those on record.
    if (!settings.contains("limits")) {
      options.profile.capabilities.insert(
          {{"general.max_qp_cnt", 255}, {"general.max_wqe_sz_sq_dc", 1024}});
    }
  }
  if (!settings["faults"].empty()) {
    WICK_ASSIGN_OR_RETURN(options.faults, emu::ParseFaults(settings["faults"]));
  }
  if (settings.contains("seed") && !absl::SimpleAtoi(settings["seed"], &options.seed)) {
    return absl::DataLossError("the trace's seed is damaged");
  }
  if (settings.contains("switch_mtu") &&
      !absl::SimpleAtoi(settings["switch_mtu"], &options.ethernet.switch_mtu)) {
    return absl::DataLossError("the trace's switch_mtu is damaged");
  }
  options.ethernet.has_router = settings["router"] == "yes";
  const emu::LinkType link = LinkNamed(settings["link"]);
  if (options.link_was_given && options.link != link) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the trace was made with --link %s, and its commands hold that link's addresses, so it "
        "cannot be replayed with --link %s; record it again on that link",
        LinkName(link), LinkName(options.link)));
  }
  options.link = link;
  options.strict = settings["strict"] == "yes";
  return absl::OkStatus();
}

}  // namespace wick::tool
