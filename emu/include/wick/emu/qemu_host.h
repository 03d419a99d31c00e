// Hosts one adapter as a PCI device of a QEMU guest, on the real clock. The guest must be a q35
// machine with one thread for its CPUs, and its memory must be a shared file.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "wick/emu/fabric.h"

namespace wick::emu {

struct QemuHostOptions {
  FabricOptions fabric{};
  uint32_t node = 1;
  AdapterOptions adapter{};
  // Puts the adapter behind an Intel IOMMU with interrupt remapping.
  bool iommu = false;
  // Also plugs a virtio NIC of the guest into the fabric, which must be Ethernet.
  bool outside_nic = false;
  // To be a node of a fabric across processes: that fabric's folder, and a run begun on it.
  std::string shared_fabric{};
  uint32_t run = 0;
};

// Owns its fabric, its adapter and its sockets, but not QEMU, which the caller starts and ends.
class QemuHost {
 public:
  static constexpr std::string_view kPciAddress = "0000:00:05.0";
  // The device protocol is private to QEMU, so no other release is trusted to speak it.
  static constexpr std::string_view kQemuRelease = "7.2";

  static absl::StatusOr<std::unique_ptr<QemuHost>> Create(const QemuHostOptions& options);
  ~QemuHost();

  // These go before any other PCI device on QEMU's command line.
  std::vector<std::string> QemuArguments() const;
  // QEMU must inherit these under the same numbers.
  std::vector<int> QemuDescriptors() const;

  // Call it once QEMU has been started. It does all the work on this thread, and returns when QEMU
  // exits or breaks the protocol.
  absl::Status Serve();

  // Not safe while another thread is in Serve.
  Fabric& fabric();
  Adapter& adapter();

 private:
  class Device;
  explicit QemuHost(std::unique_ptr<Device> device);

  std::unique_ptr<Device> device_;
};

}  // namespace wick::emu
