#include "wick/internal/channel/rate_table.h"

#include "absl/strings/str_format.h"

namespace wick::internal {

class OwnRateTable::Use final : public RateLimit {
 public:
  Use(OwnRateTable& table, uint16_t entry) : table_(table) {
    index = entry;
    ++table_.entries_[index].users;
  }
  ~Use() override {
    Entry& entry = table_.entries_[index];
    if (--entry.users != 0) return;
    table_.destroy_(fw::AsBytes(entry.command.set_ctx({})));
    table_.entries_.erase(index);
  }

 private:
  OwnRateTable& table_;
};

ControlChannel::Made<RateLimit> OwnRateTable::Add(const fw::RateLimitContext& rate,
                                                  std::optional<uint16_t> owner) {
  for (const auto& [index, entry] : entries_) {
    const fw::RateLimitContext held = entry.command.ctx();
    if (!owner && entry.is_shared && std::ranges::equal(held.w, rate.w))
      return std::make_unique<Use>(*this, index);
  }
  WICK_ASSIGN_OR_RETURN(const auto caps,
                        QueryCaps<fw::QosCaps>(channel_, fw::CapabilityType::kQos));
  uint16_t index = 1;  // Zero stands for no limit.
  while (entries_.contains(index)) ++index;
  if (index >= caps.packet_pacing_rate_table_size()) {
    return absl::ResourceExhaustedError(
        absl::StrFormat("all %d of the adapter's rates are in use", entries_.size()));
  }
  const uint16_t shared = caps.packet_pacing_uid() ? fw::kSharedUid : 0;
  const auto command = fw::SetPpRateLimit()
                           .set_uid(owner.value_or(shared))
                           .set_rate_limit_index(index)
                           .set_ctx(rate);
  WICK_RETURN_IF_ERROR(Run(channel_, command));
  entries_[index] = {command, !owner};
  return std::make_unique<Use>(*this, index);
}

}  // namespace wick::internal
