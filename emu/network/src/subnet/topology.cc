// Loads topologies, and prints them.
#include <fstream>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "subnet/topology_rules.h"
#include "wick/node_address.h"

namespace wick::emu {

bool internal::IsAggregationNode(std::string_view description) {
  return absl::StrContains(absl::AsciiStrToLower(std::string(description)), "aggregation node");
}

absl::Status internal::CheckLidCount(uint64_t lids) {
  if (lids <= Topology::kMaxLids) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "it needs at least %d LIDs, and a subnet has only %d", lids, Topology::kMaxLids));
}

void internal::AssignGuids(Topology& topology) {
  constexpr uint64_t kSwitchGuids = 1 << 20, kPortStep = 1 << 24;
  std::set<uint64_t> taken;
  for (const Topology::Node& node : topology.nodes) {
    taken.insert(node.guid);
    for (const Topology::Port& port : node.ports) taken.insert(port.guid);
  }
  const auto take = [&](uint64_t guid) {
    while (!taken.insert(guid).second) guid += kPortStep;
    return guid;
  };
  uint32_t adapters = 0, switches = 0;
  for (Topology::Node& node : topology.nodes) {
    const uint32_t number = node.is_adapter() ? ++adapters : kSwitchGuids + ++switches;
    if (node.guid == 0) node.guid = take(wick::internal::NodeGuid(number));
    // The first wired port gets the node's own GUID, unless another port has been given it.
    bool is_free = std::ranges::count(node.ports, node.guid, &Topology::Port::guid) == 0;
    for (Topology::Port& port : node.ports) {
      if (node.is_switch) port.guid = node.guid;
      if (port.guid != 0 || port.peer == Topology::kUnwired) continue;
      port.guid = std::exchange(is_free, false) ? node.guid : take(node.guid + kPortStep);
    }
  }
}

absl::StatusOr<Topology> Topology::Load(const std::string& source) {
  if (auto made = internal::Generate(source)) {
    if (made->ok()) return *std::move(made);
    return absl::InvalidArgumentError(absl::StrFormat("%s: %s", source, made->status().message()));
  }
  std::ifstream file(source);
  if (file) file.peek();  // A folder opens, and fails only when it is read.
  if (!file.is_open() || file.bad()) {
    const int error = errno;
    return absl::ErrnoToStatus(
        error, absl::StrFormat("a topology is %s or a file, and '%s' cannot be read",
                               internal::kGenerators, source));
  }
  // Several times the listing of the largest subnet. A device or a pipe may never end.
  constexpr size_t kLargestFile = 128 << 20;
  std::string text;
  for (char block[1 << 16]; file.read(block, sizeof(block)).gcount() > 0;) {
    if (text.size() >= kLargestFile) {
      return absl::InvalidArgumentError(source + ": it is over 128 MiB, so it is not a topology");
    }
    text.append(block, file.gcount());
  }
  return Parse(text, source);
}

std::vector<uint32_t> Topology::Hosts() const {
  std::vector<uint32_t> hosts;
  uint32_t number = 0;
  for (const Node& node : nodes) {
    if (!node.is_adapter()) continue;
    ++number;
    const auto is_wired = [](const Port& port) { return port.peer != kUnwired; };
    if (std::ranges::any_of(node.ports, is_wired) &&
        !internal::IsAggregationNode(node.description)) {
      hosts.push_back(number);
    }
  }
  return hosts;
}

std::string Topology::ToText() const {
  std::string text;
  for (const Node& node : nodes) {
    const std::string kind = node.is_switch ? "Switch" : node.is_router ? "Rt" : "Ca";
    absl::StrAppendFormat(&text, "%sguid=%#x\n%s\t%d \"%s\"\t\t# \"%s\"\n",
                          absl::AsciiStrToLower(kind), node.guid, kind, node.ports.size() - 1,
                          node.name, node.description);
    for (size_t number = 1; number < node.ports.size(); ++number) {
      const Port& port = node.ports[number];
      if (port.peer == kUnwired) continue;
      absl::StrAppendFormat(&text, "[%d]%s\t\"%s\"[%d]%s\n", number,
                            node.is_switch ? "" : absl::StrFormat("(%x)", port.guid),
                            nodes[port.peer].name, port.peer_port,
                            port.takes_model_rate ? "" : "\t\t# " + internal::RateName(port.rate));
    }
    text += '\n';
  }
  return text;
}

std::string Topology::ToGraphviz() const {
  std::string text = "graph subnet {\n";
  for (size_t i = 0; i < nodes.size(); ++i) {
    absl::StrAppendFormat(
        &text, "  n%d [label=\"%s\", shape=%s];\n", i,
        absl::StrReplaceAll(nodes[i].description, {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}}),
        nodes[i].is_switch   ? "box"
        : nodes[i].is_router ? "diamond"
                             : "ellipse");
    for (size_t number = 1; number < nodes[i].ports.size(); ++number) {
      const Port& port = nodes[i].ports[number];
      if (std::pair<size_t, size_t>(port.peer, port.peer_port) > std::pair(i, number)) continue;
      absl::StrAppendFormat(&text, "  n%d -- n%d [taillabel=%d, headlabel=%d, label=\"%s\"];\n", i,
                            port.peer, number, port.peer_port, internal::RateName(port.rate));
    }
  }
  return text + "}\n";
}

}  // namespace wick::emu
