// Ethernet queues and what stands around them: a TIS behind each send queue, and a TIR, perhaps
// with a table of queues, before each receive queue.
#pragma once

#include "wick/fw/commands.h"

namespace wick::fw {

enum class QueueState : u8 { kReset = 0, kReady = 1, kError = 3 };
enum class HashFunction : u8 { kNone = 0, kInvertedXor8 = 1, kToeplitz = 2 };
// How much of a frame's head a WQE must hold itself.
enum class InlineRule : u8 { kL2 = 0, kByVport = 1, kNotRequired = 2 };
// The values of min_wqe_inline_mode: how far a frame's headers must be in the WQE itself.
inline constexpr u8 kInlineNothing = 0, kInlineL2 = 1, kInlineIp = 2, kInlineTransport = 3;

// Bits of HashFields::selected_fields.
inline constexpr u32 kHashSourceAddress = 1, kHashDestinationAddress = 2;
inline constexpr u32 kHashSourcePort = 4, kHashDestinationPort = 8, kHashSpi = 16;
// Bits of TirContext::self_lb_block. Despite its name, each lets frames of the TIR's own transport
// domain in.
inline constexpr u8 kOwnUnicast = 1, kOwnMulticast = 2;
// The bit of ModifySq::modify_bitmask.
inline constexpr u64 kChangeRateLimit = 1, kChangeQueueGroup = 4;
// Bits of ModifyRq::modify_bitmask.
inline constexpr u64 kSelectVlanStripping = 2, kSelectRqCounterSet = 8;
// What a striding queue's context counts from.
inline constexpr u32 kLogStridesBase = 9, kLogStrideBytesBase = 6;

inline constexpr u8 kIeee8023Group = 0x00, kRfc2863Group = 0x01, kRfc2819Group = 0x02;
inline constexpr u8 kPerPriorityGroup = 0x10, kPhysicalLayerGroup = 0x12;
inline constexpr u8 kPhysicalStatisticsGroup = 0x16;

// Where a frame starts in an EthernetSegment.
inline constexpr u32 kInlineFrameOffset = 14;

// clang-format off
WICK_LAYOUT(EthernetCaps, 0x100,
  (bool,       csum_cap,              0x00, 31)
  (bool,       vlan_cap,              0x00, 30)
  (bool,       wqe_vlan_insert,       0x00, 24)
  (bool,       self_lb_en_modifiable, 0x00, 23)
  (u8,         max_lso_cap,           0x00, 20, 16)
  (InlineRule, wqe_inline_mode,       0x00, 13, 12)
  (u8,         rss_ind_tbl_cap,       0x00, 11, 8)
  (bool,       reg_umr_sq,            0x00, 7));

// Follows a WQE's control segment. With insert_vlan it ends with the tag; otherwise with the first
// two of inline_size bytes, whose rest follow at once, padded to a whole segment.
WICK_LAYOUT(EthernetSegment, 0x10,
  (bool, l4_checksum,  0x04, 31)
  (bool, l3_checksum,  0x04, 30)
  (u16,  mss,          0x04, 15, 0)
  (bool, insert_vlan,  0x0c, 31)
  (bool, service_vlan, 0x0c, 16)
  (u16,  inline_size,  0x0c, 25, 16)
  (u16,  vlan_tci,     0x0c, 15, 0)
  (u32,  flow_table_metadata, 0x08));  // Transmit tables see it as metadata_reg_a.

WICK_LAYOUT(SqContext, 0xf0,
  (bool,             fre,                      0x00, 29)
  (bool,             flush_in_error_en,        0x00, 28)
  (bool,             allow_multi_pkt_send_wqe, 0x00, 27)
  (u8,               min_wqe_inline_mode,      0x00, 26, 24)
  (QueueState,       state,                    0x00, 23, 20)
  (bool,             reg_umr,                  0x00, 19)
  (bool,             hairpin,                  0x00, 17)
  (u8,               ts_format,                0x00, 5, 4)
  (u32,              user_index,               0x04, 23, 0)
  (u32,              cqn,                      0x08, 23, 0)
  (u16,              packet_pacing_rate_limit_index, 0x1c, 15, 0)  // Zero is no limit.
  (u16,              tis_lst_sz,               0x20, 31, 16)
  (u16,              qos_queue_group_id,       0x20, 15, 0)  // Zero is none.
  (u32,              tis_num_0,                0x2c, 23, 0)
  (WorkQueueContext, wq,                       0x30));

WICK_LAYOUT(RqContext, 0xf0,
  (bool,             delay_drop_en,     0x00, 30)
  (bool,             scatter_fcs,       0x00, 29)
  (bool,             vsd,               0x00, 28)  // Leaves VLAN tags in place.
  (u8,               mem_rq_type,       0x00, 27, 24)
  (QueueState,       state,             0x00, 23, 20)
  (bool,             flush_in_error_en, 0x00, 18)
  (bool,             hairpin,           0x00, 17)
  (u8,               ts_format,         0x00, 5, 4)
  (u32,              user_index,        0x04, 23, 0)
  (u32,              cqn,               0x08, 23, 0)
  (u8,               counter_set_id,    0x0c, 31, 24)
  (WorkQueueContext, wq,                0x30));

WICK_LAYOUT(TisContext, 0xa0,
  (bool, strict_lag_tx_port_affinity, 0x00, 31)
  (u8,   lag_tx_port_affinity,        0x00, 27, 24)
  (u8,   prio,                        0x00, 19, 16)
  (u32,  transport_domain,            0x24, 23, 0));

WICK_LAYOUT(HashFields, 4,
  (bool, ipv6,            0, 31)
  (bool, udp,             0, 30)
  (u32,  selected_fields, 0, 29, 0));

WICK_LAYOUT(TirContext, 0xf0,
  (u8,            disp_type,            0x04, 31, 28)  // 1 goes through indirect_table.
  (u8,            packet_merge_mask,    0x10, 11, 8)
  (u32,           inline_rqn,           0x1c, 23, 0)
  (bool,          rx_hash_symmetric,    0x20, 31)
  (bool,          tunneled_offload_en,  0x20, 29)
  (u32,           indirect_table,       0x20, 23, 0)
  (HashFunction,  rx_hash_fn,           0x24, 31, 28)
  (u8,            self_lb_block,        0x24, 25, 24)
  (u32,           transport_domain,     0x24, 23, 0)
  (ByteArray<40>, rx_hash_toeplitz_key, 0x28)
  (HashFields,    outer_fields,         0x50)
  (HashFields,    inner_fields,         0x54));  // They need tunneled_offload_en.

// The queues' numbers follow, a dword each.
WICK_LAYOUT(RqtContext, 0xf0,
  (u16, rqt_max_size,    0x14, 15, 0)
  (u16, rqt_actual_size, 0x18, 15, 0));

// PPCNT's counter sets of an Ethernet port.
WICK_LAYOUT(Ieee8023Counters, 0xf8,
  (u64, a_frames_transmitted_ok,        0x00)
  (u64, a_frames_received_ok,           0x08)
  (u64, a_frame_check_sequence_errors,  0x10)
  (u64, a_octets_transmitted_ok,        0x20)
  (u64, a_octets_received_ok,           0x28)
  (u64, a_multicast_frames_xmitted_ok,  0x30)
  (u64, a_broadcast_frames_xmitted_ok,  0x38)
  (u64, a_multicast_frames_received_ok, 0x40)
  (u64, a_broadcast_frames_received_ok, 0x48)
  (u64, a_frame_too_long_errors,        0x60)
  (u64, a_symbol_error_during_carrier,  0x68));

WICK_LAYOUT(Rfc2863Counters, 0xf8,
  (u64, if_in_discards,  0x10)
  (u64, if_out_discards, 0x38)
  (u64, if_out_errors,   0x40));

WICK_LAYOUT(Rfc2819Counters, 0xf8,
  (u64, ether_stats_undersize_pkts, 0x30)
  (u64, ether_stats_oversize_pkts,  0x38));

WICK_LAYOUT(EthernetPpcnt, 0x100,
  (u8,               local_port, 0x00, 23, 16)
  (u8,               grp,        0x00, 5, 0)
  (Ieee8023Counters, ieee_802_3, 0x08)
  (Rfc2863Counters,  rfc_2863,   0x08)
  (Rfc2819Counters,  rfc_2819,   0x08));

WICK_LAYOUT(Pfcc, 0x20,
  (u8,   local_port, 0x00, 23, 16)
  (bool, pptx,       0x08, 31)
  (u8,   pfctx,      0x08, 23, 16)
  (bool, pprx,       0x0c, 31)
  (u8,   pfcrx,      0x0c, 23, 16));

WICK_COMMAND(AllocTransportDomain, ALLOC_TRANSPORT_DOMAIN, 0x816,
  0x10, ,
  0x10, (u32, transport_domain, 0x08, 23, 0));
WICK_COMMAND(DeallocTransportDomain, DEALLOC_TRANSPORT_DOMAIN, 0x817,
  0x10, (u32, transport_domain, 0x08, 23, 0),
  0x10, );

WICK_LAYOUT(RateLimitContext, 0x30,
  (u32, rate_limit,          0x00)  // In kilobits a second. Zero frees the entry.
  (u32, burst_upper_bound,   0x04)
  (u16, typical_packet_size, 0x08, 15, 0));
WICK_COMMAND(SetPpRateLimit, SET_PP_RATE_LIMIT, 0x780,
  0x40, (u16,              rate_limit_index, 0x08, 15, 0)
        (RateLimitContext, ctx,              0x10),
  0x10, );

WICK_COMMAND(CreateTis, CREATE_TIS, 0x912,
  0xc0, (TisContext, ctx, 0x20),
  0x10, (u32, tisn, 0x08, 23, 0));
WICK_COMMAND(ModifyTis, MODIFY_TIS, 0x913,
  0xc0, (u32,        tisn,            0x08, 23, 0)
        (bool,       select_affinity, 0x14, 2)
        (bool,       select_strict,   0x14, 1)
        (bool,       select_prio,     0x14, 0)
        (TisContext, ctx,             0x20),
  0x10, );
WICK_COMMAND(DestroyTis, DESTROY_TIS, 0x914, 0x10, (u32, tisn, 0x08, 23, 0), 0x10, );
WICK_COMMAND(QueryTis, QUERY_TIS, 0x915,
  0x10, (u32, tisn, 0x08, 23, 0),
  0xb0, (TisContext, tis_context, 0x10));

WICK_COMMAND(CreateSq, CREATE_SQ, 0x904,
  0x110, (SqContext, ctx, 0x20),
  0x10, (u32, sqn, 0x08, 23, 0));
WICK_COMMAND(ModifySq, MODIFY_SQ, 0x905,
  0x110, (QueueState, sq_state,       0x08, 31, 28)
         (u32,        sqn,            0x08, 23, 0)
         (u64,        modify_bitmask, 0x10)
         (SqContext,  ctx,            0x20),
  0x10, );
WICK_COMMAND(DestroySq, DESTROY_SQ, 0x906, 0x10, (u32, sqn, 0x08, 23, 0), 0x10, );
WICK_COMMAND(QuerySq, QUERY_SQ, 0x907,
  0x10, (u32, sqn, 0x08, 23, 0),
  0x110, (SqContext, sq_context, 0x20));

WICK_COMMAND(CreateRq, CREATE_RQ, 0x908,
  0x110, (RqContext, ctx, 0x20),
  0x10, (u32, rqn, 0x08, 23, 0));
WICK_COMMAND(ModifyRq, MODIFY_RQ, 0x909,
  0x110, (QueueState, rq_state,       0x08, 31, 28)
         (u32,        rqn,            0x08, 23, 0)
         (u64,        modify_bitmask, 0x10)
         (RqContext,  ctx,            0x20),
  0x10, );
WICK_COMMAND(DestroyRq, DESTROY_RQ, 0x90a, 0x10, (u32, rqn, 0x08, 23, 0), 0x10, );
WICK_COMMAND(QueryRq, QUERY_RQ, 0x90b,
  0x10, (u32, rqn, 0x08, 23, 0),
  0x110, (RqContext, rq_context, 0x20));

WICK_COMMAND(CreateRqt, CREATE_RQT, 0x916,
  0x110, (RqtContext, rqt_context, 0x20),
  0x10, (u32, rqtn, 0x08, 23, 0));
WICK_COMMAND(ModifyRqt, MODIFY_RQT, 0x917,
  0x110, (u32, rqtn, 0x08, 23, 0) (bool, select_list, 0x14, 0) (RqtContext, ctx, 0x20),
  0x10, );
WICK_COMMAND(DestroyRqt, DESTROY_RQT, 0x918, 0x10, (u32, rqtn, 0x08, 23, 0), 0x10, );

WICK_COMMAND(CreateTir, CREATE_TIR, 0x900,
  0x110, (TirContext, ctx, 0x20),
  0x10, (u32, tirn,              0x08, 23, 0)
        (u32, icm_address_63_40, 0x00, 23, 0)  // By which software's tables lead to it.
        (u8,  icm_address_39_32, 0x08, 31, 24)
        (u32, icm_address_31_0,  0x0c));
WICK_COMMAND(ModifyTir, MODIFY_TIR, 0x901,
  0x110, (u32,        tirn,            0x08, 23, 0)
         (bool,       select_loopback, 0x14, 4)
         (bool,       select_hash,     0x14, 2)
         (bool,       select_merge,    0x14, 0)
         (TirContext, ctx,             0x20),
  0x10, );
WICK_COMMAND(DestroyTir, DESTROY_TIR, 0x902, 0x10, (u32, tirn, 0x08, 23, 0), 0x10, );
WICK_COMMAND(QueryTir, QUERY_TIR, 0x903,
  0x10, (u32, tirn, 0x08, 23, 0),
  0x110, (TirContext, tir_context, 0x20));

WICK_COMMAND(DeleteL2TableEntry, DELETE_L2_TABLE_ENTRY, 0x82b,
  0x40, (u32, table_index, 0x14, 23, 0),
  0x10, );
WICK_COMMAND(QueryVnicEnv, QUERY_VNIC_ENV, 0x76f,
  0x10, (bool, other_vport, 0x08, 31),
  0x210, (u64, nic_receive_steering_discard, 0x20));
// clang-format on

// How many segments an EthernetSegment takes with this much of its frame.
constexpr u32 EthernetSegments(u32 inline_size) {
  return (kInlineFrameOffset + inline_size + 15) / 16;
}

}  // namespace wick::fw
