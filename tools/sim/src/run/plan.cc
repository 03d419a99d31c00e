#include "run/plan.h"

#include "absl/strings/numbers.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

constexpr uint64_t kGib = 1 << 30;
constexpr uint64_t kMostHosts = 8192, kMostFlowBytes = kGib, kMostBytes = 256 * kGib,
                   kMostFlows = 1 << 24;
// A host's driver and adapter take most of this, and its share of the queues the rest.
constexpr uint64_t kBytesOfHost = 1 << 20;

std::vector<const Pattern*> AllPatterns() {
  std::vector<const Pattern*> all;
  for (const auto family : {ExchangePatterns(), AllReducePatterns()}) {
    for (const Pattern& pattern : family) all.push_back(&pattern);
  }
  return all;
}

template <class... Args>
absl::Status Demand(bool holds, const absl::FormatSpec<Args...>& otherwise, const Args&... args) {
  return holds ? absl::OkStatus() : absl::InvalidArgumentError(absl::StrFormat(otherwise, args...));
}

double InGib(uint64_t bytes) { return static_cast<double>(bytes) / kGib; }

absl::Status CheckLink(emu::LinkType link, const SimOptions& options) {
  if (link == emu::LinkType::kInfiniBand) {
    return Demand(options.switches.pfc, "--pfc needs --link roce; InfiniBand has credits");
  }
  WICK_RETURN_IF_ERROR(Demand(!options.tables, "--tables needs --link ib"));
  return Demand(options.pattern != "tree-allreduce",
                "tree-allreduce needs --link ib; Ethernet's switches have no aggregation nodes");
}

absl::Status CheckOrder(const Pattern& pattern, const PatternOrder& order,
                        const SimOptions& options) {
  WICK_RETURN_IF_ERROR(Demand(order.hosts >= 2 && order.hosts <= kMostHosts,
                              "a run takes 2 to %d hosts, and %s has %d", kMostHosts,
                              options.topology_name, order.hosts));
  WICK_RETURN_IF_ERROR(Demand(order.bytes - 1 < kMostFlowBytes,
                              "--bytes goes from 1 to 1 GiB, not to %d", order.bytes));
  WICK_RETURN_IF_ERROR(Demand(!pattern.is_reduction || order.bytes % 8 == 0,
                              "%s sums 64-bit integers, so --bytes must be a multiple of 8",
                              pattern.name));
  WICK_RETURN_IF_ERROR(
      Demand(options.pattern == "incast" || !(options.senders || options.has_bystander),
             "--senders and --bystander need --pattern incast"));
  const uint32_t others = options.has_bystander ? 2 : 1;
  return Demand(order.senders != 0 && order.senders <= order.hosts - std::min(others, order.hosts),
                "%d hosts are too few for %d senders and their target%s", order.hosts,
                order.senders, options.has_bystander ? ", and a bystander" : "");
}

}  // namespace

absl::StatusOr<SimPlan> SimPlan::Make(const EmulatorOptions& emulator, const SimOptions& options) {
  const std::vector<const Pattern*> patterns = AllPatterns();
  const Pattern& pattern = **std::ranges::find(patterns, options.pattern, &Pattern::name);
  const auto hosts = static_cast<uint32_t>(emulator.topology->Hosts().size());
  const PatternOrder order = {
      hosts, options.bytes.value_or(pattern.usual_bytes), emulator.seed,
      options.senders.value_or(std::max(hosts - (options.has_bystander ? 2 : 1), 1U)),
      options.has_bystander};
  WICK_RETURN_IF_ERROR(CheckLink(emulator.link, options));
  WICK_RETURN_IF_ERROR(CheckOrder(pattern, order, options));

  const PatternSize size = pattern.size(order);
  const uint64_t memory =
      size.memory_bytes + hosts * kBytesOfHost + size.flows * sizeof(Workload::Finished);
  WICK_RETURN_IF_ERROR(Demand(memory <= options.memory_gib * kGib,
                              "this run needs about %.1f GiB of memory, and the limit is %d GiB; "
                              "lower --bytes, or raise --memory",
                              InGib(memory), options.memory_gib));
  WICK_RETURN_IF_ERROR(Demand(size.flows <= kMostFlows,
                              "this run has %d flows, and the limit is %d", size.flows,
                              kMostFlows));
  WICK_RETURN_IF_ERROR(Demand(size.bytes <= kMostBytes,
                              "this run moves %.0f GiB, and the limit is %d GiB; lower --bytes",
                              InGib(size.bytes), kMostBytes / kGib));
  return SimPlan{&pattern, order, size};
}

std::vector<std::string> PatternNames() {
  std::vector<std::string> names;
  for (const Pattern* pattern : AllPatterns()) names.emplace_back(pattern->name);
  return names;
}

absl::StatusOr<SimOptions::Cut> ParseCut(const std::string& text) {
  // A node's name may hold either sign, so the last of each counts.
  const size_t at = text.rfind('@'), colon = text.rfind(':', at);
  uint32_t port = 0;
  absl::Duration time;
  WICK_RETURN_IF_ERROR(Demand(at != std::string::npos && colon != std::string::npos &&
                                  absl::SimpleAtoi(text.substr(colon + 1, at - colon - 1), &port) &&
                                  absl::ParseDuration(text.substr(at + 1), &time) &&
                                  time >= absl::ZeroDuration() && time < absl::Hours(1),
                              "--cut takes NODE:PORT@TIME, as in leaf1:5@20us, not '%s'", text));
  return SimOptions::Cut{{text.substr(0, colon), port}, absl::ToChronoNanoseconds(time)};
}

absl::Status CheckSim(const EmulatorOptions& emulator, const SimOptions& options) {
  return SimPlan::Make(emulator, options).status();
}

}  // namespace wick::tool
