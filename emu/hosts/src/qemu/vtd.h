// Intel VT-d as one device sees it. A proxied device bypasses QEMU's IOMMU, so it walks the
// guest's tables itself. Only legacy mode is understood, which is all that QEMU is asked to offer.
#pragma once

#include <functional>
#include <optional>

#include "qemu/guest_memory.h"
#include "qemu/qtest.h"

namespace wick::emu::internal {

struct Msi {
  uint64_t address;
  uint32_t data;
};

class Vtd {
 public:
  struct Mapping {
    uint64_t page_address;
    bool writable;
  };

  struct Registers {
    uint64_t status;
    uint64_t root_table;
    uint64_t interrupt_table;
  };
  using RegisterReader = std::function<std::optional<Registers>()>;

  // Reads the registers of QEMU's own intel-iommu.
  static std::optional<Registers> ReadFromQemu(Qtest& qtest);

  // For function 0 of `slot` on bus 0.
  Vtd(const GuestMemory& memory, RegisterReader read_registers, uint32_t slot)
      : memory_(memory), read_registers_(std::move(read_registers)), slot_(slot) {}

  // Both give nothing where the IOMMU would fault.
  std::optional<Mapping> Translate(uint64_t page_address);
  std::optional<Msi> Remap(Msi message);

  // Reading the registers may take a round trip to QEMU, so they are kept until this is called.
  void ForgetRegisters() { registers_.reset(); }

 private:
  bool LoadRegisters();
  std::optional<Mapping> Walk(uint64_t table, uint32_t levels, uint64_t page_address) const;
  // An entry outside RAM reads as absent.
  uint64_t Entry(uint64_t table, uint64_t offset) const;

  const GuestMemory& memory_;
  const RegisterReader read_registers_;
  const uint32_t slot_;
  std::optional<Registers> registers_;
};

}  // namespace wick::emu::internal
