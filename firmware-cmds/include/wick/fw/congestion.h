// Commands for DCQCN's parameters, and for the counters of congestion notification.
#pragma once

#include "wick/fw/commands.h"

namespace wick::fw {

// The sender of RoCE packets is their reaction point, and the receiver their notification point.
enum class CongestionProtocol : u8 { kReactionPoint = 1, kNotificationPoint = 2, kGeneral = 3 };

// The bits of ModifyCongParams::field_select, for each of the two.
namespace reaction_field {
inline constexpr u32 kClampTarget = 1 << 1, kClampAfterTimer = 1 << 2, kTimeReset = 1 << 3;
inline constexpr u32 kByteReset = 1 << 4, kThreshold = 1 << 5, kMaxRate = 1 << 6, kAiRate = 1 << 7;
inline constexpr u32 kHaiRate = 1 << 8, kMinDecrease = 1 << 9, kMinRate = 1 << 10;
inline constexpr u32 kFirstRate = 1 << 11, kAlphaGain = 1 << 12, kAlphaPeriod = 1 << 13;
inline constexpr u32 kCutPeriod = 1 << 14, kInitialAlpha = 1 << 15, kGd = 1 << 16;
}  // namespace reaction_field
namespace notification_field {
inline constexpr u32 kMinTime = 1 << 2, kDscp = 1 << 3;
inline constexpr u32 kPriority = 1 << 4;  // And its mode.
}  // namespace notification_field

// clang-format off
WICK_LAYOUT(ReactionParameters, 0x100,
  (bool, clamp_tgt_rate,                0x0c, 27)
  (bool, clamp_tgt_rate_after_time_inc, 0x0c, 23)
  (u32,  rpg_time_reset,                0x14)
  (u32,  rpg_byte_reset,                0x18)
  (u32,  rpg_threshold,                 0x1c)
  (u32,  rpg_max_rate,                  0x20)
  (u32,  rpg_ai_rate,                   0x24)
  (u32,  rpg_hai_rate,                  0x28)
  (u32,  rpg_gd,                        0x2c)
  (u32,  rpg_min_dec_fac,               0x30)
  (u32,  rpg_min_rate,                  0x34)
  (u32,  rate_to_set_on_first_cnp,      0x54)
  (u32,  dce_tcp_g,                     0x58)
  (u32,  dce_tcp_rtt,                   0x5c)
  (u32,  rate_reduce_monitor_period,    0x60)
  (u32,  initial_alpha_value,           0x68));

WICK_LAYOUT(NotificationParameters, 0x100,
  (u32,  min_time_between_cnps, 0x14)
  (u8,   cnp_dscp,              0x18, 13, 8)
  (bool, cnp_prio_mode,         0x18, 3)
  (u8,   cnp_802p_prio,         0x18, 2, 0));

#define WICK_FW_PROTOCOL_ROW (CongestionProtocol, cong_protocol, 0x08, 3, 0)
WICK_COMMAND(QueryCongStatus, QUERY_CONG_STATUS, 0x822,
  0x10, WICK_FW_PROTOCOL_ROW (u8, priority, 0x08, 7, 4),
  0x10, (bool, enable, 0x0c, 31) (bool, tag_enable, 0x0c, 30));
WICK_COMMAND(ModifyCongStatus, MODIFY_CONG_STATUS, 0x823,
  0x10, WICK_FW_PROTOCOL_ROW (u8,   priority,   0x08, 7, 4)
                             (bool, enable,     0x0c, 31)
                             (bool, tag_enable, 0x0c, 30),
  0x10, );
// The protocol says which of the two layouts the parameters have.
WICK_COMMAND(QueryCongParams, QUERY_CONG_PARAMS, 0x824,
  0x10,  WICK_FW_PROTOCOL_ROW,
  0x110, (ReactionParameters, reaction, 0x10) (NotificationParameters, notification, 0x10));
WICK_COMMAND(ModifyCongParams, MODIFY_CONG_PARAMS, 0x825,
  0x120, WICK_FW_PROTOCOL_ROW (u32,                    field_select, 0x0c)
                              (ReactionParameters,     reaction,     0x20)
                              (NotificationParameters, notification, 0x20),
  0x10, );
#undef WICK_FW_PROTOCOL_ROW
WICK_COMMAND(QueryCongStatistics, QUERY_CONG_STATISTICS, 0x826,
  0x10,  (bool, clear, 0x08, 31),
  0x110, (u64, rp_cnp_ignored,             0x18)
         (u64, rp_cnp_handled,             0x20)
         (u64, np_ecn_marked_roce_packets, 0x54)
         (u64, np_cnp_sent,                0x5c));
// clang-format on

}  // namespace wick::fw
