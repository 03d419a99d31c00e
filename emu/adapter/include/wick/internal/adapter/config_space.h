// PCI config space, with the capabilities of PCI Express, MSI-X and SR-IOV, and the MSI-X table.
#pragma once

#include <array>
#include <vector>

#include "wick/emu/adapter.h"

namespace wick::emu::internal {

class ConfigSpace {
 public:
  // Where the MSI-X table and its pending bits lie in BAR 0.
  static constexpr uint32_t kMsixTable = 0x2000, kMsixPending = 0x3000, kMsixEnd = 0x4000;
  static constexpr uint32_t kMsixCapability = 0x9c;
  // The extended part lists only SR-IOV, and that only if there can be virtual functions.
  static constexpr uint32_t kSriovCapability = 0x100, kBytes = 4096;

  ConfigSpace(const AdapterConfig& config, Bus& bus);

  uint32_t Read(uint32_t offset, uint32_t size) const;
  // True if the write asks for a function-level reset.
  [[nodiscard]] bool Write(uint32_t offset, uint32_t size, uint32_t value);
  void Reset();

  bool memory_enabled() const;
  bool bus_master() const;
  uint64_t bar_address() const;
  // How many SR-IOV now shows on the bus.
  uint32_t virtual_functions() const;

  uint32_t vectors() const { return static_cast<uint32_t>(vectors_.size()); }
  uint32_t ReadMsix(uint32_t bar_offset) const;
  void WriteMsix(uint32_t bar_offset, uint32_t value);
  void Raise(uint32_t vector);

 private:
  struct Vector {
    std::array<uint32_t, 4> entry = {0, 0, 0, 1};  // Address low and high, data, mask.
    bool pending = false;
  };

  void Define(uint32_t offset, uint32_t size, uint32_t value, uint32_t writable = 0);
  void DefineSriov(const AdapterConfig& config);
  void DeliverPending(Vector& vector);

  Bus& bus_;
  std::array<uint8_t, kBytes> bytes_{}, at_reset_{}, writable_{};
  std::vector<Vector> vectors_;
};

}  // namespace wick::emu::internal
