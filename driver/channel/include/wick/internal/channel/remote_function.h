// A PCI function that another process models, and that is reached by vfio-user.
#pragma once

#include <memory>
#include <string>

#include "wick/driver/device_info.h"
#include "wick/pci_function.h"
#include "wick/unique_fd.h"

namespace wick::internal {

// Once the other process has failed, registers read as all ones, as those of a vanished device do.
class RemoteFunction : public PciFunction {
 public:
  virtual absl::Status failure() const = 0;
};

// Why a remote function is gone. OK for one that still works, and for any other kind of function.
inline absl::Status FailureOf(const PciFunction& function) {
  const auto* remote = dynamic_cast<const RemoteFunction*>(&function);
  return remote != nullptr ? remote->failure() : absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<PciFunction>> OpenVfioUserFunction(const std::string& socket_path,
                                                                  const DeviceOptions& options);
// Opens the function on a socket that is connected already.
absl::StatusOr<std::unique_ptr<PciFunction>> OpenVfioUserFunction(UniqueFd socket,
                                                                  absl::Duration patience,
                                                                  const DeviceOptions& options);

}  // namespace wick::internal
