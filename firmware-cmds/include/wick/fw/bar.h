// BAR 0: the init segment, the command queue that it points to, and UAR pages.
#pragma once

#include "wick/fw/codes.h"
#include "wick/fw/layout.h"

namespace wick::fw {

inline constexpr u16 kMellanoxVendorId = 0x15b3;
inline constexpr u32 kCommandInterfaceRevision = 5;
inline constexpr u32 kPageShift = 12;
inline constexpr u32 kPageSize = 1 << kPageShift;

enum class InterfaceState : u8 { kFull = 0, kDisabled = 1, kSoftwareReset = 7 };

inline constexpr u8 kCommandEntryType = 7;
inline constexpr u32 kInlineCommandBytes = 16;
inline constexpr u32 kMailboxDataBytes = 512;
inline constexpr u32 kMailboxAlignment = 1024;

// Byte offsets of the init segment's registers. Each holds one of the layouts below, or a number.
namespace reg {
inline constexpr u32 kFirmwareRevision = 0x00;
inline constexpr u32 kInterfaceRevision = 0x04;
inline constexpr u32 kCommandQueueHigh = 0x10;
inline constexpr u32 kCommandQueueLow = 0x14;
inline constexpr u32 kCommandDoorbell = 0x18;
inline constexpr u32 kInitializing = 0x1fc;
inline constexpr u32 kHealthBuffer = 0x200;
inline constexpr u32 kCommandTimeout = 0xff8;
inline constexpr u32 kInitTimeout = 0xffc;
inline constexpr u32 kClockHigh = 0x1000;
inline constexpr u32 kClockLow = 0x1004;
inline constexpr u32 kHealthCounter = 0x1010;
inline constexpr u32 kRealTimeSeconds = 0x1040;
inline constexpr u32 kRealTimeNanos = 0x1044;
}  // namespace reg

// Byte offsets within a UAR page.
namespace uar {
inline constexpr u32 kArmCq = 0x20;
inline constexpr u32 kArmEq = 0x40;
inline constexpr u32 kUpdateEq = 0x48;
inline constexpr u32 kBlueFlame = 0x800;
inline constexpr u32 kBlueFlameHalf = 0x100;  // On every adapter on record.
}  // namespace uar

// clang-format off
WICK_LAYOUT(FirmwareRevision, 4,
  (u16, minor, 0, 31, 16)
  (u16, major, 0, 15, 0));

WICK_LAYOUT(InterfaceRevision, 4,
  (u16, command_interface, 0, 31, 16)
  (u16, subminor,          0, 15, 0));

WICK_LAYOUT(CommandQueueLow, 4,
  (u32,            page,       0, 31, 12)
  (InterfaceState, state,      0, 10, 8)
  (u8,             log_slots,  0, 7, 4)
  (u8,             log_stride, 0, 3, 0));

WICK_LAYOUT(Initializing, 4,
  (bool, busy, 0, 31));

WICK_LAYOUT(HealthBuffer, 0x40,
  (u32,            assert_exit_ptr, 0x20)
  (u32,            fw_ver,          0x30)
  (u32,            hw_id,           0x34)
  (bool,           reset_required,  0x38, 31)
  (u8,             irisc_index,     0x3c, 31, 24)
  (HealthSyndrome, synd,            0x3c, 23, 16)
  (u16,            ext_synd,        0x3c, 15, 0));

WICK_LAYOUT(CommandEntry, 0x40,
  (u8,             type,           0x00, 31, 24)
  (u32,            input_length,   0x04)
  (u64,            input_mailbox,  0x08)
  (ByteArray<16>,  input,          0x10)
  (ByteArray<16>,  output,         0x20)
  (u64,            output_mailbox, 0x30)
  (u32,            output_length,  0x38)
  (u8,             token,          0x3c, 31, 24)
  (u8,             signature,      0x3c, 23, 16)
  (DeliveryStatus, status,         0x3c, 7, 1)
  (bool,           ownership,      0x3c, 0));

// Follows the 512 data bytes of a mailbox block.
WICK_LAYOUT(MailboxControl, 0x40,
  (u64, next,           0x30)
  (u32, block_number,   0x38)
  (u8,  token,          0x3c, 23, 16)
  (u8,  ctrl_signature, 0x3c, 15, 8)
  (u8,  signature,      0x3c, 7, 0));

WICK_LAYOUT(CqDoorbell, 8,
  (u8,   sequence,       0, 29, 28)
  (bool, solicited_only, 0, 24)
  (u32,  consumer_index, 0, 23, 0)
  (u32,  cqn,            4, 23, 0));

WICK_LAYOUT(EqDoorbell, 4,
  (u8,  eqn,            0, 31, 24)
  (u32, consumer_index, 0, 23, 0));
// clang-format on

inline constexpr u32 kMailboxBytes = kMailboxDataBytes + sizeof(MailboxControl);

constexpr size_t MailboxesFor(size_t command_bytes) {
  return command_bytes <= kInlineCommandBytes
             ? 0
             : (command_bytes - kInlineCommandBytes + kMailboxDataBytes - 1) / kMailboxDataBytes;
}

// The byte that, added to `bytes`, makes them all XOR to 0xff. It is zero once they are signed.
constexpr u8 Signature(Bytes bytes) {
  u64 sum = 0xff;
  for (; !std::is_constant_evaluated() && bytes.size() >= sizeof(sum);
       bytes = bytes.subspan(sizeof(sum)))
    sum ^= Load<u64>(bytes.data());
  for (const u8 byte : bytes) sum ^= byte;
  for (int shift = 32; shift >= 8; shift /= 2) sum ^= sum >> shift;
  return static_cast<u8>(sum);
}

}  // namespace wick::fw
