// Link rates as the PTYS register and verbs give them. Linux describes an Ethernet mode, too, by
// the InfiniBand width and speed that have its lanes: 100GBASE-CR4 is 4X EDR.
#pragma once

#include <algorithm>
#include <bit>
#include <optional>

#include "wick/fw/port.h"
#include "wick/mad.h"

namespace wick::internal {

struct EthernetMode {
  mad::LinkRate rate;
  uint32_t legacy_bits;    // Of eth_proto_*: one for each medium. Zero for the newer modes.
  uint32_t extended_bits;  // Of ext_eth_proto_*.
};

// From 10 Gb/s up, the slowest first.
inline constexpr EthernetMode kEthernetModes[] = {
    {{1, 2}, 1 << 2 | 1 << 3 | 1 << 4 | 1 << 12 | 1 << 13 | 1 << 14 | 1 << 26, 1 << 4},  // 10G
    {{1, 4}, 1 << 27 | 1 << 28 | 1 << 29, 1 << 6},                                       // 25G
    {{4, 2}, 1 << 6 | 1 << 7 | 1 << 15 | 1 << 16, 1 << 5},                               // 40G
    {{2, 4}, 1 << 18 | 1 << 30 | 1U << 31, 1 << 7},                                      // 50G
    {{1, 5}, 0, 1 << 8},                                                                 // 50G
    {{4, 4}, 1 << 20 | 1 << 21 | 1 << 22 | 1 << 23, 1 << 9},                             // 100G
    {{2, 5}, 0, 1 << 10},                                                                // 100G
    {{1, 6}, 0, 1 << 11},                                                                // 100G
    {{4, 5}, 0, 1 << 12},                                                                // 200G
    {{2, 6}, 0, 1 << 13},                                                                // 200G
    {{8, 5}, 0, 1 << 15},                                                                // 400G
    {{4, 6}, 0, 1 << 16},                                                                // 400G
    {{8, 6}, 0, 1 << 19},                                                                // 800G
};

// The mode of exactly this rate, or else the fastest that is no faster, and at least 10 Gb/s.
inline const EthernetMode& NearestEthernetMode(mad::LinkRate rate) {
  const EthernetMode* nearest = kEthernetModes;
  for (const EthernetMode& mode : kEthernetModes) {
    if (mode.rate == rate) return mode;
    const double gbps = mode.rate.signal_gbps();
    if (gbps <= rate.signal_gbps() && gbps > nearest->rate.signal_gbps()) nearest = &mode;
  }
  return *nearest;
}

// The rate at which the link runs. Nothing if it is down, or in a mode that LinkRate lacks.
inline std::optional<mad::LinkRate> OperatingRate(const fw::Ptys& link) {
  if (link.proto_mask() == fw::kProtocolEthernet) {
    const auto found = std::ranges::find_if(kEthernetModes, [&](const EthernetMode& mode) {
      return link.ext_eth_proto_capability() != 0 ? link.ext_eth_proto_oper() & mode.extended_bits
                                                  : link.eth_proto_oper() & mode.legacy_bits;
    });
    return found != std::end(kEthernetModes) ? std::optional(found->rate) : std::nullopt;
  }
  // By the register's bits. The speed after QDR is FDR10, which has QDR's signal.
  constexpr uint8_t kWidths[] = {1, 2, 4, 8, 12}, kSpeeds[] = {0, 1, 2, 2, 3, 4, 5, 6, 7};
  const size_t width = std::countr_zero(link.ib_link_width_oper());
  const size_t speed = std::countr_zero(link.ib_proto_oper());
  if (width >= std::size(kWidths) || speed >= std::size(kSpeeds)) return std::nullopt;
  return mad::LinkRate{kWidths[width], kSpeeds[speed]};
}

// As verbs' active_width and PortInfo code it.
inline uint8_t WidthCode(mad::LinkRate rate) {
  constexpr auto& kWidths = mad::LinkRate::kWidths;
  return 1 << (std::ranges::find(kWidths, rate.width) - kWidths);
}

// As verbs' active_speed_ex and the register code it. Both have a bit for FDR10 after QDR's.
inline uint16_t SpeedCode(mad::LinkRate rate) {
  return (rate.speed < mad::LinkRate::kPlainSpeeds ? 1 : 2) << rate.speed;
}

}  // namespace wick::internal
