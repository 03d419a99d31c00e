// What the command line asks for, checked and in the libraries' terms.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "watching.h"
#include "wick/devices.h"
#include "wick/emu/virtual_host.h"

namespace wick::tool {

using Json = nlohmann::ordered_json;

// As --link spells it.
inline const char* LinkName(emu::LinkType link) {
  return link == emu::LinkType::kRoce ? "roce" : "ib";
}
inline emu::LinkType LinkNamed(std::string_view name) {
  return name == "roce" ? emu::LinkType::kRoce : emu::LinkType::kInfiniBand;
}

struct EmulatorOptions {
  std::string model;
  bool model_was_given = false;
  emu::Profile profile;
  emu::LinkType link = emu::LinkType::kInfiniBand;
  bool link_was_given = false;
  bool subnet_manager = true;
  std::optional<emu::Topology> topology;
  uint64_t seed = 1;
  bool strict = true;
  std::vector<emu::Fault> faults;
  std::string fault_spec;  // The same, as typed.
  std::string pcap;
};

struct CommonOptions {
  std::string device;  // As the user spelt it.
  DeviceName::Kind kind = DeviceName::Kind::kEmulated;
  std::optional<Gid> roce_address{};
  EmulatorOptions emulator{};
  bool json = false;
  Checking check = Checking::kErrors;
  std::string trace{};
  bool trace_payload = false;
  bool verbose = false;
};

struct InfoOptions {
  std::optional<std::string> save_profile;
  uint32_t boot_seconds = 20;
};

struct DecodeOptions {
  std::string file = "-";
  std::vector<std::string> kinds;
  std::optional<uint16_t> node, command;
  std::optional<uint32_t> qp;
  bool errors = false, all_fields = false;
};

struct CompareOptions {
  std::vector<std::string> traces{};
  std::optional<std::string> waivers;
  bool all = false;
};

struct PokeOptions {
  std::string name;
  std::vector<std::string> fields;
  std::optional<std::string> hex;
  std::optional<size_t> bytes;
  bool write = false;
};

struct SelftestOptions {
  std::optional<std::string> payload;
  std::optional<std::string> listen;
  std::optional<std::string> connect;
};

struct PlayOptions {
  std::string file;
  uint32_t node = 1;
  emu::ReplayOptions replay;
};

// Each prints for people unless `json` is set, and fills in `result` either way.
absl::Status RunInfo(const CommonOptions& common, const InfoOptions& options, Json& result);
// Of one fabric, or else of all this user's.
absl::Status RunFabricStatus(const std::optional<std::string>& name, bool json, Json& result);
// Prints it as a topology file, or for Graphviz.
absl::Status RunFabricTopology(const std::string& name, bool for_graphviz, bool json, Json& result);
absl::Status RunPlay(const std::string& fabric_name, const PlayOptions& options, bool json,
                     Json& result);
absl::Status RunSelftest(const CommonOptions& common, const SelftestOptions& options, Json& result);

}  // namespace wick::tool
