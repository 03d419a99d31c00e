#include "fabric_check.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "path_queries.h"
#include "wick/internal/network/manager.h"
#include "wick/internal/network/opensm_dumps.h"
#include "wick/internal/network/owned_subnet.h"
#include "wick/internal/network/route_check.h"
#include "wick/internal/shared_fabric/shared_subnet.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

using emu::internal::PathLevels;
using emu::internal::RouteCheck;
using emu::internal::Subnet;

struct RouteFindings {
  RouteCheck check;
  std::string levels;                // What was assumed of them.
  bool loops_on_level_zero = false;  // Though not on the levels that the paths are meant to have.
};

RouteFindings CheckAnyLevel(const Subnet& subnet) {
  return {CheckRoutes(subnet, nullptr), "any, in any mix"};
}

RouteFindings CheckLevels(const Subnet& subnet, const PathLevels& levels) {
  RouteFindings found = {CheckRoutes(subnet, &levels), levels.origin};
  const PathLevels zero;
  found.loops_on_level_zero =
      levels.find && found.check.loop.empty() && !CheckRoutes(subnet, &zero).loop.empty();
  return found;
}

// The administrator is asked only where the answer matters.
RouteFindings CheckRunning(const SharedFabric& fabric, const Subnet& subnet) {
  RouteFindings found = CheckAnyLevel(subnet);
  if (found.check.loop.empty() || subnet.manager_port() != emu::internal::kNoPort) return found;
  const absl::StatusOr<PathLevels> levels = AskForLevels(fabric, subnet);
  if (levels.ok()) return CheckLevels(subnet, *levels);
  return CheckLevels(subnet,
                     {{}, absl::StrFormat("level 0, assumed since %s", levels.status().message())});
}

Json DescribeEnd(const Subnet& subnet, uint32_t port) {
  const emu::internal::SubnetNode& node = subnet.NodeAt(port);
  return {{"node", std::string(node.name)},
          {"description", node.Description()},
          {"port", subnet.ports[port].number}};
}

void FillFindings(const Subnet& subnet, const RouteFindings& found, Json& result) {
  result["service_levels"] = found.levels;
  result["pairs"] = found.check.pairs;
  result["unreachable_pairs"] = found.check.unreachable;
  result["unreachable_switch_pairs"] = found.check.unreachable_switches;
  result["unreachable"] = Json::array();
  for (const auto& [from, to, lid, cause] : found.check.examples) {
    result["unreachable"].push_back({{"from", DescribeEnd(subnet, from)},
                                     {"to", DescribeEnd(subnet, to)},
                                     {"lid", lid},
                                     {"cause", cause}});
  }
  result["credit_loop"] = Json::array();
  for (const auto& [port, lane] : found.check.loop) {
    result["credit_loop"].push_back({{"from", DescribeEnd(subnet, port)},
                                     {"to", DescribeEnd(subnet, subnet.ports[port].peer)},
                                     {"lane", lane}});
  }
  result["loops_on_level_0"] = found.loops_on_level_zero;
}

void PrintFindings(const Subnet& subnet, const RouteFindings& found) {
  const RouteCheck& check = found.check;
  absl::PrintF("Service levels: %s\n%d of %d pairs of ports are unreachable\n", found.levels,
               check.unreachable, check.pairs);
  for (const auto& [from, to, lid, cause] : check.examples) {
    absl::PrintF("  %s to %s, LID %d: %s\n", subnet.NameOf(from), subnet.NameOf(to), lid, cause);
  }
  if (check.unreachable > check.examples.size())
    absl::PrintF("  and %d more\n", check.unreachable - check.examples.size());
  if (check.unreachable_switches != 0) {
    absl::PrintF("%d pairs with a switch's own LID are unreachable, which no data needs\n",
                 check.unreachable_switches);
  }
  if (check.loop.empty()) {
    absl::PrintF("No credit loop\n");
  } else {
    absl::PrintF("A credit loop of %d links, each of which waits for the next:\n",
                 check.loop.size());
  }
  for (const auto& [port, lane] : check.loop) {
    absl::PrintF("  %s -> %s, lane %d\n", subnet.NameOf(port),
                 subnet.NameOf(subnet.ports[port].peer), lane);
  }
  if (found.loops_on_level_zero) {
    absl::PrintF("Programs that take level 0 without asking the administrator would make one\n");
  }
}

absl::Status TellFindings(const Subnet& subnet, const RouteFindings& found, bool json,
                          Json& result) {
  FillFindings(subnet, found, result);
  if (!json) PrintFindings(subnet, found);
  fflush(stdout);
  std::vector<std::string> faults;
  if (found.check.unreachable != 0)
    faults.push_back(absl::StrFormat("%d unreachable pairs", found.check.unreachable));
  if (!found.check.loop.empty()) faults.emplace_back("a credit loop");
  if (faults.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError("the routes have " + absl::StrJoin(faults, " and "));
}

}  // namespace

absl::Status RunFabricCheck(const std::optional<std::string>& name, const EmulatorOptions& options,
                            const std::optional<std::string>& tables, bool json, Json& result) {
  if (name) {
    WICK_ASSIGN_OR_RETURN(const SharedFabric fabric, SharedFabric::Find(*name));
    WICK_ASSIGN_OR_RETURN(const auto subnet, emu::internal::SharedSubnet::Map(fabric.service()));
    if (!subnet)
      return absl::FailedPreconditionError("it has no topology, and so no tables to check");
    return TellFindings(*subnet, CheckRunning(fabric, *subnet), json, result);
  }
  if (!options.topology) return absl::InvalidArgumentError("give a fabric's name, or --topology");
  emu::internal::OwnedSubnet subnet(*options.topology);
  StartManager(*subnet, options.lmc);
  if (!tables) return TellFindings(*subnet, CheckAnyLevel(*subnet), json, result);
  WICK_ASSIGN_OR_RETURN(const PathLevels levels, LoadTables(*subnet, *tables));
  return TellFindings(*subnet, CheckLevels(*subnet, levels), json, result);
}

}  // namespace wick::tool
