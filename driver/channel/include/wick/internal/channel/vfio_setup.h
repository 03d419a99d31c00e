// Looks in sysfs for what stands between a PCI function and VFIO, and says how to mend it.
#pragma once

#include <filesystem>

#include "wick/driver/device_info.h"
#include "wick/pci_function.h"

namespace wick::internal {

struct VfioTarget {
  std::string address;  // In full, as in "0000:03:00.0".
  std::filesystem::path folder;
  std::string group;
};

// Where sysfs would have the function. Nothing if that is no PCI address.
std::optional<std::filesystem::path> PciFolderOf(std::string_view address, const VfioPaths& paths);
absl::StatusOr<VfioTarget> FindVfioTarget(std::string_view address, const VfioPaths& paths);
absl::Status GroupNotViable(const VfioTarget& target);
// The error for a failed open of VFIO's container or group.
absl::Status CannotOpen(const std::filesystem::path& node, int error, const VfioTarget& target);

// Opens the function, and sets `options.numa_node` to the function's own unless it is set.
absl::StatusOr<std::unique_ptr<PciFunction>> OpenVfioFunction(std::string_view address,
                                                              const VfioPaths& paths,
                                                              DeviceOptions& options);

}  // namespace wick::internal
