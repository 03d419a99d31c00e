// What the command line asks for, checked and in the libraries' terms.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "wick/devices.h"
#include "wick/emu/virtual_host.h"
#include "wick/internal/hosts/joined_function.h"
#include "wick/internal/options/cards.h"
#include "wick/internal/options/watching.h"
#include "wick/internal/shared_fabric/launcher.h"

namespace wick::tool {

using Json = nlohmann::ordered_json;

using emu::internal::LinkName;
using emu::internal::LinkNamed;
using emu::internal::SharedFabric;
namespace message = emu::internal::message;

struct EmulatorOptions : emu::internal::FabricWishes {
  std::string model;
  bool model_was_given = false;
  emu::Profile profile;
  CardOptions cards;
  bool strict = true;
  std::shared_ptr<const emu::Extension> extension;
  std::vector<emu::Fault> faults;  // Those of `fault_spec`.
};

struct CommonOptions {
  // Whether the whole fabric is this command's own, on the virtual clock.
  bool is_in_process() const { return kind == DeviceName::Kind::kEmulated && !seat; }

  std::string device;  // As the user spelt it.
  DeviceName::Kind kind = DeviceName::Kind::kEmulated;
  std::optional<emu::internal::FabricSeat> seat{};  // From emu:fabric=NAME,node=N.
  std::optional<Gid> roce_address{}, gateway{};
  std::optional<uint32_t> mtu{};
  std::optional<uint16_t> pkey{};
  EmulatorOptions emulator{};
  bool json = false;
  Checking check = Checking::kErrors;
  std::string trace{};
  bool trace_payload = false;
  bool verbose = false;
  bool without_kindnesses = false;  // --strict, which is not the adapter's strict mode.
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
  std::string format = "text";
};

struct CoverageOptions {
  std::vector<std::string> traces;
  std::optional<std::string> html;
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
  std::optional<std::string> file;  // Of commands and registers, in place of all the above.
};

struct SelftestOptions {
  std::optional<std::string> payload;
  std::optional<std::string> listen;
  std::optional<std::string> connect;
  std::optional<std::string> report;  // A folder.
};

struct PlayOptions {
  std::string file;
  uint32_t node = emu::internal::kFirstHost;
  emu::ReplayOptions replay;
};

}  // namespace wick::tool
