// Hosts a node's adapters as PCI devices of a QEMU guest, on the real clock. The guest must have
// one thread for its CPUs, and its memory must be a memory-backend-memfd with share=on.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "wick/emu/fabric.h"

namespace wick::emu {

// How the adapter reaches the guest's PCI bus, which depends on the release of QEMU.
enum class QemuAttachment : uint8_t {
  // QEMU 7.2, with -machine q35.
  kProxy,
  // QEMU 8.0 to 10.0, with -machine microvm,pcie=on. On other machines, later proxies call into KVM
  // to route an INTx pin, and crash without it.
  kProxyOnMicrovm,
  // QEMU 10.1 and later, with -machine q35.
  kVfioUser,
};

struct QemuHostOptions {
  FabricOptions fabric{};
  uint32_t node = 1;
  AdapterOptions adapter{};
  // Puts the adapter behind an Intel IOMMU. It remaps interrupts too, except on microvm.
  bool iommu = false;
  // Also plugs a virtio NIC of the guest into the fabric, which must be Ethernet.
  bool outside_nic = false;
  // To be a node of a fabric across processes: that fabric's folder, and a run begun on it.
  std::string shared_fabric{};
  uint32_t run = 0;
  QemuAttachment attachment = QemuAttachment::kProxy;
  // Each has a slot, from 5 on, and a function for each port of its profile. With `iommu`, there
  // can be only one function.
  uint32_t cards = 1;
  // The guest gets only this virtual function of the node's first port.
  std::optional<uint32_t> virtual_function{};
};

// Owns its fabric, its adapter and its sockets, but not QEMU, which the caller starts and ends.
class QemuHost {
 public:
  static constexpr std::string_view kPciAddress = "0000:00:05.0";
  // The oldest release that can host the adapter.
  static constexpr std::string_view kQemuRelease = "7.2";

  static absl::StatusOr<std::unique_ptr<QemuHost>> Create(const QemuHostOptions& options);
  ~QemuHost();

  // These go before any other PCI device on QEMU's command line. No other may take their slots.
  std::vector<std::string> QemuArguments() const;
  // QEMU must inherit these under the same numbers.
  std::vector<int> QemuDescriptors() const;
  // Empty, unless the machine has no IOMMU of its own and the host stands in for one. The guest
  // must then be given this ACPI table: for Linux, as a file in kernel/firmware/acpi/ of its
  // initramfs.
  std::string GuestAcpiTable() const;

  // Call it once QEMU has been started. It does all the work on this thread, and returns when QEMU
  // exits or breaks the protocol.
  absl::Status Serve();

  // Not safe while another thread is in Serve.
  Fabric& fabric();
  Adapter& adapter();  // The first.
  std::vector<Adapter*> adapters();

 private:
  class Device;
  explicit QemuHost(std::unique_ptr<Device> device);

  std::unique_ptr<Device> device_;
};

}  // namespace wick::emu
