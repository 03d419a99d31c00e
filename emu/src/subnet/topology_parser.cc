// Reads the topology files of ibsim and ibnetdiscover.
#include <charconv>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "subnet/topology_rules.h"
#include "wick/status_macros.h"

namespace wick::emu {
namespace {

constexpr size_t kLongestNodeName = 63;

// The rest of a line. Spaces before each part are skipped.
struct LineCursor {
  bool Take(absl::string_view word) {
    rest = absl::StripLeadingAsciiWhitespace(rest);
    if (!absl::StartsWithIgnoreCase(rest, word)) return false;
    rest.remove_prefix(word.size());
    return true;
  }
  std::optional<uint64_t> Number(int base = 10) {
    Take(base == 16 ? "0x" : "");
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(rest.begin(), rest.end(), value, base);
    rest.remove_prefix(end - rest.begin());
    return error == std::errc() ? std::optional(value) : std::nullopt;
  }
  std::optional<std::string> Until(char end) {
    const size_t size = rest.find(end);
    if (size == absl::string_view::npos) return std::nullopt;
    return std::string(std::exchange(rest, rest.substr(size + 1)).substr(0, size));
  }
  std::optional<std::string> Quoted() { return Take("\"") ? Until('"') : std::nullopt; }

  absl::string_view rest;
};

class TopologyParser {
 public:
  explicit TopologyParser(const std::string& file) : file_(file) {}

  absl::StatusOr<Topology> Parse(absl::string_view text) && {
    absl::ConsumePrefix(&text, "\xef\xbb\xbf");
    const char newline = absl::StrContains(text, '\n') ? '\n' : '\r';
    for (const absl::string_view line : absl::StrSplit(text, newline)) {
      ++line_;
      WICK_RETURN_IF_ERROR(ReadLine({absl::StripAsciiWhitespace(line)}));
    }
    for (const Cable& cable : cables_) WICK_RETURN_IF_ERROR(Connect(cable));
    if (std::ranges::all_of(topology_.nodes, &Topology::Node::is_switch)) {
      return absl::InvalidArgumentError(file_ + ": it has no adapter");
    }
    uint64_t lids = 0;
    for (const Topology::Node& node : topology_.nodes) {
      const auto unwired =
          std::ranges::count(node.ports, Topology::kUnwired, &Topology::Port::peer);
      lids += node.is_switch ? 1 : node.ports.size() - unwired;
    }
    if (const absl::Status fits = internal::CheckLidCount(lids); !fits.ok()) {
      return absl::InvalidArgumentError(absl::StrFormat("%s: %s", file_, fits.message()));
    }
    internal::AssignGuids(topology_);
    return std::move(topology_);
  }

 private:
  using PortId = std::pair<uint32_t, uint64_t>;
  struct End {
    uint64_t port = 0, guid = 0;
  };
  struct Cable {
    uint32_t line, node;
    End near, far;
    std::string peer;
    std::optional<LinkRate> rate;
  };

  template <class... Args>
  absl::Status Error(const absl::FormatSpec<Args...>& cause, const Args&... args) const {
    return absl::InvalidArgumentError(
        absl::StrFormat("%s:%d: %s", file_, line_, absl::StrFormat(cause, args...)));
  }

  absl::Status ReadLine(LineCursor line) {
    if (line.rest.empty() || line.Take("#")) return absl::OkStatus();
    if (line.rest[0] == '[') return ReadCable(line);
    if (line.Take("switchguid") || line.Take("caguid") || line.Take("hcaguid")) {
      next_guid_ = line.Take("=") ? line.Number(16).value_or(0) : 0;
      return next_guid_ != 0 ? absl::OkStatus() : Error("expected = and a GUID in hexadecimal");
    }
    // What else ibnetdiscover prints says nothing of the wiring.
    for (const char* word :
         {"vendid", "devid", "sysimgguid", "chassis", "non-chassis", "hostname"}) {
      if (line.Take(word)) return absl::OkStatus();
    }
    if (line.Take("switch")) return ReadNode(line, true);
    if (line.Take("hca") || line.Take("ca")) return ReadNode(line, false);
    return Error("expected Switch, Ca, Hca, a GUID or a [port], not '%s'",
                 absl::CHexEscape(line.rest.substr(0, 30)));
  }

  absl::Status ReadNode(LineCursor line, bool is_switch) {
    const uint64_t ports = line.Number().value_or(0);
    const std::string name = line.Quoted().value_or("");
    if (ports == 0 || ports > internal::kMaxNodePorts || name.empty() ||
        name.size() > kLongestNodeName) {
      return Error("expected 1 to %d ports, and then a name of up to %d bytes in quotes",
                   internal::kMaxNodePorts, kLongestNodeName);
    }
    const auto index = static_cast<uint32_t>(topology_.nodes.size());
    if (!by_name_.emplace(name, index).second) return Error("\"%s\" is defined twice", name);
    by_lower_name_.emplace(absl::AsciiStrToLower(name), index);
    const auto description = line.Take("#") ? line.Quoted() : std::nullopt;
    topology_.nodes.push_back({is_switch, name, description.value_or(name),
                               std::exchange(next_guid_, 0),
                               std::vector<Topology::Port>(ports + 1)});
    return ClaimGuid(topology_.nodes.back().guid, {index, 0});
  }

  static std::optional<End> ReadEnd(LineCursor& line) {
    const auto port = line.Take("[") ? line.Number() : std::nullopt;
    if (!port || !line.Take("]")) return std::nullopt;
    if (line.Take("[ext")) line.Until(']');
    if (!line.Take("(")) return End{*port};
    const auto guid = line.Number(16);
    return guid && line.Take(")") ? std::optional(End{*port, *guid}) : std::nullopt;
  }

  absl::Status ReadCable(LineCursor line) {
    if (topology_.nodes.empty()) return Error("a port comes before any node");
    const auto near = ReadEnd(line);
    const auto peer = line.Quoted();
    const auto far = ReadEnd(line);
    if (!near || !peer || !far) return Error("expected a link, as in [1] \"Switch1\"[3]");
    std::optional<LinkRate> rate;
    while (!line.Take("#") && !line.rest.empty()) {
      if (!rate) rate.emplace();
      if (!ReadOption(line, *rate)) {
        return Error("after a link come only w=1, 2, 4, 8 or 12, s=1, 2 or 4, and e=1, 2, 4 or 8");
      }
    }
    // ibnetdiscover ends its comment with the rate.
    const size_t last = line.rest.find_last_of(" \t") + 1;
    if (!rate) rate = internal::ParseRate(std::string(line.rest.substr(last)));
    cables_.push_back(
        {line_, static_cast<uint32_t>(topology_.nodes.size() - 1), *near, *far, *peer, rate});
    return absl::OkStatus();
  }

  static bool ReadOption(LineCursor& line, LinkRate& rate) {
    const char option = absl::ascii_tolower(line.rest[0]);
    line.rest.remove_prefix(1);
    const uint64_t value = line.Take("=") ? line.Number().value_or(0) : 0;
    if (option == 'w') {
      rate.width = value;
      return std::ranges::count(LinkRate::kWidths, value) != 0;
    }
    rate.speed = std::countr_zero(value) + (option == 'e' ? LinkRate::kPlainSpeeds : 0);
    return std::has_single_bit(value) && (option == 's' ? value <= 4 : option == 'e' && value <= 8);
  }

  // A node may share its GUID with one of its own ports.
  absl::Status ClaimGuid(uint64_t guid, PortId by) {
    if (guid == 0) return absl::OkStatus();
    PortId& owner = guids_.emplace(guid, by).first->second;
    if (owner == PortId(by.first, 0)) owner = by;
    if (owner == by) return absl::OkStatus();
    return Error("duplicate GUID %#x, which \"%s\" has already", guid,
                 topology_.nodes[owner.first].name);
  }

  absl::Status Plug(uint32_t index, End end, uint32_t peer, uint64_t peer_port,
                    const Cable& cable) {
    Topology::Node& node = topology_.nodes[index];
    if (end.port == 0 || end.port >= node.ports.size()) {
      return Error("\"%s\" has no port %d", node.name, end.port);
    }
    Topology::Port& port = node.ports[end.port];
    const auto [first, is_new] = wired_at_.emplace(PortId(index, end.port), line_);
    if (!is_new && (port.peer != peer || port.peer_port != peer_port)) {
      return Error("the link's ends disagree: line %d wires \"%s\"[%d] to \"%s\"[%d]",
                   first->second, node.name, end.port, topology_.nodes[port.peer].name,
                   port.peer_port);
    }
    port.peer = peer;
    port.peer_port = peer_port;
    if (cable.rate) {
      const auto [rated, is_first] = rated_at_.emplace(PortId(index, end.port), line_);
      if (!is_first && port.rate != *cable.rate) {
        return Error("the link's ends disagree: line %d makes it %s, not %s", rated->second,
                     internal::RateName(port.rate), internal::RateName(*cable.rate));
      }
      port.rate = *cable.rate;
    }
    port.takes_model_rate = !rated_at_.contains(PortId(index, end.port));
    if (node.is_switch || end.guid == 0) return absl::OkStatus();
    if (port.guid != 0 && port.guid != end.guid) {
      return Error("the link's ends disagree on the GUID of \"%s\"[%d]", node.name, end.port);
    }
    return ClaimGuid(port.guid = end.guid, {index, end.port});
  }

  absl::Status Connect(const Cable& cable) {
    line_ = cable.line;
    auto found = by_name_.find(cable.peer);
    if (found == by_name_.end()) {
      found = by_lower_name_.find(absl::AsciiStrToLower(cable.peer));
      if (found == by_lower_name_.end()) return Error("unknown node \"%s\"", cable.peer);
    }
    const PortId near(cable.node, cable.near.port);
    if (const auto [first, is_new] = listed_at_.emplace(near, line_); !is_new) {
      return Error("\"%s\"[%d] is wired twice, first on line %d", topology_.nodes[cable.node].name,
                   cable.near.port, first->second);
    }
    if (near == PortId(found->second, cable.far.port)) return Error("a port is wired to itself");
    WICK_RETURN_IF_ERROR(Plug(cable.node, cable.near, found->second, cable.far.port, cable));
    return Plug(found->second, cable.far, cable.node, cable.near.port, cable);
  }

  const std::string& file_;
  uint32_t line_ = 0;
  uint64_t next_guid_ = 0;
  Topology topology_;
  std::vector<Cable> cables_;
  std::map<std::string, uint32_t> by_name_, by_lower_name_;
  std::map<uint64_t, PortId> guids_;
  std::map<PortId, uint32_t> listed_at_, wired_at_, rated_at_;
};

}  // namespace

absl::StatusOr<Topology> Topology::Parse(std::string_view text, const std::string& file) {
  return TopologyParser(file).Parse({text.data(), text.size()});
}

}  // namespace wick::emu
