// A PCI function behind a vfio-user socket. Every access is a message, even where the server would
// let a BAR be mapped, so that a model sees each doorbell whole and in order.
#include <linux/pci_regs.h>
#include <sys/eventfd.h>

#include "absl/strings/str_format.h"
#include "vfio-user/client.h"
#include "wick/fw/bar.h"
#include "wick/internal/channel/control_channel.h"
#include "wick/internal/channel/remote_function.h"
#include "wick/internal/os/mapping.h"
#include "wick/internal/os/socket_file.h"
#include "wick/populate.h"
#include "wick/status_macros.h"

namespace wick::internal {
namespace {

class VfioUserFunction final : public RemoteFunction, DataPathObserver {
 public:
  absl::Status Open(UniqueFd socket, absl::Duration patience, const DeviceOptions& options) {
    WICK_ASSIGN_OR_RETURN(interrupt_, MakeEventFd());
    const vfio_user::Client::Options wishes = {
        .patience = patience,
        // Wakes whoever waits for an interrupt.
        .on_failure = [this] { eventfd_write(interrupt_.get(), 1); },
        .on_refusal = std::bind_front(Warn, DeviceOptions{.on_warning = options.on_warning})};
    WICK_ASSIGN_OR_RETURN(client_, vfio_user::Client::Start(std::move(socket), wishes));
    WICK_RETURN_IF_ERROR(Examine());
    return can_reset_ ? Reset() : SetUp();
  }

  absl::Status failure() const override { return client_->failure(); }

  uint32_t ReadConfig(uint32_t offset) override { return ReadDword(kConfig, offset); }
  void WriteConfig(uint32_t offset, uint32_t value) override {
    Write(kConfig, offset, fw::AsBytes(value));
  }
  uint32_t ReadRegister(uint32_t offset) override { return fw::Be32(ReadDword(kBar, offset)); }
  void WriteRegister(uint32_t offset, uint32_t value) override {
    Write(kBar, offset, fw::AsBytes(fw::Be32(value)));
  }

  // The page is plain memory, and OnDoorbell passes on what is stored in it.
  absl::StatusOr<UarMapping> MapUar(uint32_t index, bool write_combining) override {
    if (index >= bar_bytes_ / fw::kPageSize) {
      return absl::OutOfRangeError(absl::StrFormat("UAR %#x lies outside BAR 0", index));
    }
    WICK_ASSIGN_OR_RETURN(uars_[index], Mapping::Anonymous(fw::kPageSize));
    return UarMapping{uars_[index].bytes(), write_combining};
  }

  // There is no IOMMU, so this gives the 48 bits that a usual one has.
  std::vector<IovaRange> IovaRanges() override { return {{0, (uint64_t{1} << 48) - 1}}; }

  absl::Status MapDma(void* address, size_t size, uint64_t iova, bool writable) override {
    if (!Populate(address, size, writable)) {
      return absl::InvalidArgumentError(writable ? "the memory is not mapped, or not writable"
                                                 : "the memory is not mapped");
    }
    return client_->MapDma(static_cast<uint8_t*>(address), size, iova, writable);
  }
  absl::Status UnmapDma(uint64_t iova, size_t size) override {
    return client_->UnmapDma(iova, size);
  }

  int interrupt_fd() override { return interrupt_.get(); }

  absl::Status Reset() override {
    if (!can_reset_) return absl::UnimplementedError("the vfio-user device cannot be reset");
    WICK_RETURN_IF_ERROR(client_->Reset());
    return SetUp();
  }

  absl::Time Now() override { return MonotonicNow(); }
  bool has_own_calendar() const override { return true; }
  void WaitUntil(absl::Time deadline, int wake_fd) override {
    WaitReadable({interrupt_.get(), wake_fd}, deadline - Now());
  }

  DataPathObserver* observer() override { return this; }

 private:
  static constexpr uint32_t kBar = VFIO_PCI_BAR0_REGION_INDEX;
  static constexpr uint32_t kConfig = VFIO_PCI_CONFIG_REGION_INDEX;

  void OnDoorbell(uint32_t uar, uint32_t offset, Bytes bytes) override {
    Write(kBar, uint64_t{uar} * fw::kPageSize + offset, bytes);
  }

  // A completion needs both the server and the client's thread, which may be waiting for this core.
  bool OnEmptyPoll() override {
    std::this_thread::yield();
    return true;
  }

  // A register access has no way to return an error, so a refusal ends the connection.
  void FailIfRefused(const absl::Status& access, uint32_t region, uint64_t offset) {
    if (access.ok()) return;
    client_->FailIf({access.code(), absl::StrFormat("%s, at %#x in %s", access.message(), offset,
                                                    region == kBar ? "BAR 0" : "config space")});
  }

  uint32_t ReadDword(uint32_t region, uint32_t offset) {
    uint32_t value = ~0U;
    FailIfRefused(client_->Read(region, offset, fw::AsMutableBytes(value)), region, offset);
    return value;
  }

  void Write(uint32_t region, uint64_t offset, Bytes bytes) {
    FailIfRefused(client_->Write(region, offset, bytes), region, offset);
  }

  absl::Status Examine() {
    WICK_ASSIGN_OR_RETURN(const vfio_user::DeviceInfo device, client_->DescribeDevice());
    if ((device.flags & VFIO_DEVICE_FLAGS_PCI) == 0 || device.regions <= kConfig) {
      return absl::InvalidArgumentError("the vfio-user device is not a PCI device");
    }
    can_reset_ = (device.flags & VFIO_DEVICE_FLAGS_RESET) != 0;
    WICK_ASSIGN_OR_RETURN(const vfio_user::RegionInfo bar, client_->DescribeRegion(kBar));
    bar_bytes_ = bar.size;
    vfio_user::IrqInfo vectors{};
    if (device.irq_kinds > VFIO_PCI_MSIX_IRQ_INDEX) {
      WICK_ASSIGN_OR_RETURN(vectors, client_->DescribeIrqs(VFIO_PCI_MSIX_IRQ_INDEX));
    }
    const char* lack = bar_bytes_ < uint64_t{2} * fw::kPageSize ? "a BAR 0 of 8 KiB or more"
                       : vectors.count == 0                     ? "MSI-X"
                                                                : nullptr;
    if (lack == nullptr) return absl::OkStatus();
    const uint32_t ids = ReadConfig(PCI_VENDOR_ID);
    WICK_RETURN_IF_ERROR(failure());
    return absl::InvalidArgumentError(
        absl::StrFormat("the vfio-user device %04x:%04x is no mlx5 adapter: it lacks %s",
                        ids & 0xffff, ids >> 16, lack));
  }

  // What a kernel does for VFIO: memory decoding, and one vector. A server may take the vector from
  // the eventfd alone, or from config space as a VMM would write it, so it gets both.
  absl::Status SetUp() {
    Write(kConfig, PCI_COMMAND, fw::AsBytes(uint16_t{PCI_COMMAND_MEMORY}));
    if (const std::optional<uint32_t> msix = FindMsix()) {
      const auto others = (ReadConfig(*msix) >> 16) & ~PCI_MSIX_FLAGS_MASKALL;
      Write(kConfig, *msix + PCI_MSIX_FLAGS,
            fw::AsBytes(static_cast<uint16_t>(others | PCI_MSIX_FLAGS_ENABLE)));
    }
    return client_->SetFirstIrq(VFIO_PCI_MSIX_IRQ_INDEX, interrupt_.get());
  }

  std::optional<uint32_t> FindMsix() {
    // The list may be a circle, and config space has room for no more than these.
    constexpr int kMostCapabilities = 48;
    uint32_t at = ReadConfig(PCI_CAPABILITY_LIST) & 0xfc;
    for (int i = 0; i < kMostCapabilities && at != 0; ++i) {
      const uint32_t head = ReadConfig(at);
      if ((head & 0xff) == PCI_CAP_ID_MSIX) return at;
      at = head >> 8 & 0xfc;
    }
    return std::nullopt;
  }

  PrivateFd interrupt_;
  std::unique_ptr<vfio_user::Client> client_;
  bool can_reset_ = false;
  uint64_t bar_bytes_ = 0;
  std::map<uint32_t, Mapping> uars_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PciFunction>> OpenVfioUserFunction(const std::string& socket_path,
                                                                  const DeviceOptions& options) {
  WICK_ASSIGN_OR_RETURN(const absl::Duration patience, vfio_user::Patience());
  WICK_ASSIGN_OR_RETURN(UniqueFd socket, ConnectTo(socket_path));
  return OpenVfioUserFunction(std::move(socket), patience, options);
}

absl::StatusOr<std::unique_ptr<PciFunction>> OpenVfioUserFunction(UniqueFd socket,
                                                                  absl::Duration patience,
                                                                  const DeviceOptions& options) {
  auto function = std::make_unique<VfioUserFunction>();
  WICK_RETURN_IF_ERROR(function->Open(std::move(socket), patience, options));
  return function;
}

}  // namespace wick::internal
