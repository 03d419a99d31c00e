// Commands for DCQCN's parameters, and for the counters of congestion notification.
#include "firmware/firmware.h"
#include "wick/fw/congestion.h"
#include "wick/fw/decode.h"

namespace wick::emu::internal {
namespace {

using namespace fw;
using Settings = DcqcnSettings;

// Stands for the port's rate, in Mb/s.
constexpr u32 kLineRate = 0;
constexpr u32 kLongestPeriod = (1 << 17) - 1, kAlmostOne = 1023;

struct Parameter {
  std::string_view field;
  u32 Settings::*setting;
  u32 select, least, most;
};

// clang-format off
namespace rp = reaction_field;
constexpr Parameter kOfReaction[] = {
    {"clamp_tgt_rate",                &Settings::rp_clamp_tgt_rate,             rp::kClampTarget,     0,  1},
    {"clamp_tgt_rate_after_time_inc", &Settings::rp_clamp_tgt_rate_ati,         rp::kClampAfterTimer, 0,  1},
    {"rpg_time_reset",                &Settings::rp_time_reset,                 rp::kTimeReset,       1,  kLongestPeriod},
    {"rpg_byte_reset",                &Settings::rp_byte_reset,                 rp::kByteReset,       0,  32767},
    {"rpg_threshold",                 &Settings::rp_threshold,                  rp::kThreshold,       1,  31},
    {"rpg_max_rate",                  &Settings::rp_max_rate,                   rp::kMaxRate,         0,  kLineRate},
    {"rpg_ai_rate",                   &Settings::rp_ai_rate,                    rp::kAiRate,          1,  kLineRate},
    {"rpg_hai_rate",                  &Settings::rp_hai_rate,                   rp::kHaiRate,         1,  kLineRate},
    {"rpg_gd",                        &Settings::rp_gd,                         rp::kGd,              10, 11},
    {"rpg_min_dec_fac",               &Settings::rp_min_dec_fac,                rp::kMinDecrease,     0,  100},
    {"rpg_min_rate",                  &Settings::rp_min_rate,                   rp::kMinRate,         1,  kLineRate},
    {"rate_to_set_on_first_cnp",      &Settings::rp_rate_to_set_on_first_cnp,   rp::kFirstRate,       0,  kLineRate},
    {"dce_tcp_g",                     &Settings::rp_dce_tcp_g,                  rp::kAlphaGain,       0,  kAlmostOne},
    {"dce_tcp_rtt",                   &Settings::rp_dce_tcp_rtt,                rp::kAlphaPeriod,     1,  kLongestPeriod},
    {"rate_reduce_monitor_period",    &Settings::rp_rate_reduce_monitor_period, rp::kCutPeriod,       1,  UINT32_MAX},
    {"initial_alpha_value",           &Settings::rp_initial_alpha_value,        rp::kInitialAlpha,    1,  kAlmostOne}};
namespace np = notification_field;
constexpr Parameter kOfNotification[] = {
    {"min_time_between_cnps", &Settings::np_min_time_between_cnps, np::kMinTime,  0, 4095},
    {"cnp_dscp",              &Settings::np_cnp_dscp,              np::kDscp,     0, 63},
    {"cnp_prio_mode",         &Settings::np_cnp_prio_mode,         np::kPriority, 0, 1},
    {"cnp_802p_prio",         &Settings::np_cnp_prio,              np::kPriority, 0, 7}};
// clang-format on

// One of the two parts that an adapter plays.
struct Point {
  const Field& FieldOf(const Parameter& parameter) const {
    return *std::ranges::find(layout->fields, parameter.field, &Field::name);
  }

  const Layout* layout;
  std::span<const Parameter> parameters;
  u8 Settings::*priorities;
};

Point PointOf(CongestionProtocol protocol) {
  if (protocol == CongestionProtocol::kReactionPoint)
    return {&ReactionParameters::kLayout, kOfReaction, &Settings::rp_priorities};
  RequireParameter(protocol == CongestionProtocol::kNotificationPoint,
                   "cong_protocol is %d, and only RoCE's reaction point (1) and notification point "
                   "(2) are offered",
                   static_cast<u8>(protocol));
  return {&NotificationParameters::kLayout, kOfNotification, &Settings::np_priorities};
}

u8 BitOfPriority(u8 priority) {
  RequireAtMost("priority", priority, 7);
  return 1 << priority;
}

void GetStatus(Firmware& firmware, const QueryCongStatus& in, QueryCongStatus::Reply& out, Call&) {
  const u8 enabled = firmware.engine.notifications.dcqcn.*PointOf(in.cong_protocol()).priorities;
  out.set_enable((enabled & BitOfPriority(in.priority())) != 0);
}

void SetStatus(Firmware& firmware, const ModifyCongStatus& in, ModifyCongStatus::Reply&, Call&) {
  u8& enabled = firmware.engine.notifications.dcqcn.*PointOf(in.cong_protocol()).priorities;
  const u8 bit = BitOfPriority(in.priority());
  RequireParameter(!in.tag_enable(), "tag_enable is for IEEE 802.1Qau, which is not offered");
  enabled = in.enable() ? enabled | bit : enabled & ~bit;
}

void GetParameters(Firmware& firmware, const QueryCongParams& in, QueryCongParams::Reply& out,
                   Call&) {
  Require(in.cong_protocol() != CongestionProtocol::kGeneral,
          {CommandStatus::kBadParameter, syndrome::kNoCongestionParameters},
          "the function lacks general congestion parameters");
  const Point point = PointOf(in.cong_protocol());
  ReactionParameters either;
  for (const Parameter& each : point.parameters) {
    SetValue(point.FieldOf(each), AsMutableBytes(either),
             firmware.engine.notifications.dcqcn.*each.setting);
  }
  out.set_reaction(either);
}

void SetParameters(Firmware& firmware, const ModifyCongParams& in, ModifyCongParams::Reply&,
                   Call&) {
  const Point point = PointOf(in.cong_protocol());
  const AdapterConfig& config = firmware.core.config;
  const auto line_rate =
      static_cast<u32>(PortRate(config.options.profile, config.link).signal_gbps() * 1000);
  const ReactionParameters either = in.reaction();
  Settings changed = firmware.engine.notifications.dcqcn;
  u32 unknown = in.field_select();
  for (const Parameter& each : point.parameters) {
    if ((in.field_select() & each.select) == 0) continue;
    unknown &= ~each.select;
    const u32 value = ValueOf(point.FieldOf(each), AsBytes(either));
    const u32 most = each.most == kLineRate ? line_rate : each.most;
    RequireParameter(value >= each.least && value <= most, "%s is %d, but goes from %d to %d",
                     each.field, value, each.least, most);
    changed.*each.setting = value;
  }
  RequireParameter(unknown == 0, "the bits %#x of field_select stand for no parameter", unknown);
  firmware.engine.notifications.dcqcn = changed;
}

void GetStatistics(Firmware& firmware, const QueryCongStatistics& in,
                   QueryCongStatistics::Reply& out, Call&) {
  const AdapterCounters& now = firmware.core.counters;
  AdapterCounters& before = firmware.congestion_at_clearing;
  out.set_rp_cnp_ignored(now.notifications_ignored - before.notifications_ignored)
      .set_rp_cnp_handled(now.notifications_handled - before.notifications_handled)
      .set_np_ecn_marked_roce_packets(now.marked_packets - before.marked_packets)
      .set_np_cnp_sent(now.notifications_sent - before.notifications_sent);
  if (in.clear()) before = now;
}

constexpr Handler kCongestionHandlers[] = {
    Handle<QueryCongStatus, GetStatus>(),         Handle<ModifyCongStatus, SetStatus>(),
    Handle<QueryCongParams, GetParameters>(),     Handle<ModifyCongParams, SetParameters>(),
    Handle<QueryCongStatistics, GetStatistics>(),
};

}  // namespace

std::span<const Handler> CongestionHandlers() { return kCongestionHandlers; }

}  // namespace wick::emu::internal
