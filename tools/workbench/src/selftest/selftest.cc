// wick selftest: the order of its stages, and how they are shown.
#include <fcntl.h>
#include <sys/stat.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "adapters.h"
#include "examination.h"
#include "selftest/rendezvous.h"
#include "selftest/report.h"
#include "selftest/traffic.h"
#include "wick/gid.h"
#include "wick/internal/workbench/commands.h"
#include "wick/unique_fd.h"

namespace wick::tool {
namespace {

class Selftest {
 public:
  Selftest(const CommonOptions& common, const SelftestOptions& options, Json& result)
      : common_(common), options_(options), result_(result) {
    result_["stages"] = Json::array();
  }

  absl::Status Run() {
    WICK_RETURN_IF_ERROR(OpenPayload());
    WICK_ASSIGN_OR_RETURN(const auto adapters, Adapters::Create(common_));
    absl::Status status = RunStages(*adapters);
    if (status.ok()) status = Stage("teardown", adapters->Finish());
    if (!first_failure_.ok()) status = first_failure_;
    if (!common_.emulator.faults.empty()) {
      const FaultCounts counts = adapters->faults_fired();
      uint64_t total = 0;
      for (const auto& [fault, count] : counts) total += count;
      result_.update(
          {{"seed", common_.emulator.seed}, {"faults_fired", total}, {"faults", counts}});
      Say("Faults: " + DescribeFaults(common_.emulator.seed, counts));
    }
    WICK_RETURN_IF_ERROR(status);
    if (timings_) ShowTimings(*timings_);
    Say("Self-test passed.");
    return status;
  }

 private:
  void Say(const std::string& line) const {
    if (common_.json) return;
    absl::PrintF("%s\n", line);
    fflush(stdout);
  }

  void Record(const std::string& name, bool ok, const std::string& detail = "") {
    Json& stage = result_["stages"].emplace_back(Json{{"name", name}, {"ok", ok}});
    if (node_ != 0) stage["node"] = node_;
    if (!ok && !result_.contains("failed_stage")) result_["failed_stage"] = name;
    Say(absl::StrFormat("  %-6s %s%s", ok ? "ok" : "FAILED", name,
                        detail.empty() ? "" : ": " + detail));
  }

  absl::Status Stage(const std::string& name, const absl::Status& status,
                     const std::string& detail = "") {
    Record(name, status.ok(), detail);
    if (status.ok()) return status;
    result_["stages"].back()["error"] = std::string(status.message());
    return {status.code(), absl::StrFormat("stage '%s' failed: %s", name, status.message())};
  }

  void Skip(const std::string& name, const std::string& reason) {
    result_["skipped"].push_back({{"name", name}, {"reason", reason}});
    Say(absl::StrFormat("  -      %s: %s", name, reason));
  }

  // For a report, a failure is kept for the end, and the next stage runs all the same.
  absl::Status GoOn(const absl::Status& status) {
    if (!options_.report || status.ok()) return status;
    Say("         " + std::string(status.message()));
    first_failure_.Update(status);
    return absl::OkStatus();
  }

  absl::Status OpenPayload() {
    if (!options_.payload) return absl::OkStatus();
    const std::string what = "cannot read the payload '" + *options_.payload + "'";
    payload_ = internal::UniqueFd(open(options_.payload->c_str(), O_RDONLY | O_CLOEXEC));
    struct stat file {};
    if (!payload_.valid() || fstat(payload_.get(), &file) != 0)
      return absl::ErrnoToStatus(errno, what);
    payload_size_ = file.st_size;
    return absl::ErrnoToStatus(S_ISDIR(file.st_mode) ? EISDIR : 0, what);
  }

  absl::StatusOr<Device> BringUp(Adapters& adapters, int node) {
    node_ = node;
    Say(absl::StrFormat("Bringing up %s%s", common_.device,
                        emulated_pair() ? absl::StrFormat(", node %d", node) : ""));
    DeviceOptions options;
    options.paging_budget = kSelftestPagingBudget;
    options.on_stage = [this](std::string_view stage) { Record(std::string(stage), true); };
    options.on_failed_stage = [&](std::string_view stage) {
      Record(std::string(stage), false);
      if (adapters.function() != nullptr) DescribeInitSegment(*adapters.function(), result_);
    };
    WICK_ASSIGN_OR_RETURN(Device device, adapters.Open(options));
    const absl::StatusOr<PortInfo> port = device.WaitForPort();
    std::string detail;
    if (port.ok()) {
      detail = port->roce_is_off ? "Ethernet, with RoCE off"
               : port->ethernet  ? "RoCEv2, " + FormatGid(port->gid)
                                 : absl::StrFormat("InfiniBand, LID %d", port->lid);
    }
    WICK_RETURN_IF_ERROR(GoOn(Stage("port active", port.status(), detail)));
    WICK_ASSIGN_OR_RETURN(port_, port.ok() ? port : device.QueryPort());
    result_["link"] = port_.ethernet ? "roce" : "ib";
    if (options_.report && node == 1) {
      WICK_RETURN_IF_ERROR(
          GoOn(Stage("profile", SaveProfile(device, *options_.report + "/" + kReportedProfile))));
    }
    const DeviceInfo& info = device.info();
    Say(absl::StrFormat("         %s%s, firmware %s; doorbells are %s",
                        info.emulated ? "emulated " : "", info.model, info.firmware,
                        info.doorbells));
    result_["model"] = info.model;
    result_["device_id"] = info.device_id;
    result_["emulated"] = emulated_ = info.emulated;
    result_["blueflame"] = info.blueflame;
    node_ = 0;
    return device;
  }

  bool emulated_pair() const { return common_.is_in_process(); }
  const std::optional<std::string>& place() const {
    return options_.listen ? options_.listen : options_.connect;
  }

  absl::Status CreateSides(const Device& first, const Device& second, Pair& pair) const {
    WICK_ASSIGN_OR_RETURN(pair.sides.emplace_back(), Side::Create(first, options_.connect ? 1 : 0));
    if (place()) return absl::OkStatus();
    WICK_ASSIGN_OR_RETURN(pair.sides.emplace_back(), Side::Create(second, 1));
    return absl::OkStatus();
  }

  absl::Status Connect(Pair& pair) const {
    WICK_ASSIGN_OR_RETURN(const Side::Greeting mine, pair.sides.front()->MakeGreeting());
    WICK_ASSIGN_OR_RETURN(Side::Greeting theirs, pair.sides.back()->MakeGreeting());
    WICK_RETURN_IF_ERROR(place() ? Swap(*place(), options_.listen.has_value(), fw::AsBytes(mine),
                                        fw::AsMutableBytes(theirs))
                                 : pair.sides.back()->Connect(mine));
    WICK_RETURN_IF_ERROR(pair.sides.front()->Connect(theirs));
    return pair.Run([](Side&) { return absl::OkStatus(); });
  }

  absl::Status Payload(Pair& pair) {
    // A distant peer may have a payload, even if this end has none.
    if (!options_.payload && !place()) return absl::OkStatus();
    const bool shows_progress = isatty(STDERR_FILENO) != 0;
    const auto result = StreamPayload(pair, payload_.get(), [&](uint64_t bytes) {
      if (!shows_progress) return;
      absl::FPrintF(
          stderr, "\r         payload: %d MiB%s", bytes >> 20,
          payload_size_ > 0 ? absl::StrFormat(", %d%%", bytes * 100 / payload_size_) : "");
    });
    if (shows_progress) fputs("\r\033[K", stderr);
    if (!result.ok()) return Stage("payload", result.status());
    if (!options_.payload && result->bytes == 0) return absl::OkStatus();
    const std::string crc = absl::StrFormat("%08x", result->crc32);
    result_["payload"] = {{"bytes", result->bytes}, {"crc32", crc}};
    return Stage("payload", {},
                 absl::StrFormat("%d bytes arrived intact, CRC-32 %s", result->bytes, crc));
  }

  absl::Status Paging(const Device& device) {
    if (const char* lack = WhyNoQps(device); lack != nullptr || !device.info().paging) {
      Skip("paging", lack != nullptr ? lack : device.info().paging_notes);
      return absl::OkStatus();
    }
    const absl::StatusOr<PagingResult> paged = TestPaging(device);
    if (!paged.ok()) return Stage("paging", paged.status());
    const PagingCounters& counters = paged->counters;
    result_["paging"] = {{"faults", counters.faults},
                         {"pages_mapped", counters.pages_mapped},
                         {"pages_evicted", counters.pages_evicted},
                         {"budget_bytes", kSelftestPagingBudget},
                         {"locked_bytes", paged->locked_bytes},
                         {"tracks_remapping", device.info().tracks_remapping}};
    return Stage("paging", {},
                 absl::StrFormat("%d faults mapped %d pages, and %d were evicted", counters.faults,
                                 counters.pages_mapped, counters.pages_evicted));
  }

  const char* WhyNoQps(const Device& device) const {
    return port_.roce_is_off   ? "RoCE is turned off"
           : !device.info().rc ? "the adapter lacks RC"
                               : nullptr;
  }

  absl::Status StartPair(const Device& first, const Device& second, Pair& pair) {
    pair = {};
    WICK_RETURN_IF_ERROR(Stage("queues and keys", CreateSides(first, second, pair)));
    return Stage("connect", WithHint(Connect(pair), pair));
  }

  // Retries that run out on RoCE are seldom the adapter's fault.
  absl::Status WithHint(const absl::Status& status, const Pair& pair) const {
    constexpr uint32_t kStandardPathMtu = 1024;
    const std::string lost(fw::Explain(fw::Syndrome::kRetriesExceeded).name);
    if (!port_.ethernet || !absl::StrContains(status.message(), lost)) return status;
    std::string hint;
    if (pair.size_in_hand > kStandardPathMtu && pair.sides.front()->mtu > kStandardPathMtu) {
      hint = absl::StrFormat(
          "small messages passed and those of %d bytes did not, so a switch may drop long frames: "
          "try --mtu 1500 at both ends",
          pair.size_in_hand);
    } else if (pair.size_in_hand == 0 && common_.kind != DeviceName::Kind::kDevx &&
               !common_.gateway) {
      hint = "if a router lies between the ends, name it with --gateway";
    }
    return hint.empty()
               ? status
               : absl::Status(status.code(), absl::StrFormat("%s; %s", status.message(), hint));
  }

  absl::Status TimedWrites(Pair& pair) {
    const absl::StatusOr<Timings> timings = MeasureTimings(pair);
    if (timings.ok()) timings_ = *timings;
    return Stage("timed writes", timings.ok() ? pair.Finish() : timings.status());
  }

  absl::Status Traffic(const Device& first, const Device& second) {
    Say(emulated_pair() ? "Traffic between the two"
        : place()       ? "Traffic with the peer at " + *place()
                        : "Traffic in loopback");
    Pair pair;
    WICK_RETURN_IF_ERROR(StartPair(first, second, pair));
    // A failure breaks the QPs. A distant peer would not know to make new ones.
    const auto recover = [&](const absl::Status& status) {
      if (status.ok() || place()) return status;
      WICK_RETURN_IF_ERROR(GoOn(status));
      return StartPair(first, second, pair);
    };
    for (const TrafficStage& stage : TrafficStages()) {
      if (!stage.is_offered(*pair.sides.front())) {
        Skip(stage.name, "an adapter lacks it");
        continue;
      }
      pair.size_in_hand = 1;
      const absl::Status status = stage.run(pair);
      WICK_RETURN_IF_ERROR(recover(Stage(stage.name, WithHint(status, pair))));
    }
    WICK_RETURN_IF_ERROR(recover(Payload(pair)));
    return TimedWrites(pair);
  }

  // The raw Ethernet stage runs if the adapter has no other traffic to test, or for a report.
  absl::Status Frames(const Device& first, const Device& second, bool is_needed) {
    if (!port_.ethernet || !(is_needed || options_.report)) return absl::OkStatus();
    // A frame to the peer's own MAC address would not pass a router.
    const absl::Status status =
        TestFrames(first, common_.emulator.ethernet.has_router ? first : second);
    if (is_needed || !(absl::IsPermissionDenied(status) || absl::IsUnimplemented(status))) {
      return Stage("raw Ethernet", status);
    }
    Skip("raw Ethernet", std::string(status.message()));
    return absl::OkStatus();
  }

  absl::Status RunStages(Adapters& adapters) {
    WICK_ASSIGN_OR_RETURN(const Device first, BringUp(adapters, 1));
    WICK_ASSIGN_OR_RETURN(const Device second,
                          emulated_pair() ? BringUp(adapters, 2) : first.Share());
    const bool is_active = port_.state == fw::PortState::kActive;
    const char* lack = is_active ? WhyNoQps(first) : "the port is not active";
    // An Ethernet port has frames to fall back on, unless what was asked for needs QPs.
    const bool skips =
        lack != nullptr && (!is_active || (port_.ethernet && !place() && !options_.payload));
    if (skips) {
      Skip("RDMA traffic", lack);
    } else {
      WICK_RETURN_IF_ERROR(GoOn(Traffic(first, second)));
    }
    WICK_RETURN_IF_ERROR(GoOn(Paging(first)));
    if (is_active) WICK_RETURN_IF_ERROR(GoOn(Frames(first, second, /*is_needed=*/skips)));
    absl::Status health = first.Progress();
    health.Update(second.Progress());
    return GoOn(Stage("health", health));
  }

  void ShowTimings(const Timings& timings) {
    const auto rounded = [](double value) { return std::round(value * 100) / 100; };
    result_["timings"] = {{"emulated", emulated_},
                          {"write_8_bytes_ns", rounded(timings.write_8_bytes_ns)},
                          {"write_64_kib_gbps", rounded(timings.write_64_kib_gbps)}};
    Say(emulated_ ? "Timings (emulated: they measure this host, not an adapter)" : "Timings");
    Say(absl::StrFormat("  8-byte write, post to completion  %10.0f ns", timings.write_8_bytes_ns));
    Say(absl::StrFormat("  64 KiB writes                     %10.2f Gb/s",
                        timings.write_64_kib_gbps));
  }

  const CommonOptions& common_;
  const SelftestOptions& options_;
  Json& result_;
  internal::UniqueFd payload_;
  uint64_t payload_size_ = 0;  // Zero for a pipe.
  int node_ = 0;               // The one being brought up.
  bool emulated_ = false;
  PortInfo port_;
  std::optional<Timings> timings_;
  absl::Status first_failure_;  // Of a run that went on after it.
};

}  // namespace

absl::Status RunSelftest(const CommonOptions& common, const SelftestOptions& options,
                         Json& result) {
  return Selftest(common, options, result).Run();
}

}  // namespace wick::tool
