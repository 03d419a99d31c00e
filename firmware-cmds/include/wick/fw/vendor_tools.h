// What the vendor's tools exchange with an adapter: the mailbox behind the vendor's PCI capability,
// and the registers that diagnose a link.
#pragma once

#include "wick/fw/layout.h"

namespace wick::fw {

// The address spaces behind the capability.
enum class GatewaySpace : u16 { kExtendedMailbox = 1, kChip = 2, kMailbox = 3, kSemaphores = 0xa };

enum class ToolOpcode : u16 {
  kQueryFirmware = 0x8007,
  kQueryCapabilities = 0x8400,
  kAccessRegister = 0x9001,
};
enum class ToolStatus : u8 { kOk = 0, kBadOpcode = 1, kOperationalError = 3 };

enum class RegisterMethod : u8 { kRead = 1, kWrite = 2 };
enum class RegisterStatus : u8 {
  kOk = 0,
  kUnknownTlv = 3,
  kUnknownRegister = 4,
  kUnknownMethod = 6,
  kBadParameter = 7,
  kTooShort = 0x24,
};
inline constexpr u8 kOperationTlv = 1, kRegisterTlv = 3;

enum class PddrPage : u8 { kOperation = 0, kTrouble = 1, kModule = 3, kModuleFlags = 9 };
inline constexpr u32 kPddrPageOffset = 8;
enum class PhyState : u8 { kDisabled = 0, kPolling = 2, kActive = 3 };
enum class LinkVerdict : u16 {
  kSound = 0,
  kClosedByCommand = 1,
  kNoPartner = 2,
  kBadSignal = 15,
  kUnplugged = 1024,
  kModuleOverheated = 1030,
};
enum class CableType : u8 { kActive = 1, kUnplugged = 4 };
enum class ChipProcess : u8 { k28nm = 2, k16nm = 3, k7nm = 4 };

// clang-format off
// The mailbox's control word. A tool sets `busy`, and the firmware clears it when it has answered.
WICK_LAYOUT(ToolMailboxControl, 4,
  (ToolOpcode, opcode, 0, 31, 16)
  (ToolStatus, status, 0, 15, 8)
  (bool,       busy,   0, 0));

WICK_LAYOUT(ToolCapabilities, 8,
  (bool, fw_info_psid,  0, 30)
  (bool, all_registers, 0, 29)
  (bool, pcam_reg,      0, 27)
  (bool, mcam_reg,      0, 26));

WICK_LAYOUT(ToolFirmwareInfo, 0x24,
  (u16,           major,    0x00, 31, 16)
  (u16,           minor,    0x04, 31, 16)
  (u16,           subminor, 0x04, 15, 0)
  (ByteArray<16>, psid,     0x14));

// An operation's TLV, and the header of the TLV that holds the register.
WICK_LAYOUT(ToolRegisterAccess, 0x14,
  (u8,             operation_type,  0x00, 31, 27)
  (RegisterStatus, status,          0x00, 14, 8)
  (u16,            register_id,     0x04, 31, 16)
  (bool,           is_response,     0x04, 15)
  (RegisterMethod, method,          0x04, 14, 8)
  (u8,             register_type,   0x10, 31, 27)
  (u16,            register_dwords, 0x10, 26, 16));  // With this dword.

// A link's diagnosis. The selected page follows at kPddrPageOffset.
WICK_LAYOUT(Pddr, 0x100,
  (u8,       local_port,  0x00, 23, 16)
  (PddrPage, page_select, 0x04, 7, 0));

// The modes are PTYS's. On InfiniBand the widths are in the upper half, and the speeds below.
WICK_LAYOUT(LinkOperation, 0xf8,
  (u8,       proto_active,             0x00, 23, 20)
  (PhyState, phy_mngr_fsm_state,       0x04, 31, 24)
  (u8,       eth_an_fsm_state,         0x04, 23, 16)
  (u8,       ib_phy_fsm_state,         0x04, 15, 8)
  (u32,      phy_manager_link_enabled, 0x08)
  (u32,      core_to_phy_link_enabled, 0x0c)
  (u32,      cable_proto_cap,          0x10)
  (u32,      link_active,              0x14)
  (u16,      fec_mode_active,          0x1c, 31, 16));  // The number of PPLM's bit.

WICK_LAYOUT(LinkTrouble, 0xf8,
  (u16,            group_opcode,   0x00, 15, 0)
  (LinkVerdict,    monitor_opcode, 0x04, 15, 0)
  (ByteArray<236>, status_message, 0x0c));

// The module's EEPROM as the firmware has parsed it, in the EEPROM's own units.
WICK_LAYOUT(ModuleInfo, 0xf8,
  (u8,            cable_technology,             0x00, 31, 24)
  (u8,            ext_ethernet_compliance_code, 0x00, 15, 8)
  (u8,            ethernet_compliance_code,     0x00, 7, 0)
  (CableType,     cable_type,                   0x04, 31, 28)
  (u8,            cable_length,                 0x04, 23, 16)
  (ByteArray<16>, vendor_name,                  0x14)
  (ByteArray<16>, vendor_pn,                    0x24)
  (u32,           vendor_rev,                   0x34)
  (ByteArray<16>, vendor_sn,                    0x3c)
  (u16,           temperature,                  0x4c, 31, 16)
  (u16,           voltage,                      0x4c, 15, 0)
  (u16,           temperature_high_th,          0x80, 31, 16)
  (u16,           temperature_low_th,           0x80, 15, 0)
  (u16,           voltage_high_th,              0x84, 31, 16)
  (u16,           voltage_low_th,               0x84, 15, 0)
  (u8,            nbr250,                       0x9c, 31, 24)
  (u8,            memory_map_rev,               0xa8, 7, 0)
  (u64,           date_code,                    0xb0)
  (u8,            connector_type,               0xb8, 31, 24));

WICK_LAYOUT(ModuleFlags, 0xf8,
  (bool, low_temp_warning,  0x00, 31)
  (bool, high_temp_warning, 0x00, 30)
  (bool, low_temp_alarm,    0x00, 29)
  (bool, high_temp_alarm,   0x00, 28));

// Says whether the port sends test patterns in place of packets.
WICK_LAYOUT(Ppaos, 0x10,
  (u8, local_port,           0x00, 23, 16)
  (u8, phy_test_mode_status, 0x00, 3, 0));

// A lane's transmitter. Its version says for which kind of chip the settings that follow are.
WICK_LAYOUT(Sltp, 0x4c,
  (u8, version,    0x00, 27, 24)
  (u8, local_port, 0x00, 23, 16));

// The chip and its firmware.
WICK_LAYOUT(Mgir, 0xa0,
  (u16,           device_id,          0x00, 15, 0)
  (ChipProcess,   technology,         0x04, 15, 11)
  (u16,           hw_dev_id,          0x08, 15, 0)
  (ByteArray<16>, psid,               0x30)
  (u32,           extended_major,     0x44)
  (u32,           extended_minor,     0x48)
  (u32,           extended_sub_minor, 0x4c));

// The flash chip.
WICK_LAYOUT(Mfpa, 0x20,
  (u32, jedec_id, 0x14, 23, 0));
// clang-format on

}  // namespace wick::fw
