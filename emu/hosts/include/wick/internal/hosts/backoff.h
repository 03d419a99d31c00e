#pragma once

#include <algorithm>
#include <cstdint>

namespace wick::emu::internal {

// Exponential back-off for an optimisation that may not pay, such as spinning for input. Each
// failure skips it for longer.
class Backoff {
 public:
  Backoff(uint32_t growth, uint32_t longest) : growth_(growth), longest_(longest) {}

  bool TakeTurn() {
    if (turns_to_skip_ == 0) return true;
    --turns_to_skip_;
    return false;
  }
  void Win() { penalty_ /= 2; }
  void Lose() {
    turns_to_skip_ = penalty_;
    penalty_ = std::min((penalty_ + 1) * growth_, longest_);
  }

 private:
  const uint32_t growth_, longest_;
  uint32_t penalty_ = 0, turns_to_skip_ = 0;
};

}  // namespace wick::emu::internal
