// Which port of a bond sends for each affinity, by Linux's rule.
#pragma once

#include "wick/bond.h"

namespace wick::internal {

// `active` is the port that an active-backup bond uses. Here ports count from zero.
inline fw::LagContext BondPorts(BondMode mode, std::array<bool, 2> has_link, uint8_t active) {
  const bool uses_one = mode == BondMode::kActiveBackup || has_link[0] != has_link[1];
  const uint8_t one = 1 + (mode == BondMode::kActiveBackup ? active : has_link[0] ? 0 : 1);
  return fw::LagContext()
      .set_tx_remap_affinity_1(uses_one ? one : 1)
      .set_tx_remap_affinity_2(uses_one ? one : 2);
}

}  // namespace wick::internal
