#include "sysfs_tree.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "pci_files.h"
#include "wick/internal/view/gid_table.h"
#include "wick/internal/view/live_files.h"
#include "wick/internal/view/port_files.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

using absl::StrCat;
using absl::StrFormat;
using shim::InGroups;

class AdapterWriter {
 public:
  AdapterWriter(TreeWriter& tree, const shim::AdapterView& view, const AdapterFacts& facts)
      : tree_(tree),
        view_(view),
        adapter_(view.settings),
        facts_(facts),
        function_(shim::FunctionFolder(view.settings)),
        name_(view.settings.name) {}

  absl::Status Write() {
    WICK_ASSIGN_OR_RETURN(live_, shim::ReadLiveFiles(view_));
    WICK_ASSIGN_OR_RETURN(const internal::mad::PortInfo port, view_.ReadPort());
    WICK_ASSIGN_OR_RETURN(const shim::Interface interface, view_.ReadInterface());
    tree_.Files(function_, live_, shim::kLiveMode);
    WriteInterface(interface);
    if (!view_.has_device()) return absl::OkStatus();
    WriteDevice();
    WritePort(port);
    WriteCharacterDevices();
    return absl::OkStatus();
  }

 private:
  fs::path AddToClass(const char* kind, const std::string& name) {
    fs::path folder = function_ / kind / name;
    tree_.Link(folder / "device", function_, function_.parent_path());
    tree_.Link(folder / "subsystem", fs::path("sys/class") / kind);
    tree_.Link(fs::path("sys/class") / kind / name, folder);
    return folder;
  }

  void WriteDevice() {
    const std::string guid = InGroups(fw::AsBytes(fw::Be64(adapter_.node_guid)));
    tree_.Files(AddToClass("infiniband", name_),
                {{"node_type", "1: CA"},
                 {"node_guid", guid},
                 {"sys_image_guid", InGroups(fw::AsBytes(fw::Be64(adapter_.system_image_guid)))},
                 {"node_desc", facts_.node_description},
                 {"fw_ver", adapter_.firmware},
                 {"hca_type", StrCat("MT", facts_.device_id)},
                 {"hw_rev", "0"},
                 {"board_id", adapter_.board_id},
                 {"uevent", "NAME=" + name_}});
  }

  // Writes one of the port's files, unless it is a live file, which Write has made already.
  void PortFile(const std::string& name, const std::string& line, mode_t mode = 0444) {
    const std::string path = shim::PortFolder(view_) + name;
    if (!live_.contains(path)) tree_.File(function_ / path, line, mode);
  }

  void WritePort(const internal::mad::PortInfo& port) {
    const bool ethernet = adapter_.is_ethernet;
    // A subnet manager may change an InfiniBand port's files, so they are live. For a real adapter,
    // only a process that has opened it gets the new text.
    const mode_t mode = ethernet ? 0444 : shim::kLiveMode;
    shim::FileTexts states =
        shim::PortFiles(port, fw::Be64(fw::Load<uint64_t>(&facts_.port.gid[8])));
    states["rate"] = shim::RateText(facts_.rate);
    if (ethernet) states.erase("gids/0");
    for (const auto& [name, line] : states) PortFile(name, line, mode);
    for (uint32_t i = 0; i < (ethernet ? 1 : shim::kInfiniBandPkeys); ++i) {
      PortFile(StrCat("pkeys/", i), i == 0 ? "0xffff" : "0x0000", mode);
    }
    PortFile("link_layer", ethernet ? "Ethernet" : "InfiniBand");
    PortFile("hw_counters/lifespan", "0");

    const auto gids = shim::GidTableOf(facts_.port, adapter_.address, adapter_.is_virtual_function);
    const Gid unused = ethernet ? Gid{} : internal::LinkLocalGid(0);
    for (uint32_t i = ethernet ? 0 : 1; i < (ethernet ? shim::kRoceGids : shim::kInfiniBandGids);
         ++i) {
      PortFile(StrCat("gids/", i), InGroups(i < gids.size() ? gids[i].gid : unused));
    }
    tree_.Folder(function_ / shim::PortFolder(view_) / "gid_attrs/ndevs");
    for (size_t i = 0; i < gids.size(); ++i) {
      PortFile(StrCat("gid_attrs/types/", i),
               gids[i].type == IB_UVERBS_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1");
      if (ethernet) PortFile(StrCat("gid_attrs/ndevs/", i), adapter_.interface);
    }
  }

  fs::path AddCharacterDevice(const char* in_class, const char* kind, uint32_t first_minor) {
    const std::string name = StrCat(kind, view_.index);
    const uint32_t minor = first_minor + view_.index;
    fs::path folder = AddToClass(in_class, name);
    tree_.Files(folder, {{"ibdev", name_},
                         {"dev", StrFormat("%d:%d", shim::kVerbsMajor, minor)},
                         {"uevent", StrFormat("MAJOR=%d\nMINOR=%d\nDEVNAME=infiniband/%s",
                                              shim::kVerbsMajor, minor, name)}});
    tree_.Raw("dev/infiniband/" + name, std::string(minor, '\0'), shim::kDeviceMode);
    return folder;
  }

  void WriteCharacterDevices() {
    tree_.File(
        AddCharacterDevice("infiniband_verbs", "uverbs", shim::kFirstVerbsMinor) / "abi_version",
        "1");
    if (adapter_.is_ethernet) return;
    tree_.File(AddCharacterDevice("infiniband_mad", "umad", shim::kFirstMadMinor) / "port", "1");
    tree_.File(AddCharacterDevice("infiniband_mad", "issm", shim::kFirstManagerMinor) / "port",
               "1");
  }

  void WriteInterface(const shim::Interface& interface) {
    const fs::path folder = AddToClass("net", adapter_.interface);
    const std::string index = StrCat(view_.interface_index());
    tree_.Files(
        folder,
        {{"addr_assign_type", "0"},
         {"addr_len", std::to_string(interface.address_size)},
         {"broadcast", shim::HardwareAddress({interface.broadcast, interface.address_size})},
         {"dev_id", "0x0"},
         {"dev_port", "0"},
         {"dormant", "0"},
         {"ifindex", index},
         {"iflink", index},
         {"link_mode", "0"},
         {"netdev_group", "0"},
         {"tx_queue_len", StrCat(view_.queue_length())},
         {"type", StrCat(interface.hardware_type)},
         {"uevent", StrFormat("INTERFACE=%s\nIFINDEX=%s", adapter_.interface, index)}});
    if (!adapter_.is_ethernet) tree_.Files(folder, {{"mode", "datagram"}, {"pkey", "0xffff"}});
    if (adapter_.is_bond()) WriteBond(folder);
    // The statistics count what passes through the kernel's own stack, which here is nothing.
    for (const char* way : {"statistics/rx_", "statistics/tx_"}) {
      for (const char* what : {"bytes", "packets", "dropped", "errors"}) {
        tree_.File(folder / StrCat(way, what), "0");
      }
    }
  }

  void WriteBond(const fs::path& folder) {
    const bool is_hashed = adapter_.role == shim::Settings::Adapter::Role::kHashedBond;
    std::vector<std::string> names;
    for (const auto& port :
         std::span(view_.run.adapters).subspan(adapter_.first_child, adapter_.children)) {
      const fs::path own = fs::path(shim::FunctionFolder(port)) / "net" / port.interface;
      tree_.Link(folder / StrCat("lower_", port.interface), own);
      tree_.Link(own / StrCat("upper_", adapter_.interface), folder);
      tree_.Link(own / "master", folder);
      names.emplace_back(port.interface);
    }
    tree_.Files(folder / "bonding", {{"mode", is_hashed ? "balance-xor 2" : "active-backup 1"},
                                     {"xmit_hash_policy", is_hashed ? "layer3+4 1" : "layer2 0"},
                                     {"miimon", StrCat(shim::kBondMonitorMillis)},
                                     {"slaves", absl::StrJoin(names, " ")}});
  }

  TreeWriter& tree_;
  const shim::AdapterView& view_;
  const shim::Settings::Adapter& adapter_;
  const AdapterFacts& facts_;
  const fs::path function_;
  const std::string name_;
  shim::FileTexts live_;
};

void WriteSharedFiles(TreeWriter& tree) {
  const fs::path cm = "sys/devices/virtual/misc/rdma_cm";
  tree.File(cm / "abi_version", StrCat(shim::kCmAbi));
  tree.File(cm / "dev", StrFormat("%d:%d", shim::kCmMajor, shim::kCmMinor));
  tree.Link("sys/class/misc/rdma_cm", cm);
  tree.Raw("dev/infiniband/rdma_cm", std::string(shim::kCmMinor, '\0'), shim::kDeviceMode);
  tree.File("sys/class/infiniband_verbs/abi_version", StrCat(shim::kVerbsAbi));
  tree.File("sys/class/infiniband_mad/abi_version", StrCat(shim::kMadAbi));
}

}  // namespace

absl::StatusOr<fs::path> MakeTree(const fs::path& fabric, const RunDescription& run) {
  const std::string_view settings(reinterpret_cast<const char*>(&run.settings),
                                  sizeof(run.settings));
  const fs::path tree = fabric / StrFormat("tree-%x", std::hash<std::string_view>()(settings));
  if (fs::exists(tree)) return tree;
  WICK_ASSIGN_OR_RETURN(const internal::ScratchFolder draft,
                        internal::ScratchFolder::CreateIn(fabric));
  TreeWriter writer(draft.path() / "tree");
  for (uint32_t i = 0; i < run.adapters.size(); ++i) {
    // A bond's RDMA device is on the function of its first port.
    if (!run.settings.adapters[i].is_bond()) WritePciFunction(writer, run, i);
    const shim::AdapterView view(run.settings, i, fabric);
    WICK_RETURN_IF_ERROR(AdapterWriter(writer, view, run.adapters[i]).Write());
  }
  WriteSharedFiles(writer);
  writer.Raw(shim::kSettingsFile, settings, 0444);
  writer.Raw(shim::kProfileFile, emu::FormatProfile(run.profile), 0444);
  WICK_RETURN_IF_ERROR(writer.status);
  // Another run may have got there first.
  if (rename((draft.path() / "tree").c_str(), tree.c_str()) == 0 || fs::exists(tree)) return tree;
  return absl::ErrnoToStatus(errno, "cannot make " + tree.string());
}

}  // namespace wick::tool
