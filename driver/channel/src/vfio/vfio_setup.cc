#include "wick/internal/channel/vfio_setup.h"

#include <fnmatch.h>

#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"

namespace wick::internal {
namespace {

namespace fs = std::filesystem;

// Empty if there is no such link.
std::string LinkTarget(const fs::path& link) {
  std::error_code error;
  return fs::read_symlink(link, error).filename();
}

std::string FirstWord(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

std::string BindCommand(const std::string& address) {
  return absl::StrFormat("'sudo driverctl --nosave set-override %s vfio-pci'", address);
}

}  // namespace

absl::StatusOr<VfioTarget> FindVfioTarget(std::string_view address, const VfioPaths& paths) {
  VfioTarget target;
  target.address = absl::AsciiStrToLower(std::string(address));
  const std::string hex = "[0-9a-f]", slot = hex + hex + ":" + hex + hex + ".[0-7]";
  if (fnmatch(slot.c_str(), target.address.c_str(), 0) == 0) target.address.insert(0, "0000:");
  if (fnmatch((hex + hex + hex + hex + "*:" + slot).c_str(), target.address.c_str(),
              FNM_PATHNAME) != 0) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "'%s' is not a PCI address such as 0000:03:00.0; list adapters with 'lspci -Dd 15b3:'",
        address));
  }
  const char* name = target.address.c_str();
  target.folder = fs::path(paths.sysfs) / "bus/pci/devices" / name;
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
  if (driver != "vfio-pci") {
    return absl::FailedPreconditionError(
        absl::StrFormat("%s is bound to %s, not vfio-pci; run %s%s", name,
                        driver.empty() ? "no driver" : driver, BindCommand(target.address),
                        driver == "mlx5_core" ? ", or leave it and use a devx: device" : ""));
  }
  return target;
}

absl::Status GroupNotViable(const VfioTarget& target) {
  std::string mend;
  std::error_code error;
  for (const auto& member : fs::directory_iterator(target.folder / "iommu_group/devices", error)) {
    const std::string name = member.path().filename(),
                      driver = LinkTarget(member.path() / "driver");
    if (driver.empty() || driver == "vfio-pci" || driver == "pcieport" || driver == "pci-stub")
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
