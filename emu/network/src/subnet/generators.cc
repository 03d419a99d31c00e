// Makes topologies from their dimensions. Each is checked before anything is allocated.
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "subnet/topology_rules.h"
#include "wick/internal/network/rails.h"
#include "wick/internal/network/subnet.h"
#include "wick/node_address.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

using Dimensions = std::vector<u32>;

class Generator {
 public:
  // Where a rate is missing, the links take that of the adapters' model.
  struct Rates {
    std::optional<LinkRate> of_hosts, of_switches;
  };

  explicit Generator(const Rates& rates) : rates_(rates) {}

  absl::Status Star(const Dimensions& size) {
    const u32 hosts = size[0];
    if (hosts > kMaxNodePorts) {
      return absl::InvalidArgumentError(
          absl::StrFormat("a switch has at most %d ports; use fat-tree:%d", kMaxNodePorts, hosts));
    }
    AddHostsUnder("switch", 1, hosts, hosts);
    return absl::OkStatus();
  }

  // Three levels of the smallest switches that will do, and only the pods that hold hosts.
  absl::Status FatTree(const Dimensions& size) {
    const u32 hosts = size[0];
    u32 half = 1;
    while (2 * half * half * half < hosts) ++half;
    const u32 cores = half * half, edges = (hosts + cores - 1) / cores * half;
    WICK_RETURN_IF_ERROR(CheckLidCount(hosts + 2 * edges + cores));
    Add("node", hosts, 1);
    const u32 leaf = Add("leaf", edges, 2 * half), spine = Add("spine", edges, 2 * half);
    const u32 core = Add("core", cores, 2 * half);
    for (u32 host = 0; host < hosts; ++host) Wire(host, 0, leaf + host / half, host % half);
    for (u32 i = 0; i < edges; ++i) {
      const u32 pod = i / half, place = i % half;
      for (u32 up = 0; up < half; ++up) {
        Wire(leaf + i, half + up, spine + pod * half + up, place);
        Wire(spine + i, half + up, core + place * half + up, pod);
      }
    }
    return absl::OkStatus();
  }

  absl::Status LeafSpine(const Dimensions& size) {
    const u32 leaves = size[0], spines = size[1], hosts = size[2];
    WICK_RETURN_IF_ERROR(CheckPorts("leaf", hosts + spines));
    WICK_RETURN_IF_ERROR(CheckPorts("spine", leaves));
    WICK_RETURN_IF_ERROR(CheckLidCount(leaves * (hosts + 1) + spines));
    const u32 leaf = AddHostsUnder("leaf", leaves, hosts + spines, hosts);
    const u32 spine = Add("spine", spines, leaves);
    for (u32 i = 0; i < leaves; ++i) {
      for (u32 up = 0; up < spines; ++up) Wire(leaf + i, hosts + up, spine + up, i);
    }
    return absl::OkStatus();
  }

  // The first coordinate changes fastest. After its host, a switch has for each dimension a port
  // onwards and one back. A radix of 2 needs only one of them, and a radix of 1 neither.
  absl::Status Torus(const Dimensions& radixes) {
    u64 switches = 1;
    u32 ports = 1, diameter = 0;
    for (const u32 radix : radixes) {
      WICK_RETURN_IF_ERROR(CheckLidCount(2 * (switches *= radix)));
      ports += std::min(radix - 1, 2U);
      diameter += radix / 2;
    }
    if (diameter + 2 >= kMaxDirectedHops) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "its farthest hosts are %d links apart, and a subnet manager reaches across only %d",
          diameter + 2, kMaxDirectedHops - 1));
    }
    const u32 first = AddHostsUnder("switch", switches, ports, 1);
    u32 stride = 1, socket = 1;
    for (const u32 radix : radixes) {
      if (radix == 1) continue;
      for (u32 i = 0; i < switches; ++i) {
        const u32 place = i / stride % radix,
                  next = i - place * stride + (place + 1) % radix * stride;
        Wire(first + i, socket, first + next, radix == 2 ? socket : socket + 1);
      }
      stride *= radix;
      socket += std::min(radix - 1, 2U);
    }
    return absl::OkStatus();
  }

  absl::Status Hypercube(const Dimensions& size) { return Torus(Dimensions(size[0], 2)); }

  // A switch has its hosts, then its group's other switches, then its global links. A group's Nth
  // global link leads N groups on.
  absl::Status Dragonfly(const Dimensions& size) {
    const u32 members = size[0], hosts = size[1], globals = size[2];
    const u32 first_global = hosts + members - 1, ports = first_global + globals;
    WICK_RETURN_IF_ERROR(CheckPorts("switch", ports));
    const u32 groups = members * globals + 1, switches = groups * members;
    WICK_RETURN_IF_ERROR(CheckLidCount(u64{switches} * (hosts + 1)));
    if (const u64 all = u64{switches} * (ports + hosts); all > kMostPorts) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "it has %d ports, and a topology has at most %d in all", all, kMostPorts));
    }
    const u32 first = AddHostsUnder("switch", switches, ports, hosts);
    for (u32 group = 0; group < groups; ++group) {
      const u32 own = first + group * members;
      for (u32 a = 0; a < members; ++a) {
        for (u32 b = a + 1; b < members; ++b) Wire(own + a, hosts + b - 1, own + b, hosts + a);
      }
      for (u32 link = 0; link + 1 < groups; ++link) {
        const u32 other = first + (group + link + 1) % groups * members, back = groups - 2 - link;
        Wire(own + link / globals, first_global + link % globals, other + back / globals,
             first_global + back % globals);
      }
    }
    return absl::OkStatus();
  }

  void Rails(u32 hosts, u32 rails) {
    Add("node", hosts, rails);
    const u32 rail = Add("rail", rails, hosts + 1), spine = Add("spine", 1, rails);
    for (u32 i = 0; i < rails; ++i) {
      Wire(rail + i, hosts, spine, i);
      for (u32 host = 0; host < hosts; ++host) {
        Wire(host, i, rail + i, host);
        topology_.nodes[host].guid = wick::internal::NodeGuid(host + 1);
        topology_.nodes[host].ports[i + 1].guid =
            wick::internal::NodeGuid(wick::internal::PortId(host + 1, i));
      }
    }
  }

  Topology Finish() && {
    AssignGuids(topology_);
    return std::move(topology_);
  }

 private:
  static absl::Status CheckPorts(const char* kind, u32 ports) {
    if (ports <= kMaxNodePorts) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrFormat(
        "each %s would need %d ports, and a switch has at most %d", kind, ports, kMaxNodePorts));
  }

  // Both give the index of the first switch, or of the first of that kind.
  u32 AddHostsUnder(const char* kind, u32 switches, u32 ports, u32 hosts_of_each) {
    Add("node", switches * hosts_of_each, 1);
    const u32 first = Add(kind, switches, ports);
    for (u32 host = 0; host < first; ++host)
      Wire(host, 0, first + host / hosts_of_each, host % hosts_of_each);
    return first;
  }
  u32 Add(const char* kind, u32 count, u32 ports) {
    const auto first = static_cast<u32>(topology_.nodes.size());
    for (u32 i = 1; i <= count; ++i) {
      const std::string name = absl::StrFormat("%s%d", kind, i);
      topology_.nodes.push_back(
          {first != 0, name, name, 0, std::vector<Topology::Port>(ports + 1)});
    }
    return first;
  }

  // Sockets count from 0. A host is always `a`.
  void Wire(u32 a, u32 a_socket, u32 b, u32 b_socket) {
    const auto& stated = topology_.nodes[a].is_switch ? rates_.of_switches : rates_.of_hosts;
    const LinkRate rate = stated.value_or(LinkRate{});
    topology_.nodes[a].ports[a_socket + 1] = {b, static_cast<u8>(b_socket + 1), rate, 0, !stated};
    topology_.nodes[b].ports[b_socket + 1] = {a, static_cast<u8>(a_socket + 1), rate, 0, !stated};
  }

  const Rates rates_;
  Topology topology_;
};

struct Recipe {
  const char* name;
  absl::Status (Generator::*make)(const Dimensions&);
  char separator;
  size_t dimensions;  // Zero for any number.
  size_t rates;
  const char *meaning, *example;
};

constexpr Recipe kRecipes[] = {
    {"star", &Generator::Star, ',', 1, 1, "a number of hosts", "16:4xHDR"},
    {"fat-tree", &Generator::FatTree, ',', 1, 1, "a number of hosts", "16:4xHDR"},
    {"leaf-spine", &Generator::LeafSpine, ',', 3, 2,
     "the leaves, the spines and the hosts of a leaf, each", "8,2,16:100G:400G"},
    {"torus", &Generator::Torus, 'x', 0, 1, "the switches along each dimension, each",
     "4x4x4:4xHDR"},
    {"hypercube", &Generator::Hypercube, ',', 1, 1, "a number of dimensions", "6:4xHDR"},
    {"dragonfly", &Generator::Dragonfly, ',', 3, 1,
     "the switches of a group, and a switch's hosts and global links, each", "4,2,2:4xHDR"}};

absl::Status ExplainUsage(const Recipe& recipe, const std::string& fault) {
  return absl::InvalidArgumentError(
      absl::StrFormat("%s; give %s from 1 up, and perhaps a rate, as in %s:%s", fault,
                      recipe.meaning, recipe.name, recipe.example));
}

absl::StatusOr<Dimensions> ReadDimensions(const Recipe& recipe, const std::string& text) {
  Dimensions dimensions;
  for (absl::string_view word : absl::StrSplit(text, recipe.separator)) {
    word = absl::StripAsciiWhitespace(word);
    if (word.empty() || !std::ranges::all_of(word, absl::ascii_isdigit)) {
      return ExplainUsage(recipe, absl::StrFormat("'%s' is no whole number", word));
    }
    u64 value = 0;
    if (!absl::SimpleAtoi(word, &value)) value = UINT64_MAX;
    if (value == 0) return ExplainUsage(recipe, "a dimension is zero");
    // Each dimension counts things that need a LID. This also keeps their products in range.
    WICK_RETURN_IF_ERROR(CheckLidCount(value));
    dimensions.push_back(value);
  }
  if (recipe.dimensions != 0 && dimensions.size() != recipe.dimensions) {
    return ExplainUsage(recipe, absl::StrFormat("it takes %d numbers, not %d", recipe.dimensions,
                                                dimensions.size()));
  }
  return dimensions;
}

// Ethernet's rates stand for InfiniBand's of the same speed.
std::optional<LinkRate> ReadRateOrAlias(const std::string& word) {
  constexpr std::pair<const char*, const char*> kAliases[] = {{"25g", "1xEDR"},  {"50g", "2xEDR"},
                                                              {"100g", "4xEDR"}, {"200g", "4xHDR"},
                                                              {"400g", "4xNDR"}, {"800g", "4xXDR"}};
  for (const auto& [alias, name] : kAliases) {
    if (word == alias) return ParseRate(name);
  }
  return ParseRate(word);
}

absl::StatusOr<Generator::Rates> ReadRates(const Recipe& recipe,
                                           std::span<const std::string> words) {
  std::vector<LinkRate> stated;
  bool is_split = false;
  for (const std::string& word : words) {
    if (word == "split" && !std::exchange(is_split, true)) continue;
    const auto rate = ReadRateOrAlias(word);
    if (!rate) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "'%s' is no rate; give a width of 1, 2, 4, 8 or 12 and a speed from SDR to XDR, as in "
          "4xHDR, or 25G, 50G, 100G, 200G, 400G or 800G",
          word));
    }
    if (stated.size() == recipe.rates) return ExplainUsage(recipe, "it has too many rates");
    stated.push_back(*rate);
  }
  Generator::Rates rates;
  if (!stated.empty()) rates = {stated.front(), stated.back()};
  if (is_split) {
    const LinkRate whole = rates.of_hosts.value_or(LinkRate{});
    if (whole.width != 4) {
      return absl::InvalidArgumentError("only a port of four lanes can be split, and not one of " +
                                        RateName(whole));
    }
    rates.of_hosts = {2, whole.speed};
  }
  return rates;
}

absl::StatusOr<Topology> Follow(const Recipe& recipe, const std::vector<std::string>& words) {
  WICK_ASSIGN_OR_RETURN(const Dimensions dimensions, ReadDimensions(recipe, words[1]));
  WICK_ASSIGN_OR_RETURN(const Generator::Rates rates,
                        ReadRates(recipe, std::span(words).subspan(2)));
  Generator generator(rates);
  WICK_RETURN_IF_ERROR((generator.*recipe.make)(dimensions));
  return std::move(generator).Finish();
}

}  // namespace

std::optional<absl::StatusOr<Topology>> Generate(const std::string& source) {
  const std::vector<std::string> words = absl::StrSplit(absl::AsciiStrToLower(source), ':');
  for (const Recipe& recipe : kRecipes) {
    if (words.size() > 1 && words[0] == recipe.name) return Follow(recipe, words);
  }
  return std::nullopt;
}

Topology Rails(uint32_t ports_of_host) {
  Generator generator({});
  // Each rail's switch needs one port for the spine.
  generator.Rails(kMaxNodePorts - 1, ports_of_host);
  return std::move(generator).Finish();
}

}  // namespace wick::emu::internal
