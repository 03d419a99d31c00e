// Generates topologies, and prints them.
#include <fstream>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "subnet/topology_rules.h"
#include "wick/internal/network/rails.h"
#include "wick/node_address.h"
#include "wick/status_macros.h"

namespace wick::emu {
namespace {

class Generator {
 public:
  Generator(uint32_t hosts, std::optional<LinkRate> rate) : hosts_(hosts), rate_(rate) {}

  absl::StatusOr<Topology> Star() && {
    if (hosts_ > internal::kMaxNodePorts) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "a switch has at most %d ports; use fat-tree:%d", internal::kMaxNodePorts, hosts_));
    }
    Add("node", hosts_, 1);
    const uint32_t hub = Add("switch", 1, hosts_);
    for (uint32_t host = 0; host < hosts_; ++host) Wire(host, 0, hub, host);
    return std::move(topology_);
  }

  // Three levels of the smallest switches that will do, and only the pods that hold hosts.
  absl::StatusOr<Topology> FatTree() && {
    uint32_t half = 1;
    while (2 * half * half * half < hosts_) ++half;
    const uint32_t cores = half * half, edges = (hosts_ + cores - 1) / cores * half;
    WICK_RETURN_IF_ERROR(internal::CheckLidCount(hosts_ + 2 * edges + cores));
    Add("node", hosts_, 1);
    const uint32_t leaf = Add("leaf", edges, 2 * half), spine = Add("spine", edges, 2 * half);
    const uint32_t core = Add("core", cores, 2 * half);
    for (uint32_t host = 0; host < hosts_; ++host) Wire(host, 0, leaf + host / half, host % half);
    for (uint32_t i = 0; i < edges; ++i) {
      const uint32_t pod = i / half, place = i % half;
      for (uint32_t up = 0; up < half; ++up) {
        Wire(leaf + i, half + up, spine + pod * half + up, place);
        Wire(spine + i, half + up, core + place * half + up, pod);
      }
    }
    return std::move(topology_);
  }

  Topology Rails(uint32_t rails) && {
    Add("node", hosts_, rails);
    const uint32_t rail = Add("rail", rails, hosts_ + 1), spine = Add("spine", 1, rails);
    for (uint32_t i = 0; i < rails; ++i) {
      Wire(rail + i, hosts_, spine, i);
      for (uint32_t host = 0; host < hosts_; ++host) {
        Wire(host, i, rail + i, host);
        topology_.nodes[host].guid = wick::internal::NodeGuid(host + 1);
        topology_.nodes[host].ports[i + 1].guid =
            wick::internal::NodeGuid(wick::internal::PortId(host + 1, i));
      }
    }
    return std::move(topology_);
  }

 private:
  // Gives the index of the first.
  uint32_t Add(const char* kind, uint32_t count, uint32_t ports) {
    const auto first = static_cast<uint32_t>(topology_.nodes.size());
    for (uint32_t i = 1; i <= count; ++i) {
      const std::string name = absl::StrFormat("%s%d", kind, i);
      topology_.nodes.push_back(
          {first != 0, name, name, 0, std::vector<Topology::Port>(ports + 1)});
    }
    return first;
  }

  // Sockets count from 0.
  void Wire(uint32_t a, uint32_t a_socket, uint32_t b, uint32_t b_socket) {
    const LinkRate rate = rate_.value_or(LinkRate{});
    topology_.nodes[a].ports[a_socket + 1] = {b, static_cast<uint8_t>(b_socket + 1), rate, 0,
                                              !rate_};
    topology_.nodes[b].ports[b_socket + 1] = {a, static_cast<uint8_t>(a_socket + 1), rate, 0,
                                              !rate_};
  }

  const uint32_t hosts_;
  const std::optional<LinkRate> rate_;
  Topology topology_;
};

absl::StatusOr<Topology> Generate(const std::vector<std::string>& words, bool is_star) {
  uint64_t hosts = 0;
  const auto rate = words.size() > 2 ? internal::ParseRate(words[2]) : std::nullopt;
  if (words.size() > 3 || !absl::SimpleAtoi(words[1], &hosts) || hosts == 0 ||
      (words.size() > 2 && !rate)) {
    return absl::InvalidArgumentError(
        "give a number of hosts from 1 up, and perhaps a rate, as in " + words[0] + ":16:4xHDR");
  }
  WICK_RETURN_IF_ERROR(internal::CheckLidCount(hosts));
  Generator generator(hosts, rate);
  WICK_ASSIGN_OR_RETURN(Topology topology,
                        is_star ? std::move(generator).Star() : std::move(generator).FatTree());
  internal::AssignGuids(topology);
  return topology;
}

}  // namespace

Topology internal::Rails(uint32_t ports_of_host) {
  // Each rail's switch needs one port for the spine.
  Topology topology = Generator(kMaxNodePorts - 1, std::nullopt).Rails(ports_of_host);
  AssignGuids(topology);
  return topology;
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
    const uint32_t number = node.is_switch ? kSwitchGuids + ++switches : ++adapters;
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
  const std::vector<std::string> words = absl::StrSplit(absl::AsciiStrToLower(source), ':');
  if (words.size() > 1 && (words[0] == "star" || words[0] == "fat-tree")) {
    absl::StatusOr<Topology> made = Generate(words, words[0] == "star");
    if (made.ok()) return made;
    return absl::InvalidArgumentError(absl::StrFormat("%s: %s", source, made.status().message()));
  }
  std::ifstream file(source);
  if (file) file.peek();  // A folder opens, and fails only when it is read.
  if (!file.is_open() || file.bad()) {
    return absl::ErrnoToStatus(
        errno, "a topology is star:N, fat-tree:N or a file, and '" + source + "' cannot be read");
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
    if (node.is_switch) continue;
    ++number;
    const auto is_wired = [](const Port& port) { return port.peer != kUnwired; };
    if (std::ranges::any_of(node.ports, is_wired) &&
        !absl::StrContains(absl::AsciiStrToLower(node.description), "aggregation node")) {
      hosts.push_back(number);
    }
  }
  return hosts;
}

std::string Topology::ToText() const {
  std::string text;
  for (const Node& node : nodes) {
    absl::StrAppendFormat(&text, "%sguid=%#x\n%s\t%d \"%s\"\t\t# \"%s\"\n",
                          node.is_switch ? "switch" : "ca", node.guid,
                          node.is_switch ? "Switch" : "Ca", node.ports.size() - 1, node.name,
                          node.description);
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
        nodes[i].is_switch ? "box" : "ellipse");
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
