// What describes a port: its contexts, addresses and access registers.
#pragma once

#include "wick/fw/layout.h"
#include "wick/port_state.h"

namespace wick::fw {

enum class RoceVersion : u8 { kV1 = 0, kV2 = 2 };
enum class RoceL3 : u8 { kIpv4 = 0, kIpv6 = 1 };
enum class AdminStatus : u8 { kUp = 1, kDown = 2 };

enum class RegisterId : u16 {
  kPmlp = 0x5002,
  kPmtu = 0x5003,
  kPtys = 0x5004,
  kPaos = 0x5006,
  kPfcc = 0x5007,
  kPpcnt = 0x5008,
  kPvlc = 0x500f,
  kPmaos = 0x5012,
  kPplm = 0x5023,
  kSltp = 0x5027,
  kPddr = 0x5031,
  kPpaos = 0x5040,
  kPcam = 0x507f,
  kNodeDescription = 0x6001,
  kHostEndianness = 0x7004,
  kMtmp = 0x900a,
  kMfpa = 0x9010,
  kMcia = 0x9014,
  kMgir = 0x9020,
  kMpein = 0x9050,
  kMtutc = 0x9055,
  kMcam = 0x907f,
};

inline constexpr u8 kProtocolInfiniBand = 1;
inline constexpr u8 kProtocolEthernet = 4;
inline constexpr u8 kInfiniBandCounterGroup = 0x20;
inline constexpr u8 kUnicastList = 0, kMulticastList = 1, kVlanList = 2;
// Bits of HcaVportContext::field_select.
inline constexpr u32 kSelectPortGuid = 1 << 0, kSelectNodeGuid = 1 << 1;
// The value of vport_cvlan_insert that tags only the frames that have no tag.
inline constexpr u8 kInsertIfUntagged = 1;

// clang-format off
WICK_LAYOUT(HcaVportContext, 0x200,
  (u32,       field_select,           0x00)
  (bool,      has_smi,                0x20, 30)
  (bool,      grh_required,           0x20, 28)
  (u8,        port_physical_state,    0x20, 15, 12)
  (PortState, port_state,             0x20, 7, 4)
  (PortState, vport_state,            0x20, 3, 0)
  (u64,       system_image_guid,      0x28)
  (u64,       port_guid,              0x30)
  (u64,       node_guid,              0x38)
  (u32,       cap_mask1,              0x40)
  (u32,       cap_mask1_field_select, 0x44)
  (u32,       cap_mask2,              0x48)
  (u16,       lid,                    0x60, 31, 16)
  (u8,        lmc,                    0x60, 7, 5)
  (u8,        subnet_timeout,         0x60, 4, 0)
  (u16,       sm_lid,                 0x64, 31, 16)
  (u16,       qkey_violation_counter, 0x68, 31, 16)
  (u16,       pkey_violation_counter, 0x68, 15, 0));

WICK_LAYOUT(NicVportContext, 0x100,
  (bool, roce_en,           0x00, 0)
  (u8,   min_wqe_inline_mode, 0x00, 26, 24)
  (u16,  mtu,               0x24, 15, 0)
  (u64,  system_image_guid, 0x28)
  (u64,  port_guid,         0x30)
  (u64,  node_guid,         0x38)
  (u8,   allowed_list_type, 0xf0, 26, 24)
  (u16,  allowed_list_size, 0xf0, 11, 0)
  (Mac,  permanent_address, 0xf6));

WICK_LAYOUT(NicVportSelect, 4,
  (bool, node_guid,         0, 9)
  (bool, mtu,               0, 6)
  (bool, permanent_address, 0, 3)
  (bool, addresses_list,    0, 2)
  (bool, roce_en,           0, 1));

WICK_LAYOUT(EswVportContext, 0x100,
  (bool, vport_cvlan_strip,  0x00, 27)
  (u8,   vport_cvlan_insert, 0x00, 25, 24)
  (u8,   cvlan_pcp,          0x08, 14, 12)
  (u16,  cvlan_id,           0x08, 11, 0));

// A queue's affinity is 1 or 2, and each of those is mapped to the port that now sends for it.
WICK_LAYOUT(LagContext, 8,
  (u8, port_select_mode,    0x00, 10, 8)
  (u8, tx_remap_affinity_2, 0x04, 11, 8)
  (u8, tx_remap_affinity_1, 0x04, 3, 0));

WICK_LAYOUT(MacEntry, 8,
  (Mac, mac_addr, 2));

WICK_LAYOUT(RoceAddress, 0x20,
  (Gid,         source_l3_address, 0x00)
  (bool,        vlan_valid,        0x10, 28)
  (u16,         vlan_id,           0x10, 27, 16)
  (Mac,         source_mac,        0x12)
  (RoceL3,      roce_l3_type,      0x18, 11, 8)
  (RoceVersion, roce_version,      0x18, 7, 0));

WICK_LAYOUT(TrafficCounter, 0x10,
  (u64, packets, 0)
  (u64, octets,  8));

WICK_LAYOUT(Paos, 0x10,
  (u8,          local_port,   0x00, 23, 16)
  (AdminStatus, admin_status, 0x00, 11, 8)
  (AdminStatus, oper_status,  0x00, 3, 0)
  (bool,        ase,          0x04, 31));

WICK_LAYOUT(Pmtu, 0x10,
  (u8,  local_port, 0x00, 23, 16)
  (u16, max_mtu,    0x04, 31, 16)
  (u16, admin_mtu,  0x08, 31, 16)
  (u16, oper_mtu,   0x0c, 31, 16));

WICK_LAYOUT(Ptys, 0x40,
  (u8,  local_port,               0x00, 23, 16)
  (u8,  proto_mask,               0x00, 2, 0)
  (u32, ext_eth_proto_capability, 0x08)
  (u32, eth_proto_capability,     0x0c)
  (u16, ib_link_width_capability, 0x10, 31, 16)
  (u16, ib_proto_capability,      0x10, 15, 0)
  (u32, ext_eth_proto_admin,      0x14)
  (u32, eth_proto_admin,          0x18)
  (u16, ib_link_width_admin,      0x1c, 31, 16)
  (u16, ib_proto_admin,           0x1c, 15, 0)
  (u32, ext_eth_proto_oper,       0x20)
  (u32, eth_proto_oper,           0x24)
  (u16, ib_link_width_oper,       0x28, 31, 16)
  (u16, ib_proto_oper,            0x28, 15, 0));

WICK_LAYOUT(Pvlc, 0x10,
  (u8, local_port,     0x00, 23, 16)
  (u8, vl_hw_cap,      0x04, 3, 0)
  (u8, vl_admin,       0x08, 3, 0)
  (u8, vl_operational, 0x0c, 3, 0));

WICK_LAYOUT(InfiniBandPortCounters, 0x28,
  (u16, symbol_error_counter,        0x00, 31, 16)
  (u8,  link_error_recovery_counter, 0x00, 15, 8)
  (u8,  link_downed_counter,         0x00, 7, 0)
  (u16, port_rcv_errors,             0x04, 31, 16)
  (u16, port_xmit_discards,          0x08, 15, 0));

WICK_LAYOUT(Ppcnt, 0x100,
  (u8,                     local_port,  0x00, 23, 16)
  (u8,                     grp,         0x00, 5, 0)
  (bool,                   clr,         0x04, 31)
  (InfiniBandPortCounters, counter_set, 0x08));

WICK_LAYOUT(NodeDescription, 0x40,
  (ByteArray<64>, text, 0));

WICK_LAYOUT(HostEndianness, 0x10,
  (u8, he, 0, 31, 24));
// clang-format on

}  // namespace wick::fw
