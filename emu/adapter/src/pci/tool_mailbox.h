// The mailbox by which the vendor's tools reach the firmware without a driver. The vendor calls it
// ICMD.
#pragma once

#include "firmware/firmware.h"
#include "wick/fw/vendor_tools.h"

namespace wick::emu::internal {

class ToolMailbox {
 public:
  // These take addresses in the mailbox's own space. A command has run when Write returns.
  u32 Read(u32 address) const;
  void Write(Firmware& firmware, u32 address, u32 value);

 private:
  static constexpr u32 kControlAddress = 0, kSizeAddress = 0x1000, kDataAddress = 0x100000;
  static constexpr u32 kDataBytes = 0x340;

  static bool IsData(u32 address) {
    return address % 4 == 0 && address - kDataAddress < kDataBytes;
  }

  fw::ToolStatus Run(Firmware& firmware);
  fw::RegisterStatus RunRegisterAccess(Firmware& firmware, const fw::ToolRegisterAccess& access);

  fw::ToolMailboxControl control_;
  std::array<u8, kDataBytes> data_{};
};

}  // namespace wick::emu::internal
