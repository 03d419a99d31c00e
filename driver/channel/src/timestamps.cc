#include "wick/internal/channel/timestamps.h"

namespace wick::internal {

absl::StatusOr<TimestampFormats> QueryTimestampFormats(ControlChannel& channel,
                                                       const fw::GeneralCaps& caps,
                                                       bool prefers_real_time) {
  uint8_t of_qps = caps.sq_ts_format();
  if (caps.roce()) {
    WICK_ASSIGN_OR_RETURN(const auto roce,
                          QueryCaps<fw::RoceCaps>(channel, fw::CapabilityType::kRoce));
    of_qps = roce.qp_ts_format();
  }
  // An InfiniBand port has no raw queues that take stamps.
  const uint8_t of_receives = caps.eth_net_offloads() ? caps.rq_ts_format() : of_qps;
  const auto any_offers_only = [&](uint8_t clock) {
    return of_qps == clock || caps.sq_ts_format() == clock || of_receives == clock;
  };
  const bool is_real_time = any_offers_only(fw::kOffersRealTime) ||
                            (prefers_real_time && !any_offers_only(fw::kOffersTicks));
  const auto format = [&](uint8_t offered) {
    return is_real_time && offered != fw::kOffersTicks ? fw::kStampByDefault : fw::kStampInTicks;
  };
  return TimestampFormats{format(of_qps), format(caps.sq_ts_format()), format(of_receives),
                          is_real_time, is_real_time && any_offers_only(fw::kOffersTicks)};
}

}  // namespace wick::internal
