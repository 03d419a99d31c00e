// The registers of an Intel IOMMU, for QEMU's microvm machine, which has none. Vtd walks the
// guest's tables in any case, so all that is missing is somewhere for the guest to say where they
// are.
//
// The registers are the BAR of a second proxy device, which hides from the guest's PCI scan. The
// guest finds them through an ACPI table. The IOMMU covers only the adapter, and remaps no
// interrupt.
#pragma once

#include <array>
#include <string>

#include "qemu/proxy.h"
#include "qemu/vtd.h"

namespace wick::emu::internal {

class StandInIommu final : public ProxiedDevice {
 public:
  static constexpr uint32_t kSlot = 31;
  // The DMAR table, for an adapter that is function 0 of this slot on bus 0.
  static std::string AcpiTable(uint32_t adapter_slot);

  StandInIommu(Channel channel, Qtest& qtest) : channel_(std::move(channel)), qtest_(qtest) {}

  Channel& channel() { return channel_; }
  Vtd::Registers registers() const;

  absl::Status SetMemoryMap(std::span<const RamRegion>) override { return absl::OkStatus(); }
  uint32_t ConfigRead(uint32_t offset, uint32_t size) override;
  void ConfigWrite(uint32_t offset, uint32_t size, uint32_t value) override;
  void MemoryRead(uint64_t address, MutableBytes bytes) override;
  void MemoryWrite(uint64_t address, Bytes bytes) override;
  void Reset() override;

 private:
  static constexpr uint32_t kBarBytes = 4096;

  Channel channel_;
  Qtest& qtest_;
  uint32_t bar_ = 0;
  // What the guest wrote. An access of up to eight bytes may begin at the last offset.
  std::array<uint8_t, kBarBytes + 8> written_{};
  uint32_t status_ = 0;
  uint64_t root_table_ = 0;
};

}  // namespace wick::emu::internal
