#include "run/sysfs_tree.h"

#include <ifaddrs.h>

#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "gid_table.h"
#include "hosts/shared/shared_subnet.h"
#include "port_files.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

using absl::StrFormat;
using shim::InGroups;

struct Facts {
  DeviceInfo info;
  PortInfo port;
  std::string description;
};

Facts EmulatedFacts(const emu::Profile& profile, const emu::internal::Subnet* subnet,
                    uint32_t node) {
  const bool ethernet = subnet == nullptr;
  Facts facts{
      .info = {},
      .port = {.ethernet = ethernet,
               .state = fw::PortState::kActive,
               .gid = ethernet ? NodeGid(node) : internal::LinkLocalGid(internal::NodeGuid(node)),
               .mac = internal::NodeMac(node)},
      .description = profile.name + " (Wick emulator)"};
  facts.info.device_id = profile.device_id;
  facts.info.firmware = StrFormat("%d.%d.%04d", profile.firmware_major, profile.firmware_minor,
                                  profile.firmware_subminor);
  facts.info.board_id = profile.board_id;
  facts.info.node_guid =
      ethernet ? internal::NodeGuid(node) : subnet->NodeAt(subnet->PortOfNode(node)).guid;
  return facts;
}

absl::StatusOr<Facts> RealFacts(const CommonOptions& common) {
  WICK_ASSIGN_OR_RETURN(
      const Device device,
      OpenDevice(common.device, {.roce_address = common.roce_address, .blueflame = false}));
  WICK_ASSIGN_OR_RETURN(const PortInfo port, shim::WaitForLink(device));
  if (port.ethernet && !IsIpv4(port.gid)) {
    return absl::InvalidArgumentError("wick run takes only an IPv4 --address");
  }
  return Facts{device.info(), port, device.info().model};
}

// A real one, since programs ask the host about it. Some pass over "lo", but not over an alias.
std::string HostInterface() {
  ifaddrs* list = nullptr;
  std::string name = "lo:0";
  if (getifaddrs(&list) != 0) return name;
  for (const ifaddrs* each = list; each != nullptr && name == "lo:0"; each = each->ifa_next) {
    const bool has_address = each->ifa_addr != nullptr && each->ifa_addr->sa_family == AF_INET;
    // There must be room for an alias's number.
    if (has_address && (each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP &&
        strlen(each->ifa_name) + 3 < IFNAMSIZ) {
      name = each->ifa_name;
    }
  }
  freeifaddrs(list);
  return name;
}

std::string CpuMask(uint32_t cpus) {
  std::string mask = StrFormat("%x", (uint64_t{1} << ((cpus - 1) % 32 + 1)) - 1);
  for (uint32_t left = cpus; left > 32; left -= 32) mask += ",ffffffff";
  return mask;
}

// Remembers its first failure.
class TreeWriter {
 public:
  explicit TreeWriter(fs::path root) : root_(std::move(root)) {}

  void Folder(const fs::path& path) {
    std::error_code error;
    fs::create_directories(root_ / path, error);
    Note(error.value(), path);
  }

  void File(const fs::path& path, const std::string& line, mode_t mode = 0444) {
    Raw(path, line + "\n", mode);
  }

  void Raw(const fs::path& path, std::string_view bytes, mode_t mode) {
    if (path.parent_path() != last_folder_) Folder(last_folder_ = path.parent_path());
    status.Update(WriteFile(root_ / path, bytes));
    Note(chmod((root_ / path).c_str(), mode) == 0 ? 0 : errno, path);
  }

  // Relative, as sysfs has them.
  void Link(const fs::path& path, const fs::path& target, const fs::path& via) {
    Folder(path.parent_path());
    const fs::path text =
        via.lexically_relative(path.parent_path()) / target.lexically_relative(via);
    Note(symlink(text.c_str(), (root_ / path).c_str()) == 0 ? 0 : errno, path);
  }
  void Link(const fs::path& path, const fs::path& target) { Link(path, target, "sys"); }

  absl::Status status;

 private:
  void Note(int error, const fs::path& path) {
    if (error != 0)
      status.Update(absl::ErrnoToStatus(error, "cannot make " + (root_ / path).string()));
  }

  fs::path root_, last_folder_;
};

void WritePciFunction(TreeWriter& tree, const fs::path& folder, const Facts& facts) {
  const uint32_t id = facts.info.device_id, subclass = facts.port.ethernet ? 0 : 7;
  const uint32_t cpus = std::max(1U, std::thread::hardware_concurrency());
  const std::string alias =
      StrFormat("pci:v000015B3d%08Xsv000015B3sd00000000bc02sc%02Xi00", id, subclass);
  for (const auto& [name, text] : std::map<std::string, std::string>{
           {"vendor", "0x15b3"},
           {"device", StrFormat("%#06x", id)},
           {"subsystem_vendor", "0x15b3"},
           {"subsystem_device", "0x0000"},
           {"class", StrFormat("0x02%02x00", subclass)},
           {"revision", "0x00"},
           {"modalias", alias},
           {"uevent", StrFormat("DRIVER=mlx5_core\nPCI_CLASS=2%02X00\nPCI_ID=15B3:%04X\n"
                                "PCI_SLOT_NAME=%s\nMODALIAS=%s",
                                subclass, id, folder.filename().string(), alias)},
           {"numa_node", "-1"},
           {"local_cpus", CpuMask(cpus)},
           {"local_cpulist", StrFormat("0-%d", cpus - 1)},
           {"current_link_speed", "16.0 GT/s PCIe"},
           {"max_link_speed", "16.0 GT/s PCIe"},
           {"current_link_width", "16"},
           {"max_link_width", "16"}}) {
    tree.File(folder / name, text);
  }
  tree.Folder("sys/bus/pci/drivers/mlx5_core");
  tree.Link(folder / "driver", "sys/bus/pci/drivers/mlx5_core");
  tree.Link(folder / "subsystem", "sys/bus/pci");
  tree.Link("sys/bus/pci/devices" / folder.filename(), folder);
}

void WritePort(TreeWriter& tree, const fs::path& folder, const Facts& facts,
               const shim::Settings::Adapter& adapter) {
  const PortInfo& port = facts.port;
  // A subnet manager may change these at any time.
  const mode_t mode = port.ethernet ? 0444 : shim::kCounterMode;
  for (const auto& [name, text] : std::map<std::string, std::string>{
           {"state", StrFormat("%d: %s", static_cast<int>(port.state),
                               absl::AsciiStrToUpper(ToString(port.state)))},
           {"phys_state", "5: LinkUp"},
           {"link_layer", port.ethernet ? "Ethernet" : "InfiniBand"},
           {"rate", port.ethernet ? "100 Gb/sec (4X EDR)" : "100 Gb/sec (2X HDR)"},
           {"cap_mask", port.ethernet ? "0x04010000" : "0x00010840"},
           {"lid", StrFormat("0x%x", port.lid)},
           {"lid_mask_count", "0"},
           {"sm_lid", StrFormat("0x%x", port.manager_lid)},
           {"sm_sl", "0"}}) {
    tree.File(folder / name, text, name == "link_layer" ? 0444 : mode);
  }
  for (uint32_t i = 0; i < (port.ethernet ? 1 : shim::kInfiniBandPkeys); ++i) {
    tree.File(folder / "pkeys" / std::to_string(i), i == 0 ? "0xffff" : "0x0000", mode);
  }
  const auto gids = shim::GidTableOf(port, adapter.address, facts.info.virtual_function);
  for (uint32_t i = 0; i < (port.ethernet ? shim::kRoceGids : shim::kInfiniBandGids); ++i) {
    const Gid unused = port.ethernet ? Gid{} : internal::LinkLocalGid(0);
    tree.File(folder / "gids" / std::to_string(i), InGroups(i < gids.size() ? gids[i].gid : unused),
              i == 0 ? mode : 0444);
  }
  tree.Folder(folder / "gid_attrs/ndevs");
  for (size_t i = 0; i < gids.size(); ++i) {
    tree.File(folder / "gid_attrs/types" / std::to_string(i),
              gids[i].type == IB_UVERBS_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1");
    if (port.ethernet) tree.File(folder / "gid_attrs/ndevs" / std::to_string(i), adapter.interface);
  }
  for (const auto& [name, zero] : emu::internal::Totals().ByName()) {
    tree.File(folder / name, "0", shim::kCounterMode);
  }
  tree.File(folder / "hw_counters/lifespan", "0");
}

void WriteAdapter(TreeWriter& tree, uint32_t index, const Facts& facts,
                  const shim::Settings::Adapter& adapter) {
  const fs::path bus = "sys/devices/pci" WICK_PCI_DOMAIN ":00";
  const fs::path function = bus / StrFormat(WICK_PCI_DOMAIN ":00:%02x.0", index + 1);
  WritePciFunction(tree, function, facts);
  const auto add_to_class = [&](const char* kind, const std::string& name) {
    fs::path folder = function / kind / name;
    tree.Link(folder / "device", function, bus);
    tree.Link(folder / "subsystem", fs::path("sys/class") / kind);
    tree.Link(fs::path("sys/class") / kind / name, folder);
    return folder;
  };

  const std::string name = StrFormat("mlx5_%d", index), node = StrFormat("uverbs%d", index);
  const fs::path device = add_to_class("infiniband", name);
  const std::string guid = InGroups(fw::AsBytes(fw::Be64(facts.info.node_guid)));
  for (const auto& [file, text] :
       std::map<std::string, std::string>{{"node_type", "1: CA"},
                                          {"node_guid", guid},
                                          {"sys_image_guid", guid},
                                          {"node_desc", facts.description},
                                          {"fw_ver", facts.info.firmware},
                                          {"hca_type", StrFormat("MT%d", facts.info.device_id)},
                                          {"hw_rev", "0"},
                                          {"board_id", facts.info.board_id},
                                          {"uevent", "NAME=" + name}}) {
    tree.File(device / file, text);
  }
  WritePort(tree, device / "ports/1", facts, adapter);

  const fs::path verbs = add_to_class("infiniband_verbs", node);
  const uint32_t minor = shim::kFirstVerbsMinor + index;
  tree.File(verbs / "ibdev", name);
  tree.File(verbs / "abi_version", "1");
  tree.File(verbs / "dev", StrFormat("%d:%d", shim::kVerbsMajor, minor));
  tree.Raw("dev/infiniband/" + node, std::string(minor, '\0'), shim::kDeviceMode);

  for (const auto& [kind, first] :
       {std::pair("umad", shim::kFirstMadMinor), {"issm", shim::kFirstManagerMinor}}) {
    if (facts.port.ethernet) break;
    const std::string file = StrFormat("%s%d", kind, index);
    const fs::path folder = add_to_class("infiniband_mad", file);
    tree.File(folder / "ibdev", name);
    tree.File(folder / "port", "1");
    tree.File(folder / "dev", StrFormat("%d:%d", shim::kVerbsMajor, first + index));
    tree.Raw("dev/infiniband/" + file, std::string(first + index, '\0'), shim::kDeviceMode);
  }

  const fs::path net = function / "net" / adapter.interface;
  tree.File(net / "address", FormatMac(facts.port.mac));
  tree.File(net / "dev_port", "0");
  tree.File(net / "dev_id", "0x0");
  tree.File(net / "operstate", "up");
}

void WriteSharedFiles(TreeWriter& tree, const shim::Settings& settings) {
  const fs::path cm = "sys/devices/virtual/misc/rdma_cm";
  tree.File(cm / "abi_version", "4");
  tree.File(cm / "dev", StrFormat("%d:%d", shim::kCmMajor, shim::kCmMinor));
  tree.Link("sys/class/misc/rdma_cm", cm);
  tree.Raw("dev/infiniband/rdma_cm", std::string(shim::kCmMinor, '\0'), shim::kDeviceMode);
  tree.File("sys/class/infiniband_verbs/abi_version", "6");
  tree.File("sys/class/infiniband_mad/abi_version", "5");
  tree.Raw(shim::kSettingsFile, {reinterpret_cast<const char*>(&settings), sizeof(settings)}, 0444);
}

template <size_t N>
void Copy(char (&to)[N], const std::string& text) {
  text.copy(to, N - 1);
}

}  // namespace

absl::StatusOr<fs::path> MakeTree(const SharedFabric& shared, const CommonOptions& common,
                                  const std::vector<uint32_t>& nodes,
                                  const fs::path& kernel_library) {
  const fs::path& fabric = shared.folder();
  WICK_ASSIGN_OR_RETURN(const auto subnet, emu::internal::SharedSubnet::Map(shared.service()));
  shim::Settings settings{};
  settings.version = shim::Settings::kVersion;
  settings.adapter_count = nodes.size();
  const std::string profile = emu::FormatProfile(common.emulator.profile);
  settings.profile_hash = std::hash<std::string>()(profile);
  settings.is_silent = common.check == Checking::kOff;
  settings.is_verbose = common.verbose;
  settings.checks = common.check >= Checking::kWarn;
  settings.traces_payloads = common.trace_payload;
  if (!common.trace.empty()) Copy(settings.trace, fs::absolute(common.trace));
  Copy(settings.kernel_library, kernel_library);
  const std::string interface = HostInterface(),
                    host_interface = interface.substr(0, interface.find(':'));
  settings.interface_index = if_nametoindex(host_interface.c_str());
  std::vector<Facts> adapters;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (subnet) {
      WICK_RETURN_IF_ERROR(subnet->CheckNode(nodes[i]));
      // Programs read the port's rate in sysfs without opening the device.
      subnet->FitAdapter(subnet->PortOfNode(nodes[i]), common.emulator.profile);
    }
    Facts facts = EmulatedFacts(common.emulator.profile, subnet.get(), nodes[i]);
    uint32_t node = nodes[i];
    if (common.kind != DeviceName::Kind::kEmulated) {
      WICK_ASSIGN_OR_RETURN(facts, RealFacts(common));
      Copy(settings.vfio_address, common.device.substr(common.device.find(':') + 1));
      const auto own = static_cast<uint32_t>(facts.info.node_guid & 0xffffff);
      if (facts.info.emulated && own <= internal::kSharedNodes) node = own;
    }
    settings.adapters[i] = {node, Ipv4Of(facts.port.ethernet ? facts.port.gid : NodeGid(node)), {}};
    Copy(settings.adapters[i].interface,
         i == 0 ? interface : StrFormat("%s:%d", host_interface, i));
    adapters.push_back(facts);
  }

  const std::string_view bytes(reinterpret_cast<const char*>(&settings), sizeof(settings));
  const fs::path tree = fabric / StrFormat("tree-%x", std::hash<std::string_view>()(bytes));
  if (fs::exists(tree)) return tree;
  WICK_ASSIGN_OR_RETURN(const ScratchFolder draft, ScratchFolder::CreateIn(fabric));
  TreeWriter writer(draft.path() / "tree");
  for (uint32_t i = 0; i < adapters.size(); ++i)
    WriteAdapter(writer, i, adapters[i], settings.adapters[i]);
  WriteSharedFiles(writer, settings);
  writer.Raw(shim::kProfileFile, profile, 0444);
  WICK_RETURN_IF_ERROR(writer.status);
  // Another run may have got there first.
  if (rename((draft.path() / "tree").c_str(), tree.c_str()) == 0 || fs::exists(tree)) return tree;
  return absl::ErrnoToStatus(errno, "cannot make " + tree.string());
}

}  // namespace wick::tool
