#include "wick/internal/hosts/slot.h"

#include <sys/eventfd.h>

#include "absl/strings/str_format.h"
#include "wick/internal/adapter/config_space.h"

namespace wick::emu::internal {

void Slot::Interrupt(uint64_t /*address*/, uint32_t /*data*/) {
  interrupted = true;
  eventfd_write(interrupt.get(), 1);
}

absl::Status Slot::Open() {
  interrupt = wick::internal::UniqueFd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!interrupt.valid()) return absl::ErrnoToStatus(errno, "cannot create an eventfd");
  Reset();
  return absl::OkStatus();
}

void Slot::Close() {
  Reset();
  iommu.Clear();
  uars_.clear();
  interrupt = {};
}

void Slot::Reset() {
  constexpr uint32_t kMsiAddress = 0xfee00000;
  adapter->Reset();
  adapter->ConfigWrite(PCI_COMMAND, 2, PCI_COMMAND_MEMORY);
  const uint32_t vector[] = {kMsiAddress, 0, 0, 0};
  adapter->BarWrite(ConfigSpace::kMsixTable, fw::AsBytes(vector));
  adapter->ConfigWrite(ConfigSpace::kMsixCapability + PCI_MSIX_FLAGS, 2, PCI_MSIX_FLAGS_ENABLE);
}

absl::StatusOr<uint8_t*> Slot::UarPage(uint32_t index) {
  if (index < Adapter::kFirstUar || index >= Adapter::kDeviceMemoryStart / fw::kPageSize) {
    return absl::InvalidArgumentError(absl::StrFormat("page %#x of the BAR is not a UAR", index));
  }
  std::unique_ptr<Uar>& page = uars_[index];
  if (!page) page = std::make_unique<Uar>();
  return page->bytes;
}

}  // namespace wick::emu::internal
