// An adapter in the caller's own process, and the PciFunction through which a driver reaches it.
#pragma once

#include <linux/pci_regs.h>

#include <map>
#include <memory>
#include <mutex>

#include "wick/fw/bar.h"
#include "wick/internal/hosts/iommu.h"
#include "wick/pci_function.h"
#include "wick/private_fd.h"

namespace wick::emu::internal {

// A PCI slot. Its owner puts the adapter in.
class Slot : public Bus {
 public:
  Slot(uint32_t max_mappings, uint64_t memlock_bytes) : iommu(max_mappings, memlock_bytes) {}
  virtual ~Slot() = default;

  Page Translate(uint64_t page_address) override { return iommu.Translate(page_address); }
  void Interrupt(uint64_t address, uint32_t data) override;

  // Both reset the function, as VFIO does.
  absl::Status Open();
  void Close();
  // Resets the function, and then sets it up as a kernel would: memory decoding, and one vector.
  void Reset();
  absl::StatusOr<uint8_t*> UarPage(uint32_t index);

  Iommu iommu;
  Adapter* adapter = nullptr;
  wick::internal::PrivateFd interrupt;  // Valid while the function is open.
  bool interrupted = false;

 private:
  struct alignas(fw::kPageSize) Uar {
    uint8_t bytes[fw::kPageSize];
  };
  std::map<uint32_t, std::unique_ptr<Uar>> uars_;
};

// All of a function but its time and its data path. `lock` guards the slot.
template <class Lock>
class SlotFunction : public PciFunction {
 public:
  SlotFunction(Slot& slot, Lock& lock) : slot_(slot), lock_(lock) {}

  uint32_t ReadConfig(uint32_t offset) override {
    const std::lock_guard guard(lock_);
    return slot_.adapter->ConfigRead(offset, 4);
  }

  void WriteConfig(uint32_t offset, uint32_t value) override {
    const std::lock_guard guard(lock_);
    slot_.adapter->ConfigWrite(offset, 4, value);
  }

  uint32_t ReadRegister(uint32_t offset) override {
    const std::lock_guard guard(lock_);
    uint32_t value = 0;
    BeforeRegister();
    slot_.adapter->BarRead(offset, fw::AsMutableBytes(value));
    return fw::Be32(value);
  }

  void WriteRegister(uint32_t offset, uint32_t value) override {
    const std::lock_guard guard(lock_);
    BeforeRegister();
    slot_.adapter->BarWrite(offset, fw::AsBytes(fw::Be32(value)));
    AfterRegisterWrite();
  }

  absl::StatusOr<UarMapping> MapUar(uint32_t index, bool write_combining) override {
    const std::lock_guard guard(lock_);
    const absl::StatusOr<uint8_t*> page = slot_.UarPage(index);
    if (!page.ok()) return page.status();
    return UarMapping{*page, write_combining};
  }

  absl::StatusOr<uint8_t*> MapDeviceMemory(uint64_t offset, size_t size) override {
    const std::lock_guard guard(lock_);
    if (uint8_t* bytes = slot_.adapter->DeviceMemoryAt(offset, size)) return bytes;
    return absl::InvalidArgumentError("no device memory is allocated there");
  }

  std::vector<IovaRange> IovaRanges() override { return Iommu::Ranges(); }

  absl::Status MapDma(void* address, size_t size, uint64_t iova, bool writable) override {
    const std::lock_guard guard(lock_);
    return slot_.iommu.Map(address, size, iova, writable);
  }

  absl::Status UnmapDma(uint64_t iova, size_t size) override {
    const std::lock_guard guard(lock_);
    absl::Status status = slot_.iommu.Unmap(iova, size);
    if (status.ok()) slot_.adapter->OnUnmap(iova, size);
    return status;
  }

  int interrupt_fd() override { return slot_.interrupt.get(); }

  absl::Status Reset() override {
    const std::lock_guard guard(lock_);
    slot_.Reset();
    if (slot_.adapter->ConfigRead(PCI_VENDOR_ID, 4) != ~0U) return absl::OkStatus();
    return absl::UnavailableError("the device did not come back from its reset");
  }

 protected:
  // Both run under the lock.
  virtual void BeforeRegister() {}
  virtual void AfterRegisterWrite() {}

  Slot& slot_;
  Lock& lock_;
};

}  // namespace wick::emu::internal
