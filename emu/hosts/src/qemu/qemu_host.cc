#include "wick/emu/qemu_host.h"

#include "absl/strings/str_format.h"
#include "qemu/qemu_device.h"
#include "wick/status_macros.h"

namespace wick::emu {
namespace {

absl::StatusOr<std::unique_ptr<internal::QemuDevice>> CreateQemuDevice(
    const QemuHostOptions& options) {
  using internal::ProxyIommu;
  const internal::RealTimeOptions node = {.fabric = options.fabric,
                                          .node = options.node,
                                          .adapter = options.adapter,
                                          .outside_nic = options.outside_nic,
                                          .shared_fabric = options.shared_fabric,
                                          .run = options.run,
                                          .cards = options.cards,
                                          .virtual_function = options.virtual_function};
  if (node.functions() == 0 || (options.iommu && node.functions() > 1)) {
    return absl::InvalidArgumentError(
        "a guest needs at least one function, and behind an IOMMU it can have no more");
  }
  if (options.attachment == QemuAttachment::kVfioUser) {
    return internal::CreateVfioUserDevice(node, options.iommu);
  }
  const ProxyIommu available =
      options.attachment == QemuAttachment::kProxy ? ProxyIommu::kQemus : ProxyIommu::kStandIn;
  return internal::CreateProxyDevice(node, options.iommu ? available : ProxyIommu::kNone);
}

}  // namespace

static_assert(QemuHost::kPciAddress[9] == '0' + internal::kGuestSlot);

class QemuHost::Device {
 public:
  std::unique_ptr<internal::QemuDevice> attached;
};

absl::StatusOr<std::unique_ptr<QemuHost>> QemuHost::Create(const QemuHostOptions& options) {
  auto device = std::make_unique<Device>();
  WICK_ASSIGN_OR_RETURN(device->attached, CreateQemuDevice(options));
  return std::unique_ptr<QemuHost>(new QemuHost(std::move(device)));
}

QemuHost::QemuHost(std::unique_ptr<Device> device) : device_(std::move(device)) {}

QemuHost::~QemuHost() = default;

std::vector<std::string> QemuHost::QemuArguments() const {
  std::vector<std::string> arguments = device_->attached->Arguments();
  if (const internal::Channel* cable = device_->attached->node().outside_channel()) {
    arguments.insert(arguments.end(),
                     {"-netdev", absl::StrFormat("socket,id=outside,fd=%d", cable->qemu_fd()),
                      "-device", "virtio-net-pci,netdev=outside,rx_queue_size=1024,romfile="});
  }
  return arguments;
}

std::vector<int> QemuHost::QemuDescriptors() const {
  std::vector<int> descriptors = device_->attached->Descriptors();
  if (const internal::Channel* cable = device_->attached->node().outside_channel()) {
    descriptors.push_back(cable->qemu_fd());
  }
  return descriptors;
}

std::string QemuHost::GuestAcpiTable() const { return device_->attached->AcpiTable(); }

absl::Status QemuHost::Serve() {
  if (internal::Channel* cable = device_->attached->node().outside_channel()) cable->CloseQemuEnd();
  return device_->attached->Serve();
}

Fabric& QemuHost::fabric() { return device_->attached->node().fabric(); }
Adapter& QemuHost::adapter() { return device_->attached->node().adapter(); }

std::vector<Adapter*> QemuHost::adapters() {
  internal::RealTimeNode& node = device_->attached->node();
  std::vector<Adapter*> all;
  while (all.size() < node.function_count()) all.push_back(&node.adapter(all.size()));
  return all;
}

}  // namespace wick::emu
