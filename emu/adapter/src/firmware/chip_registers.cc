#include "firmware/chip_registers.h"

namespace wick::emu::internal {
namespace {

struct Chip {
  u16 device_id, hardware_id;
  fw::ChipProcess process;
};

// The first stands in for a device id that is no ConnectX's.
constexpr Chip kChips[] = {
    {0x101b, 0x20f, fw::ChipProcess::k16nm},  // ConnectX-6
    {0x1013, 0x209, fw::ChipProcess::k28nm},  // ConnectX-4
    {0x1015, 0x20b, fw::ChipProcess::k28nm},  // ConnectX-4 Lx
    {0x1017, 0x20d, fw::ChipProcess::k28nm},  // ConnectX-5
    {0x1019, 0x20d, fw::ChipProcess::k28nm},  // ConnectX-5 Ex
    {0x101d, 0x212, fw::ChipProcess::k16nm},  // ConnectX-6 Dx
    {0x101f, 0x216, fw::ChipProcess::k16nm},  // ConnectX-6 Lx
    {0x1021, 0x218, fw::ChipProcess::k7nm},   // ConnectX-7
};

const Chip& ChipOf(const Profile& profile) {
  const Chip* found = std::ranges::find(kChips, profile.device_id, &Chip::device_id);
  return found != std::end(kChips) ? *found : kChips[0];
}

}  // namespace

u32 ReadChip(const Profile& profile, u32 address) {
  constexpr u32 kHardwareId = 0xf0014;
  // While one of these is not zero the firmware owns the flash, so a tool asks it by MFPA and does
  // not drive the flash's pins itself. The second is the ConnectX-7's.
  constexpr u32 kFlashCacheOffset = 0xf0408, kNewerFlashCacheOffset = 0xf0484;
  switch (address) {
    case kHardwareId: return ChipOf(profile).hardware_id;
    case kFlashCacheOffset:
    case kNewerFlashCacheOffset: return 1;
    default: return 0;
  }
}

fw::ByteArray<16> PsidOf(const Profile& profile) {
  fw::ByteArray<16> psid{};
  std::copy_n(profile.board_id.begin(), std::min(profile.board_id.size(), psid.size()),
              psid.begin());
  return psid;
}

fw::Mgir ReadMgir(const Profile& profile) {
  return fw::Mgir()
      .set_device_id(profile.device_id)
      .set_technology(ChipOf(profile).process)
      .set_hw_dev_id(ChipOf(profile).hardware_id)
      .set_psid(PsidOf(profile))
      .set_extended_major(profile.firmware_major)
      .set_extended_minor(profile.firmware_minor)
      .set_extended_sub_minor(profile.firmware_subminor);
}

// The model has no transmitter to tune, but newer tools learn the kind of chip only from this.
fw::Sltp ReadSltp(const Profile& profile, const fw::Sltp& asked) {
  constexpr u8 kVersionOf28nm = 1;  // The later versions are MGIR's codes.
  const fw::ChipProcess process = ChipOf(profile).process;
  return fw::Sltp()
      .set_local_port(asked.local_port())
      .set_version(process == fw::ChipProcess::k28nm ? kVersionOf28nm : static_cast<u8>(process));
}

fw::Mfpa ReadMfpa() {
  // A bus with no chip on it reads as all ones.
  constexpr u32 kNoFlash = 0xffffff;
  return fw::Mfpa().set_jedec_id(kNoFlash);
}

}  // namespace wick::emu::internal
