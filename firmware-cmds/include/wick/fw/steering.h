// Flow tables, which decide what becomes of a frame. A table has groups, each with one mask
// and a range of indexes. The entry with the lowest index that matches wins.
#pragma once

#include "wick/fw/commands.h"

namespace wick::fw {

enum class DestinationType : u8 { kFlowTable = 1, kTir = 2, kSampler = 6 };

inline constexpr u8 kNicReceiveTable = 0, kNicTransmitTable = 1;
inline constexpr u8 kMissByDefault = 0, kMissToTable = 1;
inline constexpr u16 kSelectMissTable = 1;
// Values of op_mod.
inline constexpr u16 kNewEntry = 0, kChangeEntry = 1;
inline constexpr u16 kConnectRoot = 0, kDisconnectRoot = 1;
// Bits of CreateFlowGroup::match_criteria_enable.
inline constexpr u8 kMatchOuterHeaders = 1, kMatchMisc = 2, kMatchInnerHeaders = 4;
inline constexpr u8 kMatchRegisters = 8;

namespace flow_action {
inline constexpr u16 kAllow = 1, kDrop = 2, kForward = 4, kCount = 8;
// An entry's changes to a frame are made in the order decap, pop, rewrite, push, reformat. A
// reformat that removes a tunnel takes the place of the decap.
inline constexpr u16 kReformat = 0x10, kDecap = 0x20, kRewrite = 0x40;
inline constexpr u16 kPopVlan = 0x80, kPushVlan = 0x100;
inline constexpr u16 kChanges = kReformat | kDecap | kRewrite | kPopVlan | kPushVlan;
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
  (bool, outer_tcp_flags,   0, 9)
  // Those of FlowMatch.
  (bool, outer_gre_protocol,         0,   8)
  (bool, outer_gre_key,              0,   7)
  (bool, outer_vxlan_vni,            0,   6)
  (bool, outer_geneve_vni,           0,   5)
  (bool, outer_geneve_oam,           0,   4)
  (bool, outer_geneve_protocol_type, 0,   3)
  (bool, outer_geneve_opt_len,       0,   2)
  (bool, inner_dmac,                 4,   31)
  (bool, inner_smac,                 4,   30)
  (bool, inner_ether_type,           4,   29)
  (bool, inner_ip_version,           4,   28)
  (bool, inner_first_prio,           4,   27)
  (bool, inner_first_cfi,            4,   26)
  (bool, inner_first_vid,            4,   25)
  (bool, inner_sip,                  4,   19)
  (bool, inner_dip,                  4,   18)
  (bool, inner_frag,                 4,   17)
  (bool, inner_ip_protocol,          4,   16)
  (bool, inner_ip_ecn,               4,   15)
  (bool, inner_ip_dscp,              4,   14)
  (bool, inner_udp_sport,            4,   13)
  (bool, inner_udp_dport,            4,   12)
  (bool, inner_tcp_sport,            4,   11)
  (bool, inner_tcp_dport,            4,   10)
  (bool, inner_tcp_flags,            4,   9)
  (bool, metadata_reg_a,             4,   0)
  (bool, metadata_reg_c_5,           0xc, 5)
  (bool, metadata_reg_c_4,           0xc, 4)
  (bool, metadata_reg_c_3,           0xc, 3)
  (bool, metadata_reg_c_2,           0xc, 2)
  (bool, metadata_reg_c_1,           0xc, 1)
  (bool, metadata_reg_c_0,           0xc, 0));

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
  (MatchSupport, ft_field_bitmask_support,   0x30)
  (bool,         reformat,                   0x00, 24)
  (bool,         decap,                      0x00, 23)
  (bool,         pop_vlan,                   0x00, 21)
  (bool,         push_vlan,                  0x00, 20)
  (bool,         reformat_and_vlan_action,   0x00, 16)
  (bool,         reformat_l3_tunnel_to_l2,   0x00, 13)
  (bool,         reformat_l2_to_l3_tunnel,   0x00, 12)
  (bool,         reformat_and_modify_action, 0x00, 11)
  (bool,         termination_table,          0x00, 7)
  (bool,         reformat_and_fwd_to_table,  0x00, 6)
  (bool,         sw_owner_v2,                0x00, 1)
  (u8,           log_max_modify_header_context, 0x04, 23, 16)
  (u8,           max_modify_header_actions,  0x04, 15, 8)
  (u8,           log_max_ft_sampler_num,     0x08, 23, 16));

WICK_LAYOUT(FlowTableCaps, 0x100,
  (bool,                nic_rx_multi_path_tirs,     0x00, 31)
  (bool,                nic_rx_multi_path_tirs_fts, 0x00, 30)
  (FlowTableProperties, receive,                    0x40));

// All of the page that FlowTableCaps starts. The last rows repeat fields of `receive` and
// `transmit`, so that a profile can name them.
WICK_LAYOUT(AllFlowTableCaps, 0x420,
  (bool,                nic_rx_multi_path_tirs,          0x00, 31)
  (bool,                nic_rx_multi_path_tirs_fts,      0x00, 30)
  (bool,                encap_general_header,            0x04, 31)
  (u8,                  log_max_packet_reformat_context, 0x04, 20, 16)
  (u16,                 max_encap_header_size,           0x04, 9, 0)
  (FlowTableProperties, receive,                         0x40)
  (FlowTableProperties, transmit,                        0x100)
  (u64,                 rx_drop_icm_address,             0x400)
  (u64,                 tx_drop_icm_address,             0x408)
  (u64,                 tx_allow_icm_address,            0x410)
  (bool,                rx_pop_vlan,                     0x40, 21)
  (u8,                  rx_max_modify_header_actions,    0x44, 15, 8)
  (bool,                rx_outer_vxlan_vni,              0x60, 6)
  (bool,                rx_outer_geneve_vni,             0x60, 5)
  (bool,                tx_ft_support,                   0x100, 31)
  (bool,                tx_push_vlan,                    0x100, 20));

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

// A longer match, which starts with a HeaderMatch: see Widened and OuterOf.
WICK_LAYOUT(FlowMatch, 0x100,
  (bool,            gre_c_present,         0x40, 31)
  (bool,            gre_k_present,         0x40, 29)
  (bool,            gre_s_present,         0x40, 28)
  (u16,             gre_protocol,          0x4c, 15, 0)
  (u32,             gre_key,               0x50)
  (u32,             vxlan_vni,             0x54, 31, 8)
  (u32,             geneve_vni,            0x58, 31, 8)
  (bool,            geneve_oam,            0x58, 0)
  (u32,             inner_ipv6_flow_label, 0x60, 19, 0)
  (u8,              geneve_opt_len,        0x64, 21, 16)
  (u16,             geneve_protocol_type,  0x64, 15, 0)
  (ByteArray<0x40>, inner_headers,         0x80)  // As a HeaderMatch starts: see WithInner.
  (u32,             metadata_reg_c_5,      0xd8)
  (u32,             metadata_reg_c_4,      0xdc)
  (u32,             metadata_reg_c_3,      0xe0)
  (u32,             metadata_reg_c_2,      0xe4)
  (u32,             metadata_reg_c_1,      0xe8)
  (u32,             metadata_reg_c_0,      0xec)
  (u32,             metadata_reg_a,        0xf0));

WICK_LAYOUT(FlowTableContext, 0x28,
  (bool, reformat_en,       0x00, 31)
  (bool, decap_en,          0x00, 30)
  (bool, sw_owner,          0x00, 29)
  (u8,   table_miss_action, 0x00, 27, 24)
  (u8,   level,             0x00, 23, 16)
  (u8,   log_size,          0x00, 7, 0)
  (u32,  table_miss_id,     0x04, 23, 0)
  (u32,  lag_master_next_table_id, 0x08, 23, 0)
  (bool, termination_table, 0x00, 28)  // Its rules lead to no other table.
  // With sw_owner, the table's first steering entry. A query gives any table's address.
  (u64,  sw_owner_icm_root_0, 0x20));

// Its destinations follow, and then its counters.
WICK_LAYOUT(FlowContext, 0x300,
  (u32,         group_id,               0x04)
  (u32,         flow_tag,               0x08, 23, 0)
  (u16,         action,                 0x0c, 15, 0)
  (u32,         destination_list_size,  0x10, 23, 0)
  (u32,         flow_counter_list_size, 0x14, 23, 0)
  (HeaderMatch, match_value,            0x40)
  (u32,         push_vlan,              0x00)  // The tag, with its ethertype.
  (bool,        extended_destination,   0x10, 31)
  (u32,         packet_reformat_id,     0x18)
  (u32,         modify_header_id,       0x1c)
  (FlowMatch,   whole_value,            0x40));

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
WICK_COMMAND(QueryFlowTable, QUERY_FLOW_TABLE, 0x932,
  0x40, WICK_FW_TABLE_ID_ROWS,
  0x40, (FlowTableContext, flow_table_context, 0x18));
WICK_COMMAND(ModifyFlowTable, MODIFY_FLOW_TABLE, 0x93c,
  0x40, WICK_FW_TABLE_ID_ROWS (u16,              modify_field_select, 0x0c, 15, 0)
                              (FlowTableContext, flow_table_context,  0x18),
  0x10, );
WICK_COMMAND(CreateFlowGroup, CREATE_FLOW_GROUP, 0x933,
  0x400, WICK_FW_TABLE_ID_ROWS (u32,         start_flow_index,      0x1c)
                               (u32,         end_flow_index,        0x24)
                               (u8,          match_criteria_enable, 0x3c, 7, 0)
                               (HeaderMatch, match_criteria,        0x40)
                               (FlowMatch,   whole_criteria,        0x40),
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

using WholeMatchWords = std::array<u32, sizeof(FlowMatch) / 4>;

inline FlowMatch Masked(FlowMatch value, const FlowMatch& mask) {
  for (size_t i = 0; i < std::size(value.w); ++i) value.w[i] &= mask.w[i];
  return value;
}
inline WholeMatchWords WordsOf(const FlowMatch& match) { return std::to_array(match.w); }

// `rest` with these outer headers added.
inline FlowMatch Widened(const HeaderMatch& outer, FlowMatch rest = {}) {
  for (size_t i = 0; i < std::size(outer.w); ++i) rest.w[i] |= outer.w[i];
  return rest;
}

inline FlowMatch WithInner(FlowMatch match, const HeaderMatch& inner) {
  return match.set_inner_headers(Load<ByteArray<0x40>>(inner.w))
      .set_inner_ipv6_flow_label(inner.ipv6_flow_label());
}

// Every bit that a match of these two kinds has a field for.
const HeaderMatch& KnownHeaderBits();
const FlowMatch& KnownMatchBits();
// Whether a mask in the vendor's layout, which is longer than ours, has no bit beyond `fields`.
bool NamesOnly(Bytes mask, const FlowMatch& fields);

inline HeaderMatch OuterOf(const FlowMatch& match) {
  return std::bit_cast<HeaderMatch>(Masked(Load<HeaderMatch>(match.w), KnownHeaderBits()));
}

// Whether it names more than a HeaderMatch can.
inline bool IsWide(const FlowMatch& mask) {
  return WordsOf(Widened(OuterOf(mask))) != WordsOf(mask);
}

// Each part of a match has 64 bytes, and a bit.
inline u8 CriteriaOf(const FlowMatch& mask) {
  u8 parts = 0;
  for (size_t i = 0; i < std::size(mask.w); ++i) parts |= (mask.w[i] != 0 ? 1 : 0) << i / 16;
  return parts;
}

}  // namespace wick::fw
