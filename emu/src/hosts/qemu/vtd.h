// Intel VT-d as one device sees it. A proxied device bypasses QEMU's IOMMU, so it walks the
// guest's tables itself. Only legacy mode is understood, which is all that QEMU is asked to offer.
#pragma once

#include <optional>

#include "hosts/qemu/guest_memory.h"
#include "hosts/qemu/qtest.h"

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

  // For function 0 of `slot` on bus 0.
  Vtd(const GuestMemory& memory, Qtest& qtest, uint32_t slot)
      : memory_(memory), qtest_(qtest), slot_(slot) {}

  // Both give nothing where the IOMMU would fault.
  std::optional<Mapping> Translate(uint64_t page_address);
  std::optional<Msi> Remap(Msi message);

  // Reading the registers takes a round trip to QEMU, so they are kept until this is called.
  void ForgetRegisters() { registers_.reset(); }

 private:
  struct Registers {
    uint64_t status;
    uint64_t root_table;
    uint64_t interrupt_table;
  };

  bool LoadRegisters();
  std::optional<Mapping> Walk(uint64_t table, uint32_t levels, uint64_t page_address) const;
  // An entry outside RAM reads as absent.
  uint64_t Entry(uint64_t table, uint64_t offset) const;

  const GuestMemory& memory_;
  Qtest& qtest_;
  const uint32_t slot_;
  std::optional<Registers> registers_;
};

}  // namespace wick::emu::internal
