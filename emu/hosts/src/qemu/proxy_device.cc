// The adapter behind QEMU's proxy, which forwards accesses and leaves MSI-X and the IOMMU to us.
#include <linux/pci_regs.h>

#include "absl/strings/str_format.h"
#include "qemu/proxy.h"
#include "qemu/qemu_device.h"
#include "qemu/stand_in_iommu.h"
#include "wick/fw/bar.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

// An MSI to any other address would have QEMU store to a place of the guest's choosing.
bool IsPlainMsi(uint64_t address) { return (address & ~uint64_t{0xff00c}) == 0xfee00000; }

// A BAR is aligned to its size. The adapter's own copy of its address is lost in a reset.
uint64_t BarOffset(uint64_t address) { return address % Adapter::kBarBytes; }

// The proxy decodes only below 4 GiB, so the guest is shown a 32-bit BAR, with no upper half.
bool IsUpperHalfOfBar(uint32_t config_offset) {
  return (config_offset & ~3U) == PCI_BASE_ADDRESS_1;
}

class ProxyDevice final : public QemuDevice, public RemoteBus, public ProxiedDevice {
 public:
  ProxyDevice(Channel proxy, Channel qtest) : proxy_(std::move(proxy)), qtest_(std::move(qtest)) {}

  void UseQemusIommu() {
    iommu_.emplace(
        memory_, [this] { return Vtd::ReadFromQemu(qtest_); }, kGuestSlot);
  }

  void UseStandInIommu(Channel channel) {
    StandInIommu& stand_in = stand_in_.emplace(std::move(channel), qtest_);
    iommu_.emplace(
        memory_, [&stand_in] { return stand_in.registers(); }, kGuestSlot);
  }

  absl::Status CreateNode(const RealTimeOptions& options) {
    WICK_ASSIGN_OR_RETURN(node_, RealTimeNode::Create(options, *this));
    return absl::OkStatus();
  }

  RealTimeNode& node() override { return *node_; }

  std::vector<std::string> Arguments() override {
    std::vector<std::string> arguments = {
        "-chardev",   absl::StrFormat("socket,id=qtest,fd=%d", qtest_.channel().qemu_fd()),
        "-qtest",     "chardev:qtest",
        "-qtest-log", "none"};
    const auto add = [&](const std::string& device) {
      arguments.insert(arguments.end(), {"-device", device});
    };
    const auto add_proxy = [&](const char* id, uint32_t slot, const Channel& channel) {
      add(absl::StrFormat("x-pci-proxy-dev,id=%s,addr=%x,fd=%d", id, slot, channel.qemu_fd()));
    };
    if (stand_in_) {
      add_proxy("iommu", StandInIommu::kSlot, stand_in_->channel());
    } else if (iommu_) {
      add("intel-iommu,intremap=on,aw-bits=48");
    }
    add_proxy("adapter", kGuestSlot, proxy_);
    return arguments;
  }

  std::vector<int> Descriptors() override {
    std::vector<int> descriptors;
    for (const Channel* channel : Channels()) descriptors.push_back(channel->qemu_fd());
    return descriptors;
  }

  std::string AcpiTable() const override {
    return stand_in_ ? StandInIommu::AcpiTable(kGuestSlot) : "";
  }

  absl::Status Serve() override {
    for (Channel* channel : Channels()) channel->CloseQemuEnd();
    return node_->Serve();
  }

 private:
  std::vector<Channel*> Channels() {
    std::vector<Channel*> all = {&proxy_, &qtest_.channel()};
    if (stand_in_) all.push_back(&stand_in_->channel());
    return all;
  }

  bool connected() const override { return proxy_.open(); }

  Sockets Interests() override {
    return {proxy_.Interest(), qtest_.channel().Interest(),
            stand_in_ ? stand_in_->channel().Interest() : kNoSocket};
  }

  absl::Status Exchange(const Sockets& ready) override {
    if (ready[0].revents != 0) WICK_RETURN_IF_ERROR(ServeProxyMessage(proxy_, *this));
    if (ready[1].revents != 0) qtest_.Exchange();
    if (ready[2].revents == 0) return absl::OkStatus();
    iommu_->ForgetRegisters();
    return ServeProxyMessage(stand_in_->channel(), *stand_in_);
  }

  // The guest's invalidations do not reach the adapter.
  bool translations_change_unseen() const override { return iommu_.has_value(); }

  Page Translate(uint64_t page_address) override {
    if (!iommu_) return {memory_.Find(page_address, fw::kPageSize), true};
    const auto mapping = iommu_->Translate(page_address);
    if (!mapping) return {};
    return {memory_.Find(mapping->page_address, fw::kPageSize), mapping->writable};
  }

  void Interrupt(uint64_t address, uint32_t data) override {
    std::optional<Msi> message = {{address, data}};
    if (iommu_) message = iommu_->Remap(*message);
    if (message && IsPlainMsi(message->address)) qtest_.Write32(message->address, message->data);
  }

  absl::Status SetMemoryMap(std::span<const RamRegion> regions) override {
    node_->adapter().ForgetTranslations();
    return memory_.SetMap(regions);
  }

  uint32_t ConfigRead(uint32_t offset, uint32_t size) override {
    const uint32_t value = node_->adapter().ConfigRead(offset, size);
    return offset == PCI_BASE_ADDRESS_0 ? value & ~PCI_BASE_ADDRESS_MEM_TYPE_64 : value;
  }

  void ConfigWrite(uint32_t offset, uint32_t size, uint32_t value) override {
    // A guest sets its IOMMU up before it lets a device master the bus, which it does here.
    if (iommu_) iommu_->ForgetRegisters();
    if (!IsUpperHalfOfBar(offset)) node_->adapter().ConfigWrite(offset, size, value);
  }

  void MemoryRead(uint64_t address, MutableBytes bytes) override {
    node_->adapter().BarRead(BarOffset(address), bytes);
  }

  void MemoryWrite(uint64_t address, Bytes bytes) override {
    node_->BarWrite(BarOffset(address), bytes);
  }

  void Reset() override { node_->adapter().Reset(); }

  Channel proxy_;
  Qtest qtest_;
  GuestMemory memory_;
  std::optional<StandInIommu> stand_in_;
  std::optional<Vtd> iommu_;
  std::unique_ptr<RealTimeNode> node_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<QemuDevice>> CreateProxyDevice(const RealTimeOptions& options,
                                                              ProxyIommu iommu) {
  WICK_ASSIGN_OR_RETURN(Channel proxy, Channel::Create());
  WICK_ASSIGN_OR_RETURN(Channel qtest, Channel::Create());
  auto device = std::make_unique<ProxyDevice>(std::move(proxy), std::move(qtest));
  if (iommu == ProxyIommu::kQemus) device->UseQemusIommu();
  if (iommu == ProxyIommu::kStandIn) {
    WICK_ASSIGN_OR_RETURN(Channel registers, Channel::Create());
    device->UseStandInIommu(std::move(registers));
  }
  WICK_RETURN_IF_ERROR(device->CreateNode(options));
  return device;
}

}  // namespace wick::emu::internal
