// InfiniBand's congestion control (annex A10). Each BECN moves a QP down a table of pauses between
// packets, and a timer moves it back up.
#include <algorithm>

#include "congestion/algorithms.h"

namespace wick::emu::internal {
namespace {

class TableControl final : public RateControl {
 public:
  TableControl(double line_rate, const CongestionTables& tables, u8 service_level)
      : line_(line_rate), tables_(tables), level_(tables.levels[service_level]) {}

  void OnNotification(Time now) override {
    index_ = std::min(std::max<u32>(index_, level_.least_index) + level_.increase, last_index());
    if (fall_at_ == kNever) Rearm(now);
  }

  void OnDeadline(Time now) override {
    if (index_ > level_.least_index) --index_;
    Rearm(now);
  }

  double bits_per_second() const override {
    const u16 entry = tables_.delays[std::min(index_, last_index())];
    return line_ / (1 + static_cast<double>(entry & 0x3fff) / (1 << (entry >> 14)));
  }
  Time deadline() const override { return fall_at_; }

 private:
  u32 last_index() const { return std::min<u32>(tables_.last_index, tables_.delays.size() - 1); }

  void Rearm(Time now) {
    const bool can_fall = index_ > level_.least_index && level_.timer != 0;
    fall_at_ = can_fall ? now + level_.timer * 1024ns : kNever;
  }

  const double line_;
  const CongestionTables& tables_;
  const CongestionTables::Level& level_;
  u32 index_ = 0;
  Time fall_at_ = kNever;
};

}  // namespace

std::unique_ptr<RateControl> MakeTableControl(const RateControl::Flow& flow,
                                              const CongestionTables& tables, u8 service_level) {
  if (tables.last_index == 0 || tables.levels.at(service_level).increase == 0) return nullptr;
  return std::make_unique<TableControl>(flow.line_bits_per_second, tables, service_level);
}

}  // namespace wick::emu::internal
