// A PCI function through the kernel's VFIO interface.
#include <fcntl.h>
#include <linux/vfio.h>
#include <sys/ioctl.h>

#include <map>

#include "absl/strings/str_format.h"
#include "wick/driver/internal/barriers.h"
#include "wick/fw/bar.h"
#include "wick/internal/channel/control_channel.h"
#include "wick/internal/channel/vfio_setup.h"
#include "wick/internal/os/mapping.h"
#include "wick/internal/os/waiting.h"

namespace wick::internal {
namespace {

constexpr size_t kInitSegmentBytes = size_t{2} * fw::kPageSize;

class VfioFunction final : public PciFunction {
 public:
  absl::Status Open(const VfioTarget& target, const VfioPaths& paths) {
    if (sysconf(_SC_PAGESIZE) != fw::kPageSize) {
      return absl::UnimplementedError("VFIO needs a kernel with 4 KiB pages; use a devx: device");
    }
    WICK_RETURN_IF_ERROR(Attach(target, paths));
    WICK_ASSIGN_OR_RETURN(config_, QueryRegion(VFIO_PCI_CONFIG_REGION_INDEX));
    WICK_ASSIGN_OR_RETURN(bar_, QueryRegion(VFIO_PCI_BAR0_REGION_INDEX));
    WICK_RETURN_IF_ERROR(MapRegisters(target));
    return EnableInterrupt();
  }

  uint32_t ReadConfig(uint32_t offset) override {
    uint32_t value = ~0U;
    return pread(device_.get(), &value, 4, ConfigAt(offset)) == 4 ? value : ~0U;
  }

  void WriteConfig(uint32_t offset, uint32_t value) override {
    // As on the bus, a write that fails is lost. The next read shows it.
    if (pwrite(device_.get(), &value, 4, ConfigAt(offset)) != 4) return;
  }

  uint32_t ReadRegister(uint32_t offset) override {
    return fw::Be32(LoadOnce<uint32_t>(init_segment_.bytes() + offset));
  }

  void WriteRegister(uint32_t offset, uint32_t value) override {
    StoreOnce(init_segment_.bytes() + offset, fw::Be32(value));
  }

  absl::StatusOr<UarMapping> MapUar(uint32_t index, bool write_combining) override {
    const uint64_t offset = uint64_t{index} * fw::kPageSize;
    if (offset >= bar_.size) {
      return absl::OutOfRangeError(absl::StrFormat("UAR %#x lies outside BAR 0", index));
    }
    // An old mapping of the page would silently decide the new one's memory type.
    Mapping& page = uars_[index] = {};
    if (write_combining && sysfs_combining_.valid()) {
      if (auto mapped = Mapping::Shared(sysfs_combining_.get(), offset, fw::kPageSize);
          mapped.ok()) {
        page = *std::move(mapped);
        return UarMapping{page.bytes(), true};
      }
    }
    WICK_ASSIGN_OR_RETURN(page, MapUncached(offset, fw::kPageSize));
    return UarMapping{page.bytes(), false, why_uncached_};
  }

  absl::StatusOr<uint8_t*> MapDeviceMemory(uint64_t offset, size_t size) override {
    if (offset > bar_.size || size > bar_.size - offset) {
      return absl::OutOfRangeError("the device memory lies outside BAR 0");
    }
    const uint64_t within = offset % fw::kPageSize;
    WICK_ASSIGN_OR_RETURN(Mapping pages, MapUncached(offset - within, within + size));
    return (device_memory_[offset] = std::move(pages)).bytes() + within;
  }

  std::vector<IovaRange> IovaRanges() override {
    std::vector<uint8_t> buffer(fw::kPageSize);
    fw::Store(buffer.data(), static_cast<uint32_t>(buffer.size()));
    std::vector<IovaRange> ranges;
    const bool described = ioctl(container_.get(), VFIO_IOMMU_GET_INFO, buffer.data()) == 0;
    const auto info = fw::Load<vfio_iommu_type1_info>(buffer.data());
    for (uint32_t at = described && (info.flags & VFIO_IOMMU_INFO_CAPS) ? info.cap_offset : 0;
         at != 0;) {
      const auto header = fw::Load<vfio_info_cap_header>(&buffer[at]);
      if (header.id == VFIO_IOMMU_TYPE1_INFO_CAP_IOVA_RANGE) {
        using List = vfio_iommu_type1_info_cap_iova_range;
        ranges.resize(fw::Load<uint32_t>(&buffer[at + offsetof(List, nr_iovas)]));
        static_assert(sizeof(IovaRange) == sizeof(vfio_iova_range));
        std::memcpy(ranges.data(), &buffer[at + sizeof(List)], ranges.size() * sizeof(IovaRange));
      }
      at = header.next;
    }
    if (!ranges.empty()) return ranges;
    // What any x86 IOMMU offers: 39 bits, less the window for interrupt messages.
    return {{0, 0xfedfffff}, {0xfef00000, (uint64_t{1} << 39) - 1}};
  }

  absl::Status MapDma(void* address, size_t size, uint64_t iova, bool writable) override {
    vfio_iommu_type1_dma_map map = {
        .argsz = sizeof(map),
        .flags = VFIO_DMA_MAP_FLAG_READ | (writable ? VFIO_DMA_MAP_FLAG_WRITE : 0U),
        .vaddr = reinterpret_cast<uintptr_t>(address),
        .iova = iova,
        .size = size};
    if (ioctl(container_.get(), VFIO_IOMMU_MAP_DMA, &map) == 0) return absl::OkStatus();
    switch (errno) {
      case ENOMEM: return MemlockError(size);
      case EFAULT:
        return absl::InvalidArgumentError(writable ? "the memory is not mapped, or not writable"
                                                   : "the memory is not mapped");
      case ENOSPC:
        return absl::ResourceExhaustedError(
            "all of VFIO's DMA mappings are in use; register fewer, larger regions, or raise "
            "/sys/module/vfio_iommu_type1/parameters/dma_entry_limit");
      default: return absl::ErrnoToStatus(errno, "VFIO cannot map the memory");
    }
  }

  absl::Status UnmapDma(uint64_t iova, size_t size) override {
    vfio_iommu_type1_dma_unmap unmap{};
    unmap.argsz = sizeof(unmap);
    unmap.iova = iova;
    unmap.size = size;
    if (ioctl(container_.get(), VFIO_IOMMU_UNMAP_DMA, &unmap) == 0) return absl::OkStatus();
    return absl::ErrnoToStatus(errno, "VFIO cannot unmap the memory");
  }

  int interrupt_fd() override { return interrupt_.get(); }

  absl::Status Reset() override {
    if (ioctl(device_.get(), VFIO_DEVICE_RESET) == 0) return absl::OkStatus();
    return absl::ErrnoToStatus(errno, "VFIO cannot reset the device");
  }

  absl::Time Now() override { return MonotonicNow(); }

  bool has_own_calendar() const override { return true; }
  void WaitUntil(absl::Time deadline, int wake_fd) override {
    WaitReadable({interrupt_.get(), wake_fd}, deadline - Now());
  }

 private:
  off_t ConfigAt(uint32_t offset) const { return static_cast<off_t>(config_.offset + offset); }

  static absl::StatusOr<UniqueFd> OpenNode(const std::filesystem::path& node,
                                           const VfioTarget& target) {
    UniqueFd fd(open(node.c_str(), O_RDWR | O_CLOEXEC));
    if (!fd.valid()) return CannotOpen(node, errno, target);
    return fd;
  }

  absl::Status Attach(const VfioTarget& target, const VfioPaths& paths) {
    const auto nodes = std::filesystem::path(paths.dev) / "vfio";
    WICK_ASSIGN_OR_RETURN(container_, OpenNode(nodes / "vfio", target));
    WICK_ASSIGN_OR_RETURN(group_, OpenNode(nodes / target.group, target));
    if (ioctl(container_.get(), VFIO_GET_API_VERSION) != VFIO_API_VERSION ||
        ioctl(container_.get(), VFIO_CHECK_EXTENSION, VFIO_TYPE1v2_IOMMU) != 1) {
      return absl::FailedPreconditionError(
          "VFIO lacks the type 1 IOMMU interface; run 'sudo modprobe vfio_iommu_type1'");
    }
    vfio_group_status status = {.argsz = sizeof(status), .flags = 0};
    if (ioctl(group_.get(), VFIO_GROUP_GET_STATUS, &status) != 0 ||
        (status.flags & VFIO_GROUP_FLAGS_VIABLE) == 0) {
      return GroupNotViable(target);
    }
    const int container = container_.get();
    if (ioctl(group_.get(), VFIO_GROUP_SET_CONTAINER, &container) != 0 ||
        ioctl(container, VFIO_SET_IOMMU, VFIO_TYPE1v2_IOMMU) != 0) {
      if (errno != EPERM) return absl::ErrnoToStatus(errno, "VFIO cannot attach the IOMMU group");
      return absl::FailedPreconditionError(
          "the IOMMU does not remap interrupts; turn that on in the firmware's set-up, and check "
          "with 'dmesg | grep -i remapping'");
    }
    device_ = UniqueFd(ioctl(group_.get(), VFIO_GROUP_GET_DEVICE_FD, target.address.c_str()));
    if (!device_.valid()) return absl::ErrnoToStatus(errno, "VFIO cannot open " + target.address);
    return absl::OkStatus();
  }

  absl::StatusOr<vfio_region_info> QueryRegion(uint32_t index) {
    vfio_region_info region{};
    region.argsz = sizeof(region);
    region.index = index;
    if (ioctl(device_.get(), VFIO_DEVICE_GET_REGION_INFO, &region) == 0) return region;
    return absl::ErrnoToStatus(errno, "VFIO cannot describe the device's regions");
  }

  // VFIO maps a BAR uncached, and its first use fixes that type for all of it. So where sysfs
  // can be mapped, each page comes from there with its own type, and VFIO's BAR is never touched.
  absl::Status MapRegisters(const VfioTarget& target) {
    sysfs_uncached_ = UniqueFd(open((target.folder / "resource0").c_str(), O_RDWR | O_CLOEXEC));
    if (!sysfs_uncached_.valid()) {
      why_uncached_ =
          "it comes from the function's resource0 in sysfs, which this user cannot open";
    }
    if (auto mapped = MapUncached(0, kInitSegmentBytes); mapped.ok()) {
      init_segment_ = *std::move(mapped);
      if (sysfs_uncached_.valid()) {
        sysfs_combining_ =
            UniqueFd(open((target.folder / "resource0_wc").c_str(), O_RDWR | O_CLOEXEC));
      }
      return absl::OkStatus();
    }
    why_uncached_ =
        "sysfs refuses to map the BAR, as it does under lockdown, and on newer kernels, whose VFIO "
        "claims the BAR when it is opened; a devx: device keeps BlueFlame";
    sysfs_uncached_ = {};
    WICK_ASSIGN_OR_RETURN(init_segment_, MapUncached(0, kInitSegmentBytes));
    return absl::OkStatus();
  }

  absl::StatusOr<Mapping> MapUncached(uint64_t offset, size_t size) const {
    if (sysfs_uncached_.valid()) return Mapping::Shared(sysfs_uncached_.get(), offset, size);
    return Mapping::Shared(device_.get(), bar_.offset + offset, size);
  }

  absl::Status EnableInterrupt() {
    WICK_ASSIGN_OR_RETURN(interrupt_, MakeEventFd());
    vfio_irq_set set{};
    set.argsz = sizeof(set) + sizeof(int32_t);
    set.flags = VFIO_IRQ_SET_DATA_EVENTFD | VFIO_IRQ_SET_ACTION_TRIGGER;
    set.index = VFIO_PCI_MSIX_IRQ_INDEX;
    set.count = 1;
    alignas(vfio_irq_set) uint8_t request[sizeof(set) + sizeof(int32_t)];
    fw::Store(request, set);
    fw::Store(request + sizeof(set), interrupt_.get());
    if (ioctl(device_.get(), VFIO_DEVICE_SET_IRQS, request) == 0) return absl::OkStatus();
    return absl::ErrnoToStatus(errno, "VFIO cannot enable MSI-X");
  }

  // Closed in reverse: the mappings, then the device, which resets it, and the container last.
  PrivateFd container_, group_, device_, interrupt_, sysfs_uncached_, sysfs_combining_;
  std::string_view why_uncached_ =
      "sysfs has no resource0_wc for the function, or refuses to map it";
  vfio_region_info config_{}, bar_{};
  Mapping init_segment_;
  std::map<uint32_t, Mapping> uars_;
  std::map<uint64_t, Mapping> device_memory_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PciFunction>> OpenVfioFunction(std::string_view address,
                                                              const VfioPaths& paths,
                                                              DeviceOptions& options) {
  WICK_ASSIGN_OR_RETURN(const VfioTarget target, FindVfioTarget(address, paths));
  if (!options.numa_node) options.numa_node = NumaNodeOf(target.folder);
  auto function = std::make_unique<VfioFunction>();
  WICK_RETURN_IF_ERROR(function->Open(target, paths));
  return function;
}

}  // namespace wick::internal
