// Runs a command in a QEMU guest that has an emulated adapter on its PCI bus.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "wick/internal/options/cards.h"
#include "wick/internal/vm/hosted_adapter.h"

namespace wick::tool {

struct VmOptions : HostedAdapter {
  // Which of the guest's drivers gets the adapter. kNone leaves it unbound.
  enum class Bind : uint8_t { kMlx5, kVfio, kNone };

  std::vector<std::string> command;  // Never empty.
  Bind bind = Bind::kMlx5;
  CardOptions cards;
  std::string kernel;  // An unpacked kernel package. Empty means find one.
  bool has_adapter = true;
  // Gives the guest an ordinary NIC on the adapter's Ethernet fabric.
  bool outside_nic = false;
  bool show_kernel_log = false;
  uint32_t memory_mib = 1024;
  std::optional<uint32_t> mtu;  // Of the adapter's network device.
  bool without_kindnesses = false;
};

// Gives the command's exit status, or 128 plus the signal that ended it or this process.
absl::StatusOr<int> RunVm(const VmOptions& options);

}  // namespace wick::tool
