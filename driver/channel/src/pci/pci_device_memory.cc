// The device memory of a function that we own. The driver picks pages of the BAR's window, and the
// firmware puts memory behind them.
#include "wick/internal/channel/pci_channel.h"

namespace wick::internal {
namespace {

struct DeviceRegion : Region {
  std::unique_ptr<FirmwareObject> object;
};

}  // namespace

struct PciChannel::MemicBlock final : DeviceBlock {
  MemicBlock(PciChannel& owner, uint64_t range, const fw::DeallocMemic& command)
      : channel(owner), range_start(range), destroy(command) {}
  ~MemicBlock() override {
    channel.Destroy(fw::AsBytes(destroy));
    channel.memic_ranges_.erase(range_start);
  }

  PciChannel& channel;
  const uint64_t range_start;
  const fw::DeallocMemic destroy;
};

ControlChannel::Made<DeviceBlock> PciChannel::AllocateDeviceMemory(size_t size) {
  WICK_ASSIGN_OR_RETURN(const auto window,
                        QueryCaps<fw::DeviceMemoryCaps>(*this, fw::CapabilityType::kDeviceMemory));
  const auto units = static_cast<uint32_t>((size + fw::kMemicUnit - 1) & -size_t{fw::kMemicUnit});
  const uint32_t pages = (units + fw::kPageSize - 1) & -fw::kPageSize;
  uint64_t start = window.memic_bar_start_addr();
  for (const auto& [first, end] : memic_ranges_) {
    if (start + pages > first) start = end;
  }
  if (start + pages > window.memic_bar_start_addr() + window.memic_bar_size()) {
    return absl::ResourceExhaustedError("the adapter's window on its device memory is full");
  }
  WICK_ASSIGN_OR_RETURN(
      const auto reply,
      Call(*this, fw::AllocMemic().set_range_start_addr(start).set_range_size(pages).set_memic_size(
                      units)));
  memic_ranges_[start] = start + pages;
  auto block = std::make_unique<MemicBlock>(
      *this, start,
      fw::DeallocMemic().set_memic_start_addr(reply.memic_start_addr()).set_memic_size(units));
  block->size = size;
  block->bar_offset = reply.memic_start_addr();
  WICK_ASSIGN_OR_RETURN(block->bytes, function_->MapDeviceMemory(block->bar_offset, units));
  return block;
}

ControlChannel::Made<Region> PciChannel::RegisterDeviceMemory(const Domain& domain,
                                                              const DeviceBlock& block,
                                                              size_t offset, size_t size,
                                                              Access access) {
  const auto context = fw::WithMode(RegionContext(domain.number, access), block.mode)
                           .set_umr_en(false)
                           .set_start_addr(block.bar_offset + offset)
                           .set_len(size);
  auto region = std::make_unique<DeviceRegion>();
  fw::CreateMkey::Reply reply;
  WICK_ASSIGN_OR_RETURN(region->object, Create(fw::AsBytes(fw::CreateMkey().set_mkc(context)),
                                               fw::AsMutableBytes(reply)));
  region->lkey = region->rkey = reply.mkey_index() << 8 | context.mkey_7_0();
  return region;
}

}  // namespace wick::internal
