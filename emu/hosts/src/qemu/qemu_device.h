// A way to put the adapter on the PCI bus of a QEMU guest.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "real-time/real_time_node.h"

namespace wick::emu::internal {

// The first card is in this slot, on bus 0, and the others follow it.
inline constexpr uint32_t kGuestSlot = 5;

// Where one of a node's functions goes, as QEMU's device properties say it.
struct GuestPlace {
  static GuestPlace Of(const RealTimeOptions& options, uint32_t function) {
    const uint32_t ports = options.virtual_function ? 1 : options.adapter.profile.ports;
    return {function == 0 ? "adapter" : "adapter" + std::to_string(function),
            absl::StrFormat("%x.%d", kGuestSlot + function / ports, function % ports), ports > 1};
  }

  std::string id, address;
  bool is_multifunction;
};

class QemuDevice {
 public:
  virtual ~QemuDevice() = default;

  virtual RealTimeNode& node() = 0;
  // What QEMU needs on its command line, and must inherit, for the adapter and its IOMMU.
  virtual std::vector<std::string> Arguments() = 0;
  virtual std::vector<int> Descriptors() = 0;
  // The table that the guest must be given, or nothing. See QemuHost::GuestAcpiTable.
  virtual std::string AcpiTable() const { return {}; }
  // Call it once QEMU has been started. It returns when QEMU exits or breaks the protocol.
  virtual absl::Status Serve() = 0;
};

enum class ProxyIommu : uint8_t { kNone, kQemus, kStandIn };

// Attaches the adapter by x-pci-proxy-dev, whose protocol is private to QEMU.
absl::StatusOr<std::unique_ptr<QemuDevice>> CreateProxyDevice(const RealTimeOptions& options,
                                                              ProxyIommu iommu);
// Attaches the adapter by vfio-user-pci, which came in QEMU 10.1.
absl::StatusOr<std::unique_ptr<QemuDevice>> CreateVfioUserDevice(const RealTimeOptions& options,
                                                                 bool iommu);

}  // namespace wick::emu::internal
