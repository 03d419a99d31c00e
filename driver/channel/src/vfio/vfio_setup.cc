#include "wick/internal/channel/vfio_setup.h"

#include <fnmatch.h>

#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "wick/internal/os/files.h"

namespace wick::internal {
namespace {

namespace fs = std::filesystem;

std::string FirstWord(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

// mlx5_vfio_pci is a variant for virtual functions, which adds migration.
bool IsVfioDriver(std::string_view driver) {
  return driver == "vfio-pci" || driver == "mlx5_vfio_pci";
}

std::string BindCommand(const std::string& address) {
  return absl::StrFormat("'sudo driverctl --nosave set-override %s vfio-pci'", address);
}

}  // namespace

std::optional<fs::path> PciFolderOf(std::string_view address, const VfioPaths& paths) {
  std::string full = absl::AsciiStrToLower(std::string(address));
  const std::string hex = "[0-9a-f]", slot = hex + hex + ":" + hex + hex + ".[0-7]";
  if (fnmatch(slot.c_str(), full.c_str(), 0) == 0) full.insert(0, "0000:");
  if (fnmatch((hex + hex + hex + hex + "*:" + slot).c_str(), full.c_str(), FNM_PATHNAME) != 0) {
    return std::nullopt;
  }
  return fs::path(paths.sysfs) / "bus/pci/devices" / full;
}

absl::StatusOr<VfioTarget> FindVfioTarget(std::string_view address, const VfioPaths& paths) {
  const std::optional<fs::path> folder = PciFolderOf(address, paths);
  if (!folder) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "'%s' is not a PCI address such as 0000:03:00.0; list adapters with 'lspci -Dd 15b3:'",
        address));
  }
  VfioTarget target = {folder->filename(), *folder, ""};
  const char* name = target.address.c_str();
  const std::string vendor = FirstWord(target.folder / "vendor");
  if (vendor.empty()) {
    return absl::NotFoundError(
        absl::StrFormat("no PCI device is at %s; list adapters with 'lspci -Dd 15b3:'", name));
  }
  if (vendor != "0x15b3") {
    return absl::InvalidArgumentError(absl::StrFormat(
        "%s is another vendor's device (%s); list adapters with 'lspci -Dd 15b3:'", name, vendor));
  }
  target.group = LinkTarget(target.folder / "iommu_group");
  if (target.group.empty()) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "%s has no IOMMU; turn on VT-d or AMD-Vi in the firmware's set-up, add intel_iommu=on to "
        "GRUB_CMDLINE_LINUX in /etc/default/grub, then 'sudo update-grub' and reboot",
        name));
  }
  const std::string driver = LinkTarget(target.folder / "driver");
  if (!IsVfioDriver(driver)) {
    return absl::FailedPreconditionError(
        absl::StrFormat("%s is bound to %s, not vfio-pci; run %s%s", name,
                        driver.empty() ? "no driver" : driver, BindCommand(target.address),
                        driver == "mlx5_core" ? ", or leave it and use a devx: device" : ""));
  }
  // A kernel that offers only iommufd has neither groups nor containers, only nodes under devices/.
  const fs::path nodes = fs::path(paths.dev) / "vfio";
  if (std::error_code ignored;
      fs::exists(nodes / "devices", ignored) &&
      !(fs::exists(nodes / "vfio", ignored) && fs::exists(nodes / target.group, ignored))) {
    return absl::UnimplementedError(absl::StrFormat(
        "%s is offered only through iommufd and its own node in %s, which Wick does not use; it "
        "needs %s and %s, from a kernel with CONFIG_VFIO_GROUP, or use a devx: device",
        name, (nodes / "devices").string(), (nodes / "vfio").string(),
        (nodes / target.group).string()));
  }
  return target;
}

absl::Status GroupNotViable(const VfioTarget& target) {
  std::string mend;
  std::error_code error;
  for (const auto& member : fs::directory_iterator(target.folder / "iommu_group/devices", error)) {
    const std::string name = member.path().filename(),
                      driver = LinkTarget(member.path() / "driver");
    if (driver.empty() || IsVfioDriver(driver) || driver == "pcieport" || driver == "pci-stub")
      continue;
    absl::StrAppendFormat(&mend, "; %s is bound to %s, so run %s", name, driver, BindCommand(name));
  }
  return absl::FailedPreconditionError(absl::StrFormat(
      "IOMMU group %s is not viable: each device in it must be bound to vfio-pci or to nothing%s",
      target.group, mend));
}

absl::Status CannotOpen(const fs::path& node, int error, const VfioTarget& target) {
  const std::string path = node;
  switch (error) {
    case ENOENT:
      return absl::FailedPreconditionError(absl::StrFormat(
          "%s does not exist; run 'sudo modprobe vfio-pci', or pass it into the container", path));
    case EACCES:
    case EPERM:
      return absl::PermissionDeniedError(
          absl::StrFormat("no permission to open %s; run 'sudo chown $USER %s'", path, path));
    case EBUSY:
      return absl::UnavailableError(absl::StrFormat(
          "%s has an owner already; find it with 'sudo fuser -v %s'", target.address, path));
    default: return absl::ErrnoToStatus(error, "cannot open " + path);
  }
}

}  // namespace wick::internal
