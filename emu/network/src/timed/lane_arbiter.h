// Chooses the lane that sends next, by a port's two arbitration tables.
#pragma once

#include "wick/internal/network/subnet.h"

namespace wick::emu::internal {

class LaneArbiter {
 public:
  // The size of the packet that each lane could send now, or zero.
  using Offers = std::array<u32, kSubnetLanes>;

  std::optional<u8> Choose(const SubnetPort& port, const Offers& offers) {
    constexpr u32 kLimitUnit = 4096, kNoLimit = 255;
    const u32 limit = port.info.high_limit();
    const bool must_yield = limit != kNoLimit && high_bytes_ > limit * kLimitUnit;
    for (const bool is_high : {!must_yield, must_yield}) {
      const auto lane = is_high ? high_.Choose(port.high, offers) : low_.Choose(port.low, offers);
      if (!lane) continue;
      high_bytes_ = is_high ? high_bytes_ + offers[*lane] : 0;
      return lane;
    }
    return std::nullopt;
  }

 private:
  // An entry sends while any of its weight is left, and only whole packets.
  struct Round {
    std::optional<u8> Choose(const SubnetPort::Arbitration& table, const Offers& offers) {
      for (u32 tries = 0; tries <= table.size(); ++tries) {
        const auto [lane, weight] = table[entry];
        if (blocks_sent < weight && lane < offers.size() && offers[lane] != 0) {
          blocks_sent += (offers[lane] + 63) / 64;
          return lane;
        }
        entry = (entry + 1) % table.size();
        blocks_sent = 0;
      }
      return std::nullopt;
    }

    u32 entry = 0, blocks_sent = 0;
  };

  Round high_, low_;
  u64 high_bytes_ = 0;
};

}  // namespace wick::emu::internal
