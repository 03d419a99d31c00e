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

using internal::kMostPorts;

constexpr size_t kLongestNodeName = 63;
// With these, reading any file takes under a gigabyte.
constexpr size_t kMostNodes = Topology::kMaxLids;
constexpr char kHeading[] = "# Topology file: generated on";

// What ibnetdiscover and its libraries print while they work.
bool IsToolsRemark(absl::string_view line) {
  const absl::string_view first = line.substr(0, line.find(' '));
  return absl::StartsWith(line, "ibwarn:") || absl::StartsWith(line, "ibdebug:") ||
         absl::StartsWith(line, "DR path ") ||
         (absl::StrContains(first, ".c:") && absl::EndsWith(first, ";"));
}

// Such as "4xHDR", or with question marks where ibnetdiscover did not know a part.
bool LooksLikeRate(absl::string_view word) {
  const size_t x = word.find_first_not_of("0123456789");
  return absl::StartsWith(word, "??") ||
         (x != 0 && word[0] != '0' && x < word.size() - 1 && absl::ascii_tolower(word[x]) == 'x');
}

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
  absl::string_view Word() {
    Take("");
    const absl::string_view word = rest.substr(0, rest.find_first_of(" \t"));
    rest.remove_prefix(word.size());
    return word;
  }
  std::optional<std::string> Quoted() { return Take("\"") ? Until('"') : std::nullopt; }

  absl::string_view rest;
};

class TopologyParser {
 public:
  using Warn = std::function<void(const std::string&)>;
  TopologyParser(const std::string& file, const Warn& warn) : file_(file), warn_(warn) {}

  absl::StatusOr<Topology> Parse(absl::string_view text) && {
    absl::ConsumePrefix(&text, "\xef\xbb\xbf");
    const char newline = absl::StrContains(text, '\n') ? '\n' : '\r';
    // With its debugging on, ibnetdiscover prints all sorts of things before its heading.
    const size_t heading = text.find(kHeading);
    for (const absl::string_view line : absl::StrSplit(text, newline)) {
      ++line_;
      std::string clean(line);
      std::ranges::replace_if(clean, absl::ascii_iscntrl, ' ');
      absl::StripAsciiWhitespace(&clean);
      const bool is_before_heading =
          heading != absl::string_view::npos && line.data() < text.data() + heading;
      const absl::Status read = ReadLine({clean});
      if (read.ok()) continue;
      if (!IsToolsRemark(clean) && !(is_before_heading && topology_.nodes.empty())) return read;
      Note(remarks_, "ibnetdiscover's own remark is skipped, and the dump may be incomplete");
    }
    for (const Cable& cable : cables_) WICK_RETURN_IF_ERROR(Connect(cable));
    for (const Warning* each : {&remarks_, &unknown_rates_, &plain_rates_, &lowered_rates_}) {
      if (each->count == 1) warn_(each->first);
      if (each->count > 1)
        warn_(absl::StrFormat("%s (and %d more like it)", each->first, each->count - 1));
    }
    if (std::ranges::none_of(topology_.nodes, &Topology::Node::is_adapter)) {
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
  enum class Kind : uint8_t { kAdapter, kSwitch, kRouter };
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

  // Only one warning of each kind is printed, since a large dump may have thousands.
  struct Warning {
    std::string first;
    size_t count = 0;
  };

  void Note(Warning& kind, const std::string& text) const {
    if (++kind.count == 1) kind.first = absl::StrFormat("%s:%d: %s", file_, line_, text);
  }

  template <class... Args>
  absl::Status Error(const absl::FormatSpec<Args...>& cause, const Args&... args) const {
    return absl::InvalidArgumentError(
        absl::StrFormat("%s:%d: %s", file_, line_, absl::StrFormat(cause, args...)));
  }

  absl::Status ReadLine(LineCursor line) {
    if (line.rest.empty() || line.Take("#")) return absl::OkStatus();
    if (line.rest[0] == '[') return ReadCable(line);
    if (line.Take("switchguid") || line.Take("caguid") || line.Take("hcaguid") ||
        line.Take("rtguid")) {
      next_guid_ = line.Take("=") ? line.Number(16).value_or(0) : 0;
      return next_guid_ != 0 ? absl::OkStatus() : Error("expected = and a GUID in hexadecimal");
    }
    // What else ibnetdiscover prints says nothing of the wiring.
    for (const char* word :
         {"vendid", "devid", "sysimgguid", "chassis", "non-chassis", "hostname"}) {
      if (line.Take(word)) return absl::OkStatus();
    }
    const absl::string_view kind = LineCursor(line).Word();
    LineCursor numbers = {line.rest.substr(kind.size())};
    // A line of `ibnetdiscover --ports` has a LID and a port where a node's has its name.
    if ((kind == "SW" || kind == "CA" || kind == "RT") && numbers.Number() && numbers.Number()) {
      return ReadPortsLine(line);
    }
    if (line.Take("rt") || line.Take("router")) return ReadNode(line, Kind::kRouter);
    if (line.Take("switch")) return ReadNode(line, Kind::kSwitch);
    if (line.Take("hca") || line.Take("ca")) return ReadNode(line, Kind::kAdapter);
    return Error("expected Switch, Ca, Hca, Rt, a GUID or a [port], not '%s'",
                 absl::CHexEscape(line.rest.substr(0, 30)));
  }

  absl::Status ReadNode(LineCursor line, Kind kind) {
    if (line.Take(":")) {
      return Error(
          "this is a list of nodes without their links; run ibnetdiscover without --list and its "
          "like");
    }
    const uint64_t ports = line.Number().value_or(0);
    const std::string name = line.Quoted().value_or("");
    if (ports == 0 || ports > internal::kMaxNodePorts || name.empty() ||
        name.size() > kLongestNodeName) {
      return Error("expected 1 to %d ports, and then a name of up to %d bytes in quotes",
                   internal::kMaxNodePorts, kLongestNodeName);
    }
    // A router is in the dump of each of its subnets, and the file may hold several of those.
    if (const auto known = by_name_.find(name); known != by_name_.end() && kind == Kind::kRouter &&
                                                topology_.nodes[known->second].is_router) {
      current_ = known->second;
      next_guid_ = 0;
      return GivePorts(topology_.nodes[current_], ports);
    }
    // A description may hold quotes of its own.
    const size_t end = line.Take("#") && line.Take("\"") ? line.rest.rfind('"') : std::string::npos;
    WICK_RETURN_IF_ERROR(
        AddNode({kind == Kind::kSwitch,
                 name,
                 end != std::string::npos ? std::string(line.rest.substr(0, end)) : name,
                 std::exchange(next_guid_, 0),
                 {},
                 kind == Kind::kRouter}));
    return GivePorts(topology_.nodes.back(), ports);
  }

  absl::Status AddNode(Topology::Node node) {
    const auto index = static_cast<uint32_t>(topology_.nodes.size());
    if (index == kMostNodes) return Error("a topology has at most %d nodes", kMostNodes);
    if (!by_name_.emplace(node.name, index).second) {
      return Error("\"%s\" is defined twice", node.name);
    }
    by_lower_name_.emplace(absl::AsciiStrToLower(node.name), index);
    topology_.nodes.push_back(std::move(node));
    current_ = index;
    return ClaimGuid(topology_.nodes.back().guid, {index, 0});
  }

  absl::Status GivePorts(Topology::Node& node, size_t count) {
    if (count < node.ports.size()) return absl::OkStatus();
    ports_ += count + 1 - std::max<size_t>(node.ports.size(), 1);
    if (ports_ > kMostPorts) return Error("a topology has at most %d ports in all", kMostPorts);
    node.ports.resize(count + 1);
    return absl::OkStatus();
  }

  // "SW 3 1 0x10 4x EDR - CA 1 1 0x21 ( 'leaf' - 'one' )", or for a port with no cable, the first
  // part and a description. It names ports and not nodes, so each port of an adapter becomes one.
  absl::Status ReadPortsLine(LineCursor line) {
    const size_t open = line.rest.find('\''), close = line.rest.rfind('\'');
    const std::vector<std::string> descriptions =
        absl::StrSplit(open < close ? line.rest.substr(open + 1, close - open - 1) : "",
                       absl::MaxSplits("' - '", 1));
    WICK_ASSIGN_OR_RETURN(const PortId near, ReadReportedPort(line, descriptions.front()));
    std::string rate(line.Word());
    rate += std::string(line.Word());
    if (!line.Take("-")) return absl::OkStatus();
    WICK_ASSIGN_OR_RETURN(const PortId far, ReadReportedPort(line, descriptions.back()));
    WICK_ASSIGN_OR_RETURN(const auto known, ReadRate(rate));
    return AddCable(
        {line_, near.first, {near.second}, {far.second}, topology_.nodes[far.first].name, known});
  }

  absl::StatusOr<PortId> ReadReportedPort(LineCursor& line, const std::string& description) {
    const absl::string_view kind = line.Word();
    const auto lid = line.Number(), port = line.Number(), guid = line.Number(16);
    if (!lid || !port || !guid || *port == 0 || *port > internal::kMaxNodePorts) {
      return Error("expected SW, CA or RT, a LID, a port from 1 to %d and a GUID",
                   internal::kMaxNodePorts);
    }
    const std::string name = absl::StrFormat("%s-%016x",
                                             kind == "SW"   ? "S"
                                             : kind == "RT" ? "R"
                                                            : "H",
                                             *guid);
    if (!by_name_.contains(name)) {
      WICK_RETURN_IF_ERROR(AddNode({kind == "SW", name, description, *guid, {}, kind == "RT"}));
    }
    const uint32_t index = by_name_.at(name);
    WICK_RETURN_IF_ERROR(GivePorts(topology_.nodes[index], *port));
    return PortId(index, *port);
  }

  // Reads the rate from a link's comment, in which it follows the description.
  absl::StatusOr<std::optional<LinkRate>> ReadRate(absl::string_view comment) {
    comment.remove_prefix(comment.rfind('"') + 1);
    std::optional<LinkRate> rate;
    for (const absl::string_view word : absl::StrSplit(comment, ' ', absl::SkipEmpty())) {
      if (!LooksLikeRate(word)) continue;
      rate = internal::ParseRate(std::string(word));
      if (!rate) {
        Note(unknown_rates_,
             absl::StrFormat("the rate '%s' is unknown, and is ignored", word.substr(0, 30)));
      } else if (absl::EndsWithIgnoreCase(word, "fdr10")) {
        Note(plain_rates_, "FDR10 runs as QDR");
      }
    }
    return rate;
  }

  absl::Status AddCable(Cable cable) {
    if (cables_.size() == kMostPorts)
      return Error("a topology has at most %d ports in all", kMostPorts);
    cables_.push_back(std::move(cable));
    return absl::OkStatus();
  }

  // A port's number, or the label of a split or twin port: PORT/HALF on a Quantum, and
  // ASIC/CAGE/PORT or ASIC/CAGE/PORT/HALF on a Quantum-2. Each is a port with a number of its own.
  static std::optional<uint64_t> ReadPortNumber(LineCursor& line) {
    std::vector<uint64_t> parts;
    do {
      const auto part = line.Number();
      if (!part) return std::nullopt;
      parts.push_back(*part);
    } while (line.Take("/"));
    if (parts.size() == 1) return parts[0];
    if (parts.size() > 4 || (parts.size() > 2 && parts[0] != 1)) return std::nullopt;
    const size_t cage = parts.size() > 2 ? 1 : 0;
    uint64_t number = parts[cage];
    for (const uint64_t half : std::span(parts).subspan(cage + 1)) {
      if (number - 1 >= internal::kMaxNodePorts || half - 1 >= 2) return std::nullopt;
      number = 2 * (number - 1) + half;
    }
    return number;
  }

  static std::optional<End> ReadEnd(LineCursor& line) {
    const auto port = line.Take("[") ? ReadPortNumber(line) : std::nullopt;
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
    if (!rate) {
      WICK_ASSIGN_OR_RETURN(rate, ReadRate(line.rest));
    }
    return AddCable({line_, current_, *near, *far, *peer, rate});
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
      if (!is_first && port.rate != *cable.rate &&
          PortId(index, end.port) == PortId(cable.node, cable.near.port)) {
        Note(lowered_rates_,
             absl::StrFormat("line %d makes this link %s, not %s, so it takes the lower rate",
                             rated->second, internal::RateName(port.rate),
                             internal::RateName(*cable.rate)));
      }
      if (is_first || cable.rate->signal_gbps() < port.rate.signal_gbps()) port.rate = *cable.rate;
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
  const Warn& warn_;
  Warning remarks_, unknown_rates_, plain_rates_, lowered_rates_;
  size_t ports_ = 0;
  uint32_t line_ = 0;
  uint32_t current_ = 0;  // The node whose links are being listed.
  uint64_t next_guid_ = 0;
  Topology topology_;
  std::vector<Cable> cables_;
  std::map<std::string, uint32_t> by_name_, by_lower_name_;
  std::map<uint64_t, PortId> guids_;
  std::map<PortId, uint32_t> listed_at_, wired_at_, rated_at_;
};

}  // namespace

absl::StatusOr<Topology> Topology::Parse(std::string_view text, const std::string& file) {
  return Parse(text, file,
               [](const std::string& warning) { absl::FPrintF(stderr, "wick: %s\n", warning); });
}

absl::StatusOr<Topology> Topology::Parse(std::string_view text, const std::string& file,
                                         const std::function<void(const std::string&)>& warn) {
  return TopologyParser(file, warn).Parse({text.data(), text.size()});
}

}  // namespace wick::emu
