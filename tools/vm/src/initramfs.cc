#include "initramfs.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "guest_scripts.h"
#include "wick/emu/qemu_host.h"
#include "wick/gid.h"
#include "wick/internal/os/process.h"
#include "wick/node_address.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

using Bind = VmOptions::Bind;

// In the subnet of the nodes, 198.18.0.0 + N, and above the last of them.
constexpr char kOutsideAddress[] = "198.18.255.254/16";

std::string Quoted(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"'", R"('\'')"}}) + "'";
}

std::string Assignment(const char* name, const std::string& value) {
  return absl::StrCat(name, "=", Quoted(value), "\n");
}

std::vector<std::string> BaseModules(const VmOptions& options) {
  std::vector<std::string> names = {"virtio_pci", "virtio_console", "9pnet_virtio", "9p",
                                    "overlay"};
  if (options.outside_nic) names.emplace_back("virtio_net");
  return names;
}

std::vector<std::string> AdapterModules(const VmOptions& options) {
  if (options.bind == Bind::kVfio) return {"vfio_iommu_type1", "vfio_pci"};
  if (options.bind == Bind::kNone) return {};
  std::vector<std::string> names = {"ib_uverbs", "ib_umad", "rdma_ucm", "mlx5_core", "mlx5_ib"};
  if (options.cards.bond) names.emplace_back("bonding");
  return names;
}

// A word for each function: its PCI address, and on Ethernet '=' and its IP address.
std::string Functions(const VmOptions& options) {
  constexpr uint32_t kFirstSlot = emu::QemuHost::kPciAddress[9] - '0';
  const std::optional<uint32_t>& own = options.cards.virtual_function;
  const uint32_t ports = options.adapter.profile.ports;
  std::string words;
  for (uint32_t i = 0; i < (own ? 1 : options.cards.count * ports); ++i) {
    const uint32_t port_id =
        own ? internal::VirtualPortId(options.node, *own) : internal::PortId(options.node, i);
    absl::StrAppendFormat(
        &words, "0000:00:%02x.%d=%s ", kFirstSlot + i / ports, i % ports,
        options.link == emu::LinkType::kRoce ? FormatGid(internal::PortGid(port_id)) + "/16" : "");
  }
  return words;
}

// Room for a RoCE packet with 4,096 bytes of payload.
constexpr uint32_t kAdapterMtu = 4200;

// What boot.sh reads.
std::string Settings(const VmOptions& options, const KernelCache& cache,
                     const WorkingFolder& folder) {
  utsname host{};
  uname(&host);
  const char* bind = options.bind == Bind::kMlx5   ? "mlx5"
                     : options.bind == Bind::kVfio ? "vfio"
                                                   : "none";
  return absl::StrCat(
      Assignment("module_index", cache.module_index()),
      Assignment("module_tree", cache.kernel().modules),
      Assignment("shared_folder", folder.shared ? folder.path : ""), Assignment("bind", bind),
      Assignment("pci_address", std::string(emu::QemuHost::kPciAddress)),
      Assignment("outside_address", options.outside_nic ? kOutsideAddress : ""),
      Assignment("functions", Functions(options)),
      Assignment("bond_mode", !options.cards.bond                       ? ""
                              : options.cards.bond == BondMode::kHashed ? "balance-xor"
                                                                        : "active-backup"),
      Assignment("adapter_mtu", absl::StrCat(options.mtu.value_or(kAdapterMtu))),
      Assignment("router",
                 options.has_router ? FormatGid(emu::EthernetNetwork::RouterAddress()) : ""),
      Assignment("host_name", host.nodename));
}

std::vector<std::string> Environment(const VmOptions& options) {
  const std::string device = "WICK_DEVICE=", runtime = "WICK_RUNTIME_DIR=";
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    // The guest sees the folders of the host's fabrics, but not their locks or sockets.
    const bool replaced = (options.has_adapter && absl::StartsWith(*entry, device)) ||
                          absl::StartsWith(*entry, runtime);
    if (!replaced && absl::StrContains(*entry, '=')) entries.emplace_back(*entry);
  }
  if (options.has_adapter) {
    // An unbound adapter is named for VFIO, whose errors then say how to bind it.
    entries.push_back(options.bind == Bind::kMlx5
                          ? device + (options.cards.bond ? "devx:mlx5_bond_0" : "devx:mlx5_0")
                          : device + "vfio:" + std::string(emu::QemuHost::kPciAddress));
  }
  return entries;
}

// What run.sh reads.
std::string Job(const VmOptions& options, const WorkingFolder& folder) {
  const mode_t mask = umask(0);
  umask(mask);
  std::string job = absl::StrCat(Assignment("folder", folder.path),
                                 Assignment("mask", absl::StrFormat("%03o", mask)), "set --");
  for (const std::string& entry : Environment(options)) absl::StrAppend(&job, " ", Quoted(entry));
  // env would take a command with '=' in its name for a variable, so a program that changes nothing
  // goes between.
  if (absl::StrContains(options.command[0], '=')) job += " /usr/bin/nice -n 0 --";
  for (const std::string& word : options.command) absl::StrAppend(&job, " ", Quoted(word));
  return job + "\n";
}

// Gathers files in a folder for cpio.
class Archive {
 public:
  explicit Archive(internal::ScratchFolder folder) : folder_(std::move(folder)) {}

  absl::Status Add(const fs::path& name, std::string_view bytes) {
    std::error_code seen_below;
    fs::path parent;
    for (const fs::path& part : name.parent_path()) {
      parent /= part;
      if (fs::create_directory(folder_.path() / parent, seen_below)) {
        absl::StrAppend(&names_, parent.string(), "\n");
      }
    }
    absl::StrAppend(&names_, name.string(), "\n");
    return internal::WriteFile(folder_.path() / name, bytes, 0755);
  }

  bool Has(const fs::path& name) const {
    return access((folder_.path() / name).c_str(), F_OK) == 0;
  }

  absl::Status Copy(const fs::path& name, const fs::path& source) {
    WICK_ASSIGN_OR_RETURN(const std::string bytes, internal::ReadFile(source));
    return Add(name, bytes);
  }

  absl::StatusOr<std::string> Pack(const fs::path& busybox) const {
    return internal::OutputOf({busybox, "cpio", "-o", "-H", "newc", "-R", "0:0"}, names_,
                              folder_.path());
  }

 private:
  internal::ScratchFolder folder_;
  std::string names_;
};

// Gives the names of the files that it added, in loading order.
absl::StatusOr<std::string> AddModules(Archive& archive, const KernelCache& cache,
                                       const std::vector<std::string>& modules) {
  std::string added;
  if (modules.empty()) return added;
  WICK_ASSIGN_OR_RETURN(const std::vector<fs::path> files, cache.ModuleFiles(modules));
  for (const fs::path& file : files) {
    const fs::path name = "modules" / file.filename();
    if (archive.Has(name)) continue;
    WICK_RETURN_IF_ERROR(archive.Copy(name, file));
    absl::StrAppend(&added, file.filename().string(), " ");
  }
  return added;
}

}  // namespace

absl::StatusOr<WorkingFolder> WorkingFolder::Current() {
  std::error_code error;
  const fs::path path = fs::current_path(error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot find the working folder");
  // Sharing one of these folders would hide what the guest needs of its own.
  const std::string prefix = path / "";
  const bool hides_guest = prefix == "/" || prefix == "/dev/" || prefix.starts_with("/proc/") ||
                           prefix.starts_with("/sys/");
  return WorkingFolder{path, !hides_guest};
}

absl::StatusOr<internal::UniqueFd> BuildInitramfs(const VmOptions& options,
                                                  const Programs& programs,
                                                  const KernelCache& cache,
                                                  const WorkingFolder& folder,
                                                  const std::string& acpi_table) {
  WICK_ASSIGN_OR_RETURN(internal::ScratchFolder scratch,
                        internal::ScratchFolder::CreateTemporary());
  Archive archive(std::move(scratch));
  WICK_ASSIGN_OR_RETURN(const std::string base, AddModules(archive, cache, BaseModules(options)));
  WICK_ASSIGN_OR_RETURN(const std::string drivers,
                        AddModules(archive, cache, AdapterModules(options)));
  const std::string settings = Settings(options, cache, folder) + Assignment("base_modules", base) +
                               Assignment("adapter_modules", drivers);
  if (!acpi_table.empty()) {
    WICK_RETURN_IF_ERROR(archive.Add("kernel/firmware/acpi/wick.aml", acpi_table));
  }
  WICK_RETURN_IF_ERROR(archive.Add("init", kBootScript));
  WICK_RETURN_IF_ERROR(archive.Add("settings", settings));
  WICK_RETURN_IF_ERROR(archive.Copy("wick/busybox", programs.busybox));
  WICK_RETURN_IF_ERROR(archive.Add("wick/run.sh", kRunScript));
  WICK_RETURN_IF_ERROR(archive.Add("wick/job", Job(options, folder)));
  WICK_ASSIGN_OR_RETURN(const std::string packed, archive.Pack(programs.busybox));
  return internal::MemoryFile(packed);
}

}  // namespace wick::tool
