#include "run/history.h"

namespace wick::tool {

// Nobody knows how long a run will be, so whenever the samples are too many, each two become one.
void History::Add(emu::Time now, const std::vector<emu::Switches::Load>& loads) {
  constexpr size_t kMostSamples = 160;
  Sample& sample = samples_.emplace_back(Sample{now, {}, {}});
  for (const emu::Switches::Load& load : loads) {
    sample.busy.push_back(load.busy);
    sample.queue_bytes.push_back(load.queue_bytes);
  }
  if (samples_.size() < kMostSamples) return;
  for (size_t i = 0; i < kMostSamples / 2; ++i) {
    Sample merged = std::move(samples_[2 * i + 1]);
    std::ranges::transform(merged.queue_bytes, samples_[2 * i].queue_bytes,
                           merged.queue_bytes.begin(),
                           [](uint64_t a, uint64_t b) { return std::max(a, b); });
    samples_[i] = std::move(merged);
  }
  samples_.resize(kMostSamples / 2);
  interval_ *= 2;
}

uint64_t History::MostQueued(size_t link) const {
  uint64_t most = 0;
  for (const Sample& sample : samples_) most = std::max(most, sample.queue_bytes[link]);
  return most;
}

}  // namespace wick::tool
