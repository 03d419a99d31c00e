// Flow tables, which decide where a received frame goes. A table has groups, each with one mask
// and a range of indexes. The entry with the lowest index that matches wins.
#pragma once

#include "wick/fw/commands.h"

namespace wick::fw {

enum class DestinationType : u8 { kFlowTable = 1, kTir = 2 };

inline constexpr u8 kNicReceiveTable = 0;
inline constexpr u8 kMissByDefault = 0, kMissToTable = 1;
inline constexpr u16 kSelectMissTable = 1;
// Values of op_mod.
inline constexpr u16 kNewEntry = 0, kChangeEntry = 1;
inline constexpr u16 kConnectRoot = 0, kDisconnectRoot = 1;
// Bits of CreateFlowGroup::match_criteria_enable.
inline constexpr u8 kMatchOuterHeaders = 1, kMatchMisc = 2;

namespace flow_action {
inline constexpr u16 kAllow = 1, kDrop = 2, kForward = 4, kCount = 8;
}  // namespace flow_action

// Which parts of an entry a change applies.
namespace entry_part {
inline constexpr u8 kAction = 1 << 0, kTag = 1 << 1, kDestinations = 1 << 2, kCounters = 1 << 3;
}  // namespace entry_part

// The op_mod of the table at which a bond's two ports part, and the bit that selects its next
// table.
inline constexpr u16 kLagDemuxTable = 1, kSelectLagNextTable = 1 << 15;

// clang-format off
// One bit for each field that a rule may name.
WICK_LAYOUT(MatchSupport, 0x10,
  (bool, outer_dmac,        0, 31)
  (bool, outer_smac,        0, 30)
  (bool, outer_ether_type,  0, 29)
  (bool, outer_ip_version,  0, 28)
  (bool, outer_first_prio,  0, 27)
  (bool, outer_first_cfi,   0, 26)
  (bool, outer_first_vid,   0, 25)
  (bool, outer_ipv4_ttl,    0, 24)
  (bool, outer_sip,         0, 19)
  (bool, outer_dip,         0, 18)
  (bool, outer_frag,        0, 17)
  (bool, outer_ip_protocol, 0, 16)
  (bool, outer_ip_ecn,      0, 15)
  (bool, outer_ip_dscp,     0, 14)
  (bool, outer_udp_sport,   0, 13)
  (bool, outer_udp_dport,   0, 12)
  (bool, outer_tcp_sport,   0, 11)
  (bool, outer_tcp_dport,   0, 10)
  (bool, outer_tcp_flags,   0, 9));

WICK_LAYOUT(FlowTableProperties, 0x40,
  (bool,         ft_support,                 0x00, 31)
  (bool,         flow_counter,               0x00, 29)
  (bool,         flow_modify_en,             0x00, 28)
  (bool,         modify_root,                0x00, 27)
  (bool,         identified_miss_table_mode, 0x00, 26)
  (bool,         flow_table_modify,          0x00, 25)
  (bool,         ignore_flow_level,          0x00, 10)
  (u8,           log_max_ft_size,            0x04, 29, 24)
  (u8,           max_ft_level,               0x04, 7, 0)
  (u8,           log_max_ft_num,             0x0c, 7, 0)
  (u8,           log_max_flow_counter,       0x10, 15, 8)
  (u8,           log_max_destination,        0x10, 7, 0)
  (u8,           log_max_flow,               0x14, 7, 0)
  (MatchSupport, ft_field_support,           0x20)
  (MatchSupport, ft_field_bitmask_support,   0x30));

WICK_LAYOUT(FlowTableCaps, 0x100,
  (bool,                nic_rx_multi_path_tirs,     0x00, 31)
  (bool,                nic_rx_multi_path_tirs_fts, 0x00, 30)
  (FlowTableProperties, receive,                    0x40));

// A value or a mask. An IPv4 address takes the last four bytes of its field.
WICK_LAYOUT(HeaderMatch, 0x80,
  (Mac,  smac,            0x00)
  (u16,  ethertype,       0x04, 15, 0)  // The one that follows any VLAN tags.
  (Mac,  dmac,            0x08)
  (u16,  vlan_tci,        0x0c, 15, 0)
  (u8,   ip_protocol,     0x10, 31, 24)
  (u8,   traffic_class,   0x10, 23, 16)
  (bool, cvlan_tag,       0x10, 15)
  (bool, svlan_tag,       0x10, 14)
  (bool, frag,            0x10, 13)
  (u8,   ip_version,      0x10, 12, 9)
  (u16,  tcp_flags,       0x10, 8, 0)
  (u16,  tcp_sport,       0x14, 31, 16)
  (u16,  tcp_dport,       0x14, 15, 0)
  (u8,   ttl_hoplimit,    0x18, 7, 0)
  (u16,  udp_sport,       0x1c, 31, 16)
  (u16,  udp_dport,       0x1c, 15, 0)
  (Gid,  source_ip,       0x20)
  (Gid,  destination_ip,  0x30)
  (u32,  ipv6_flow_label, 0x5c, 19, 0));  // The only one that needs kMatchMisc.

WICK_LAYOUT(FlowTableContext, 0x28,
  (bool, reformat_en,       0x00, 31)
  (bool, decap_en,          0x00, 30)
  (bool, sw_owner,          0x00, 29)
  (u8,   table_miss_action, 0x00, 27, 24)
  (u8,   level,             0x00, 23, 16)
  (u8,   log_size,          0x00, 7, 0)
  (u32,  table_miss_id,     0x04, 23, 0)
  (u32,  lag_master_next_table_id, 0x08, 23, 0));

// Its destinations follow, and then its counters.
WICK_LAYOUT(FlowContext, 0x300,
  (u32,         group_id,               0x04)
  (u32,         flow_tag,               0x08, 23, 0)
  (u16,         action,                 0x0c, 15, 0)
  (u32,         destination_list_size,  0x10, 23, 0)
  (u32,         flow_counter_list_size, 0x14, 23, 0)
  (HeaderMatch, match_value,            0x40));

WICK_LAYOUT(FlowDestination, 8,
  (DestinationType, destination_type, 0, 31, 24)
  (u32,             destination_id,   0, 23, 0));

WICK_LAYOUT(FlowCounterEntry, 8,
  (u32, flow_counter_id, 0));

#define WICK_FW_TABLE_ROWS (bool, other_vport, 0x08, 31) (u8, table_type, 0x10, 31, 24)
#define WICK_FW_TABLE_ID_ROWS WICK_FW_TABLE_ROWS (u32, table_id, 0x14, 23, 0)

WICK_COMMAND(SetFlowTableRoot, SET_FLOW_TABLE_ROOT, 0x92f, 0x40, WICK_FW_TABLE_ID_ROWS, 0x10, );
WICK_COMMAND(CreateFlowTable, CREATE_FLOW_TABLE, 0x930,
  0x40, WICK_FW_TABLE_ROWS (FlowTableContext, flow_table_context, 0x18),
  0x10, (u32, table_id, 0x08, 23, 0));
WICK_COMMAND(DestroyFlowTable, DESTROY_FLOW_TABLE, 0x931, 0x40, WICK_FW_TABLE_ID_ROWS, 0x10, );
WICK_COMMAND(ModifyFlowTable, MODIFY_FLOW_TABLE, 0x93c,
  0x40, WICK_FW_TABLE_ID_ROWS (u16,              modify_field_select, 0x0c, 15, 0)
                              (FlowTableContext, flow_table_context,  0x18),
  0x10, );
WICK_COMMAND(CreateFlowGroup, CREATE_FLOW_GROUP, 0x933,
  0x400, WICK_FW_TABLE_ID_ROWS (u32,         start_flow_index,      0x1c)
                               (u32,         end_flow_index,        0x24)
                               (u8,          match_criteria_enable, 0x3c, 7, 0)
                               (HeaderMatch, match_criteria,        0x40),
  0x10, (u32, group_id, 0x08, 23, 0));
WICK_COMMAND(DestroyFlowGroup, DESTROY_FLOW_GROUP, 0x934,
  0x40, WICK_FW_TABLE_ID_ROWS (u32, group_id, 0x18),
  0x10, );
WICK_COMMAND(SetFlowTableEntry, SET_FLOW_TABLE_ENTRY, 0x936,
  0x340, WICK_FW_TABLE_ID_ROWS (bool,        ignore_flow_level,  0x18, 31)
                               (u8,          modify_enable_mask, 0x18, 7, 0)
                               (u32,         flow_index,         0x20)
                               (FlowContext, flow_context,       0x40),
  0x10, );
WICK_COMMAND(DeleteFlowTableEntry, DELETE_FLOW_TABLE_ENTRY, 0x938,
  0x40, WICK_FW_TABLE_ID_ROWS (u32, flow_index, 0x20),
  0x10, );
WICK_COMMAND(AllocFlowCounter, ALLOC_FLOW_COUNTER, 0x939,
  0x10, (u8, flow_counter_bulk, 0x0c, 7, 0),
  0x10, (u32, flow_counter_id, 0x08));
WICK_COMMAND(DeallocFlowCounter, DEALLOC_FLOW_COUNTER, 0x93a,
  0x10, (u32, flow_counter_id, 0x08),
  0x10, );
// A TrafficCounter for each follows the reply.
WICK_COMMAND(QueryFlowCounter, QUERY_FLOW_COUNTER, 0x93b,
  0x20, (bool, clear,           0x18, 31)
        (u16,  num_of_counters, 0x18, 15, 0)
        (u32,  flow_counter_id, 0x1c),
  0x10, );
// clang-format on

// A match as plain words, for comparing and as a key.
using MatchWords = std::array<u32, sizeof(HeaderMatch) / 4>;

inline MatchWords Masked(const HeaderMatch& value, const HeaderMatch& mask) {
  MatchWords words;
  for (size_t i = 0; i < words.size(); ++i) words[i] = value.w[i] & mask.w[i];
  return words;
}
inline MatchWords WordsOf(const HeaderMatch& match) { return std::to_array(match.w); }

inline u8 CriteriaOf(HeaderMatch mask) {
  const u8 misc = mask.ipv6_flow_label() != 0 ? kMatchMisc : 0;
  return WordsOf(mask.set_ipv6_flow_label(0)) != MatchWords{} ? kMatchOuterHeaders | misc : misc;
}

}  // namespace wick::fw
