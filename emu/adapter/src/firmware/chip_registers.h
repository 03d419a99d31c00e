// What tells the vendor's tools which chip this is, and that it has no flash.
#pragma once

#include "core/core.h"
#include "wick/fw/vendor_tools.h"

namespace wick::emu::internal {

// A dword of the chip's own address space, which the vendor calls CR space.
u32 ReadChip(const Profile& profile, u32 address);
fw::ByteArray<16> PsidOf(const Profile& profile);
fw::Mgir ReadMgir(const Profile& profile);
fw::Sltp ReadSltp(const Profile& profile, const fw::Sltp& asked);
fw::Mfpa ReadMfpa();

}  // namespace wick::emu::internal
