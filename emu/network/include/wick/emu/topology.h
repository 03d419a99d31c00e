// The adapters, switches, routers and cables of a fabric.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "wick/mad.h"

namespace wick::emu {

using wick::internal::mad::LinkRate;

struct Topology {
  static constexpr uint32_t kMaxLids = 0xbfff, kUnwired = UINT32_MAX;

  struct Port {
    uint32_t peer = kUnwired;  // An index of `nodes`.
    uint8_t peer_port = 0;
    LinkRate rate{};
    uint64_t guid = 0;  // A switch's ports all have the switch's GUID.
    // No rate was stated, so the link runs at that of the adapters' model, and not at `rate`.
    bool takes_model_rate = false;
    bool operator==(const Port&) const = default;
  };
  struct Node {
    bool is_switch = false;
    std::string name, description;
    uint64_t guid = 0;
    std::vector<Port> ports;  // By number. Port 0 has no cable.
    bool is_router = false;   // Then it is no switch, and no adapter either.
    bool is_adapter() const { return !is_switch && !is_router; }
    bool operator==(const Node&) const = default;
  };

  // Takes "star:N", "fat-tree:N", "leaf-spine:LEAVES,SPINES,HOSTS", "torus:4x4x4", "hypercube:D" or
  // "dragonfly:A,P,H", each perhaps with a rate such as ":4xNDR" and ":split"; or a file's path.
  static absl::StatusOr<Topology> Load(const std::string& source);
  // Reads the format of ibsim and ibnetdiscover. Errors start with `file` and a line number.
  static absl::StatusOr<Topology> Parse(std::string_view text, const std::string& file);
  // Parses as above, but gives the warnings to the caller. Load and the other Parse write them to
  // standard error.
  static absl::StatusOr<Topology> Parse(std::string_view text, const std::string& file,
                                        const std::function<void(const std::string&)>& warn);

  // The numbers of the nodes on which programs can run: the adapters that have a cable, but for the
  // aggregation nodes that a dump lists on each switch.
  std::vector<uint32_t> Hosts() const;

  std::string ToText() const;
  std::string ToGraphviz() const;
  bool operator==(const Topology&) const = default;

  std::vector<Node> nodes;  // The Nth adapter among them is the fabric's node N.
};

}  // namespace wick::emu
