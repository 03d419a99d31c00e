// The adapter behind QEMU's proxy, which forwards accesses and leaves MSI-X and the IOMMU to us.
#include <linux/pci_regs.h>

#include <deque>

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

// One PCI function behind a proxy. The first also serves qtest's channel, which all share.
class ProxiedFunction final : public RemoteBus, public ProxiedDevice {
 public:
  ProxiedFunction(Channel channel, Qtest& qtest, GuestPlace its_place, bool is_first)
      : proxy(std::move(channel)),
        place(std::move(its_place)),
        qtest_(qtest),
        is_first_(is_first) {}

  Channel proxy;
  const GuestPlace place;
  GuestMemory memory;
  std::optional<StandInIommu> stand_in;
  std::optional<Vtd> iommu;
  RealTimeNode* node = nullptr;
  Adapter* adapter = nullptr;

 private:
  bool connected() const override { return proxy.open(); }

  Sockets Interests() override {
    return {proxy.Interest(), is_first_ ? qtest_.channel().Interest() : kNoSocket,
            stand_in ? stand_in->channel().Interest() : kNoSocket};
  }

  absl::Status Exchange(const Sockets& ready) override {
    if (ready[0].revents != 0) WICK_RETURN_IF_ERROR(ServeProxyMessage(proxy, *this));
    if (ready[1].revents != 0) qtest_.Exchange();
    if (ready[2].revents == 0) return absl::OkStatus();
    iommu->ForgetRegisters();
    return ServeProxyMessage(stand_in->channel(), *stand_in);
  }

  // The guest's invalidations do not reach the adapter.
  bool translations_change_unseen() const override { return iommu.has_value(); }

  Page Translate(uint64_t page_address) override {
    if (!iommu) return {memory.Find(page_address, fw::kPageSize), true};
    const auto mapping = iommu->Translate(page_address);
    if (!mapping) return {};
    return {memory.Find(mapping->page_address, fw::kPageSize), mapping->writable};
  }

  void Interrupt(uint64_t address, uint32_t data) override {
    std::optional<Msi> message = {{address, data}};
    if (iommu) message = iommu->Remap(*message);
    if (message && IsPlainMsi(message->address)) qtest_.Write32(message->address, message->data);
  }

  absl::Status SetMemoryMap(std::span<const RamRegion> regions) override {
    adapter->ForgetTranslations();
    return memory.SetMap(regions);
  }

  uint32_t ConfigRead(uint32_t offset, uint32_t size) override {
    const uint32_t value = adapter->ConfigRead(offset, size);
    return offset == PCI_BASE_ADDRESS_0 ? value & ~PCI_BASE_ADDRESS_MEM_TYPE_64 : value;
  }

  void ConfigWrite(uint32_t offset, uint32_t size, uint32_t value) override {
    // A guest sets its IOMMU up before it lets a device master the bus, which it does here.
    if (iommu) iommu->ForgetRegisters();
    if (!IsUpperHalfOfBar(offset)) adapter->ConfigWrite(offset, size, value);
  }

  void MemoryRead(uint64_t address, MutableBytes bytes) override {
    adapter->BarRead(BarOffset(address), bytes);
  }

  void MemoryWrite(uint64_t address, Bytes bytes) override {
    node->BarWrite(*adapter, BarOffset(address), bytes);
  }

  void Reset() override { adapter->Reset(); }

  Qtest& qtest_;
  const bool is_first_;
};

class ProxyDevice final : public QemuDevice {
 public:
  explicit ProxyDevice(Channel qtest) : qtest_(std::move(qtest)) {}

  absl::Status SetUp(const RealTimeOptions& options, ProxyIommu iommu) {
    std::vector<RemoteBus*> buses;
    for (uint32_t i = 0; i < options.functions(); ++i) {
      WICK_ASSIGN_OR_RETURN(Channel proxy, Channel::Create());
      buses.push_back(
          &functions_.emplace_back(std::move(proxy), qtest_, GuestPlace::Of(options, i), i == 0));
    }
    ProxiedFunction& first = functions_.front();
    if (iommu == ProxyIommu::kQemus) {
      first.iommu.emplace(
          first.memory, [this] { return Vtd::ReadFromQemu(qtest_); }, kGuestSlot);
    } else if (iommu == ProxyIommu::kStandIn) {
      WICK_ASSIGN_OR_RETURN(Channel registers, Channel::Create());
      StandInIommu& stand_in = first.stand_in.emplace(std::move(registers), qtest_);
      first.iommu.emplace(
          first.memory, [&stand_in] { return stand_in.registers(); }, kGuestSlot);
    }
    WICK_ASSIGN_OR_RETURN(node_, RealTimeNode::Create(options, buses));
    for (size_t i = 0; i < functions_.size(); ++i) {
      functions_[i].node = node_.get();
      functions_[i].adapter = &node_->adapter(i);
    }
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
    const auto add_proxy = [&](const GuestPlace& place, const Channel& channel) {
      add(absl::StrFormat("x-pci-proxy-dev,id=%s,addr=%s,fd=%d%s", place.id, place.address,
                          channel.qemu_fd(), place.is_multifunction ? ",multifunction=on" : ""));
    };
    if (ProxiedFunction& first = functions_.front(); first.stand_in) {
      add_proxy({"iommu", absl::StrFormat("%x", StandInIommu::kSlot), false},
                first.stand_in->channel());
    } else if (first.iommu) {
      add("intel-iommu,intremap=on,aw-bits=48");
    }
    for (const ProxiedFunction& each : functions_) add_proxy(each.place, each.proxy);
    return arguments;
  }

  std::vector<int> Descriptors() override {
    std::vector<int> descriptors;
    for (const Channel* channel : Channels()) descriptors.push_back(channel->qemu_fd());
    return descriptors;
  }

  std::string AcpiTable() const override {
    return functions_.front().stand_in ? StandInIommu::AcpiTable(kGuestSlot) : "";
  }

  absl::Status Serve() override {
    for (Channel* channel : Channels()) channel->CloseQemuEnd();
    return node_->Serve();
  }

 private:
  std::vector<Channel*> Channels() {
    std::vector<Channel*> all = {&qtest_.channel()};
    for (ProxiedFunction& each : functions_) {
      all.push_back(&each.proxy);
      if (each.stand_in) all.push_back(&each.stand_in->channel());
    }
    return all;
  }

  Qtest qtest_;
  std::deque<ProxiedFunction> functions_;
  std::unique_ptr<RealTimeNode> node_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<QemuDevice>> CreateProxyDevice(const RealTimeOptions& options,
                                                              ProxyIommu iommu) {
  WICK_ASSIGN_OR_RETURN(Channel qtest, Channel::Create());
  auto device = std::make_unique<ProxyDevice>(std::move(qtest));
  WICK_RETURN_IF_ERROR(device->SetUp(options, iommu));
  return device;
}

}  // namespace wick::emu::internal
