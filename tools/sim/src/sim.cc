#include "absl/strings/str_join.h"
#include "report/page.h"
#include "wick/internal/os/files.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

absl::Status DescribeDeadlock(const std::vector<emu::Switches::Place>& loop,
                              const emu::Topology& topology, Json& result) {
  std::vector<std::string> ports;
  for (const emu::Switches::Place& place : loop) {
    const auto node = std::ranges::find(topology.nodes, place.node, &emu::Topology::Node::name);
    ports.push_back(absl::StrFormat("%s[%d]", LabelOf(*node), place.port));
    result["deadlock"].push_back({{"node", place.node}, {"port", place.port}});
  }
  return absl::AbortedError(
      absl::StrFormat("deadlock: each of these ports waits for the next, in a loop: %s -> %s",
                      absl::StrJoin(ports, " -> "), ports[0]));
}

// Lets time pass until the last flow has finished.
absl::Status Drive(Cluster& cluster, Workload& workload, const SimPlan& plan,
                   const SimOptions& options, History& history, ProgressLine& progress) {
  std::vector<SimOptions::Cut> cuts = options.cuts;
  std::ranges::stable_sort(cuts, std::greater(), &SimOptions::Cut::at);
  const auto next_cut = [&] { return cuts.empty() ? emu::kNever : cuts.back().at; };
  const auto next_sample = [&] { return options.report ? history.next_due() : emu::kNever; };
  cluster.StartClock();
  WICK_RETURN_IF_ERROR(workload.Start());
  for (uint64_t steps = 1; workload.finished.size() < plan.size.flows; ++steps) {
    if (cluster.is_idle())
      return absl::AbortedError("nothing moves any more, and flows are unfinished");
    for (const uint32_t host : cluster.Step(std::min(next_cut(), next_sample()))) {
      WICK_RETURN_IF_ERROR(workload.Poll(host));
    }
    if (!cluster.switches().deadlock().empty()) break;
    const emu::Time now = cluster.now();
    if (now >= next_sample()) history.Add(now, cluster.switches().Loads());
    for (; now >= next_cut(); cuts.pop_back()) {
      WICK_RETURN_IF_ERROR(cluster.switches().SetLink(cuts.back().place, false));
    }
    if (steps % 256 == 0 && progress.is_due()) {
      progress.Show(absl::StrFormat("%s of virtual time: %s verified, %d of %d flows finished",
                                    FormatSeconds(std::chrono::duration<double>(now).count()),
                                    FormatByteCount(static_cast<double>(workload.verified_bytes())),
                                    workload.finished.size(), plan.size.flows));
    }
  }
  return absl::OkStatus();
}

void Print(const Json& figures) {
  if (figures.contains("service_levels")) {
    absl::PrintF("%-22s%s\n", "Service levels", figures["service_levels"].get<std::string>());
  }
  for (const SummaryLine& line : Summarize(figures))
    absl::PrintF("%-22s%s\n", line.name, line.value);
  absl::PrintF("\nHottest links\n");
  for (const std::vector<std::string>& row : TabulateHottest(figures)) {
    absl::PrintF("%6s%13s%9s%15s  %s\n", row[0], row[1], row[2], row[3], row[4]);
  }
}

// So that a long run is not lost to a path that cannot be written.
absl::Status CheckWritable(const fs::path& path) {
  const fs::path folder = fs::absolute(path).parent_path();
  const bool exists = access(path.c_str(), F_OK) == 0;
  if (exists && fs::is_directory(path)) {
    errno = EISDIR;
  } else if (access((exists ? path : folder).c_str(), W_OK) == 0) {
    return absl::OkStatus();
  }
  return absl::ErrnoToStatus(errno, "cannot write " + path.string());
}

}  // namespace

absl::Status RunSim(const CommonOptions& common, const SimOptions& options, Json& result) {
  const EmulatorOptions& emulator = common.emulator;
  WICK_ASSIGN_OR_RETURN(const SimPlan plan, SimPlan::Make(emulator, options));
  if (options.report) WICK_RETURN_IF_ERROR(CheckWritable(*options.report));
  result.update({{"topology", options.topology_name},
                 {"link", LinkName(emulator.link)},
                 {"pattern", options.pattern},
                 {"routing", options.switches.adaptive_routing ? "adaptive" : "static"},
                 {"congestion", options.switches.congestion_control ? "on" : "off"},
                 {"seed", emulator.seed},
                 {"hosts", plan.order.hosts},
                 {"bytes", plan.order.bytes},
                 {"flows", plan.size.flows}});

  std::optional<ProgressLine> progress(std::in_place);
  WICK_ASSIGN_OR_RETURN(const auto cluster, Cluster::Boot(emulator, options, *progress));
  if (options.tables) result["service_levels"] = cluster->service_levels();
  const std::unique_ptr<Workload> workload = plan.pattern->make(*cluster, plan.order);
  WICK_RETURN_IF_ERROR(workload->Prepare());
  History history;
  absl::Status status = Drive(*cluster, *workload, plan, options, history, *progress);
  progress.reset();

  Outcome outcome = Measure(*cluster, *workload, std::move(history));
  result.update(outcome.figures);
  if (const auto& loop = cluster->switches().deadlock(); !loop.empty()) {
    status = DescribeDeadlock(loop, cluster->topology(), result);
  }
  if (!common.json) Print(result);
  if (options.report) {
    outcome.figures = result;
    status.Update(
        internal::WriteFile(*options.report, ReportPage(outcome, std::string(status.message()))));
  }
  return status;
}

}  // namespace wick::tool
