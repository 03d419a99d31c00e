// How each link's traffic and queue went over time, in a bounded number of samples.
#pragma once

#include "wick/emu/switches.h"

namespace wick::tool {

class History {
 public:
  // Both are by link, in the order of Switches::Loads.
  struct Sample {
    emu::Time at;
    std::vector<emu::Time> busy;        // Since the start.
    std::vector<uint64_t> queue_bytes;  // The most since the last sample.
  };

  emu::Time next_due() const { return interval_ * (samples_.size() + 1); }
  void Add(emu::Time now, const std::vector<emu::Switches::Load>& loads);

  const std::vector<Sample>& samples() const { return samples_; }
  uint64_t MostQueued(size_t link) const;

 private:
  emu::Time interval_{20};
  std::vector<Sample> samples_;
};

}  // namespace wick::tool
