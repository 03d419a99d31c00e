// wick fabric status.
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "fabric_commands.h"
#include "wick/internal/shared_fabric/fabric_memory.h"
#include "wick/internal/shared_fabric/launcher.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

using emu::internal::Message;

// Sums the counters of all its functions and cables.
absl::StatusOr<Json> CountNode(const SharedFabric& fabric,
                               const emu::internal::FabricMemory& memory, uint32_t node) {
  std::map<std::string, uint64_t> sums;
  for (uint32_t index = 0; index < internal::kPortIndexes; ++index) {
    const uint32_t port_id = internal::PortId(node, index);
    if (index != 0 && !memory.directory().StationOf(port_id).was_used) continue;
    WICK_ASSIGN_OR_RETURN(const auto count, fabric.service().Call(message::Count{port_id, 0}));
    const bool has_cable = !internal::IsVirtualPortId(port_id) && memory.CheckPort(port_id).ok();
    const emu::internal::Totals& totals = count.totals;
    sums["messages_sent"] += totals.queues.sent;
    sums["messages_received"] += totals.queues.received;
    sums["page_faults"] += totals.page_faults;
    sums["page_faults_resumed"] += totals.page_faults_resumed;
    sums["tag_matches"] += totals.tag_matches;
    for (const auto& [path, value] :
         totals.ByName(has_cable ? memory.CableOf(port_id).counters() : emu::CableCounters())) {
      sums[fs::path(path).filename()] += value;
    }
  }
  return sums;
}

absl::StatusOr<Json> DescribeFabric(const std::string& name) {
  using Reply = message::Describe::Reply;
  WICK_ASSIGN_OR_RETURN(const SharedFabric fabric, SharedFabric::Find(name));
  WICK_ASSIGN_OR_RETURN(const Message reply,
                        fabric.service().Exchange(Message::Of(message::Describe{})));
  const auto description = reply.Body<Reply>();
  WICK_ASSIGN_OR_RETURN(const auto memory, emu::internal::FabricMemory::Map(fabric.service()));
  emu::internal::Directory& directory = memory->directory();
  std::map<uint32_t, Json> processes;
  for (Bytes rest = reply.Tail<Reply>(); rest.size() >= sizeof(message::MemberInfo);
       rest = rest.subspan(sizeof(message::MemberInfo))) {
    const auto member = fw::Load<message::MemberInfo>(rest.data());
    WICK_ASSIGN_OR_RETURN(const Gid address, directory.AddressOf(member.port_id));
    processes[internal::NodeOfPortId(member.port_id)].push_back(
        {{"pid", member.pid},
         {"name", std::string(member.name)},
         {"address", FormatGid(address)},
         {"guest", member.is_guest != 0},
         {"qps", member.qps},
         {"listens", member.listens != 0 ? Json(member.listens) : Json()}});
  }
  Json nodes = Json::array();
  for (uint32_t node = 1; node <= directory.nodes; ++node) {
    if (!directory.HasJoined(node)) continue;
    WICK_ASSIGN_OR_RETURN(const Json counters, CountNode(fabric, *memory, node));
    nodes.push_back({{"node", node},
                     {"address", FormatGid(NodeGid(node))},
                     {"processes", processes.contains(node) ? processes[node] : Json::array()},
                     {"counters", counters}});
  }
  WICK_ASSIGN_OR_RETURN(const auto tallies, fabric.ReadTallies(0));
  return Json{{"name", name},
              {"link", LinkName(description.link)},
              {"persistent", description.persistent},
              {"service_pid", description.pid},
              {"faults", tallies.faults},
              {"nodes", nodes}};
}

void Print(const Json& fabric) {
  absl::PrintF("fabric %s: link %s, service %d, %s\n", fabric["name"].get<std::string>(),
               fabric["link"].get<std::string>(), fabric["service_pid"].get<int>(),
               fabric["persistent"] ? "up until 'wick fabric down'" : "leaves with its last user");
  for (const auto& [fault, count] : fabric["faults"].items())
    absl::PrintF("  fault %s has fired %d times\n", fault, count.get<uint64_t>());
  for (const Json& node : fabric["nodes"]) {
    absl::PrintF("  node %d (%s)\n", node["node"].get<int>(), node["address"].get<std::string>());
    for (const Json& process : node["processes"]) {
      absl::PrintF(
          "    %s %d (%s): %d QPs%s\n", process["guest"] ? "guest" : "process",
          process["pid"].get<int>(), process["name"].get<std::string>(), process["qps"].get<int>(),
          process["listens"].is_null() ? ""
                                       : ", listens on rdma_cm port " + process["listens"].dump());
    }
    for (const auto& [name, value] : node["counters"].items()) {
      if (value != 0) absl::PrintF("    %-28s %d\n", name, value.get<uint64_t>());
    }
  }
}

}  // namespace

absl::Status RunFabricTopology(const std::string& name, bool for_graphviz, bool json,
                               Json& result) {
  WICK_ASSIGN_OR_RETURN(const SharedFabric fabric, SharedFabric::Find(name));
  WICK_ASSIGN_OR_RETURN(const auto subnet, emu::internal::SharedSubnet::Map(fabric.service()));
  if (!subnet)
    return absl::FailedPreconditionError(
        "an Ethernet fabric has a topology only if 'wick fabric up' is given one");
  const emu::Topology topology = subnet->ToTopology();
  const std::string text = for_graphviz ? topology.ToGraphviz() : topology.ToText();
  result["topology"] = text;
  if (!json) absl::PrintF("%s", text);
  return absl::OkStatus();
}

absl::Status RunFabricStatus(const std::optional<std::string>& name, bool json, Json& result) {
  if (name) {
    WICK_ASSIGN_OR_RETURN(const Json fabric, DescribeFabric(*name));
    result.update(fabric);
    if (!json) Print(fabric);
    return absl::OkStatus();
  }
  WICK_ASSIGN_OR_RETURN(const std::vector<std::string> names, SharedFabric::Names());
  Json& fabrics = result["fabrics"] = Json::array();
  for (const std::string& each : names) {
    const absl::StatusOr<Json> fabric = DescribeFabric(each);
    // It may have left since.
    if (absl::IsNotFound(fabric.status()) || absl::IsUnavailable(fabric.status())) continue;
    WICK_RETURN_IF_ERROR(fabric.status());
    fabrics.push_back(*fabric);
    if (!json) Print(*fabric);
  }
  if (!json && fabrics.empty()) absl::PrintF("No fabric is up.\n");
  return absl::OkStatus();
}

}  // namespace wick::tool
