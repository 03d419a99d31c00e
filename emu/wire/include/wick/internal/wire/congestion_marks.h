// The bits by which a switch tells a packet's receiver of congestion: ECN in RoCEv2, and FECN on
// InfiniBand. No CRC of the transport covers them.
#pragma once

#include "wick/emu/packet.h"

namespace wick::emu::internal {

// The two lowest bits of an IP header's traffic class.
inline constexpr uint8_t kEcnCapable = 2, kEcnMarked = 3;
// The BTH's byte that holds FECN and BECN.
inline constexpr uint8_t kCongestionByte = 4;

// False if the packet cannot carry a mark.
bool MarkCongested(Packet& packet);
bool IsMarkedCongested(const Packet& packet);
// An Ethernet packet's: that of its VLAN tag, or else the top three bits of its DSCP.
uint8_t PriorityOf(const Packet& packet);

}  // namespace wick::emu::internal
