// The commonest RoCE route: version 2 over IPv4, with no VLAN tag. Its offsets are constants, and
// its checksum is updated from a sum that was taken once.
#pragma once

#include <bit>

#include "wick/emu/route.h"
#include "wick/internet.h"

namespace wick::emu::internal::ipv4_template {

inline constexpr uint8_t kNetworkOffset = 14, kUdpOffset = 34, kTransportOffset = 42;
inline constexpr uint8_t kLengthAndIdOffset = kNetworkOffset + 2;
inline constexpr uint8_t kChecksumOffset = kNetworkOffset + 10;
inline constexpr uint8_t kSourceOffset = kNetworkOffset + 12;
inline constexpr uint8_t kDestinationOffset = kNetworkOffset + 16;
inline constexpr uint8_t kUdpLengthOffset = kUdpOffset + 4;

// Of a Packet or a RouteHeader.
template <class Headers>
WICK_INLINE bool Fits(const Headers& headers) {
  return headers.framing == Framing::kRoceIpv4 && headers.network_offset == kNetworkOffset;
}

// Of the IP header, while its length, id and checksum are zero.
inline uint16_t SumOf(const RouteHeader& route) {
  return wick::internal::InternetSum({route.bytes + kNetworkOffset, route.bytes + kUdpOffset});
}

// Starts a packet with the route's bytes.
WICK_INLINE void Start(const RouteHeader& route, Packet& packet) {
  // The addresses go in one store, since a receiver's load that spans two would stall.
  constexpr size_t kStoreBytes = kTransportOffset - kSourceOffset;
  std::memcpy(packet.header, route.bytes, 2 * kStoreBytes);
  std::memcpy(packet.header + kSourceOffset, route.bytes + kSourceOffset, kStoreBytes);
  packet.framing = Framing::kRoceIpv4;
  packet.network_offset = kNetworkOffset;
  packet.transport_offset = kTransportOffset;
}

// Does the work of SetIpId and SealRoute.
WICK_INLINE void Seal(Packet& packet, uint32_t sum, uint16_t id) {
  packet.size = SealedSize(packet);
  const uint32_t length = packet.size - kNetworkOffset;
  fw::Store(packet.header + kLengthAndIdOffset, fw::Be32(length << 16 | id));
  fw::Store(packet.header + kUdpLengthOffset,
            fw::Be16(static_cast<uint16_t>(packet.size - kUdpOffset)));
  sum += length + id;
  // Adding the rotated sum folds it, carry included, into the upper half.
  fw::Store(packet.header + kChecksumOffset,
            fw::Be16(static_cast<uint16_t>(~(sum + std::rotl(sum, 16)) >> 16)));
}

}  // namespace wick::emu::internal::ipv4_template
