// The registers of the vendor's PCI capability: a lock, and a window of one dword onto the
// adapter's inner address spaces.
#pragma once

#include "pci/tool_mailbox.h"

namespace wick::emu::internal {

class VendorGateway {
 public:
  // Where the capability lies in config space.
  static constexpr u32 kStart = 0xc0, kBytes = 0x18;

  // The capability's first dword is ConfigSpace's, which lists the capabilities.
  static bool Decodes(u32 offset) { return offset >= kControl && offset < kStart + kBytes; }

  // These take offsets in config space. Only a whole dword can be written.
  u32 Read(const Firmware& firmware, u32 offset, u32 size) const;
  void Write(Firmware& firmware, u32 offset, u32 size, u32 value);

 private:
  enum : u32 {
    kControl = kStart + 0x04,
    kTicket = kStart + 0x08,
    kLock = kStart + 0x0c,
    kAddress = kStart + 0x10,
    kData = kStart + 0x14,
  };

  bool OffersSpace(const Firmware& firmware) const;
  u32 ReadDword(const Firmware& firmware, u32 offset) const;
  u32 ReadSpace(const Firmware& firmware, u32 address) const;
  void WriteSpace(Firmware& firmware, u32 address, u32 value);

  fw::GatewaySpace space_{};
  u32 ticket_ = 1, lock_ = 0, address_ = 0, data_ = 0;
  std::array<u32, 64> semaphores_{};
  ToolMailbox mailbox_;
};

}  // namespace wick::emu::internal
