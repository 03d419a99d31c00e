// The headers that take a packet to its port: LRH and GRH, or Ethernet, IP and UDP.
#pragma once

#include <optional>

#include "wick/emu/packet.h"

namespace wick::emu {

inline constexpr uint16_t kRoceUdpPort = 4791;
inline constexpr uint16_t kFirstMulticastLid = 0xc000;
inline constexpr uint8_t kManagementLane = 15;

struct Route {
  Framing framing = Framing::kLocal;
  uint16_t dlid = 0;
  uint16_t slid = 0;
  uint8_t lane = 0;
  uint8_t service_level = 0;  // The VLAN tag's priority on Ethernet.
  Mac dmac{};
  Mac smac{};
  std::optional<uint16_t> vlan{};
  Gid dgid{};
  Gid sgid{};
  uint8_t traffic_class = 0;
  uint8_t hop_limit = 0;
  uint32_t flow_label = 0;
  uint16_t ip_id = 0;
  uint16_t udp_source_port = 0;
};

// A route's bytes, built once for all of a QP's packets. Lengths and checksums are left zero.
struct RouteHeader {
  RouteHeader() = default;
  explicit RouteHeader(const Route& route);

  // Starts a packet with these bytes.
  WICK_INLINE void CopyTo(Packet& packet) const {
    std::memcpy(packet.header, bytes, sizeof(bytes));
    packet.framing = framing;
    packet.network_offset = network_offset;
    packet.transport_offset = size;
  }
  // The same for a kLocal route, in constants that the compiler can follow.
  WICK_INLINE void CopyLocalTo(Packet& packet) const {
    constexpr uint8_t kLrhBytes = 8;
    std::memcpy(packet.header, bytes, kLrhBytes);
    packet.framing = Framing::kLocal;
    packet.network_offset = packet.transport_offset = kLrhBytes;
  }

  uint8_t bytes[68]{};
  Framing framing = Framing::kLocal;
  uint8_t network_offset = 0;
  uint8_t size = 0;
};

// With the padding and the ICRC.
WICK_INLINE uint32_t SealedSize(const Packet& packet) {
  return packet.header_size + ((packet.payload_size + 3) & ~3U) + 4;
}
// Fills in the lengths and checksums, once the packet has its transport headers and payload.
void SealNetworkHeader(Packet& packet);
WICK_INLINE void SealRoute(Packet& packet) {
  packet.size = SealedSize(packet);
  if (LinkOf(packet.framing) == LinkType::kInfiniBand) {
    fw::Store(packet.header + 4, fw::Be16(static_cast<uint16_t>(packet.size / 4)));
  }
  if (packet.framing != Framing::kLocal) SealNetworkHeader(packet);
}
// Call it before sealing. It does nothing to other framings than IPv4.
void SetIpId(Packet& packet, uint16_t id);

Route ParseRoute(const Packet& packet);
WICK_INLINE uint16_t DestinationLid(const Packet& packet) {
  return fw::Be16(fw::Load<uint16_t>(packet.header + 2));
}
WICK_INLINE Mac DestinationMac(const Packet& packet) { return fw::Load<Mac>(packet.header); }
WICK_INLINE bool IsMulticast(const Packet& packet) {
  if (LinkOf(packet.framing) == LinkType::kRoce) return (DestinationMac(packet)[0] & 1) != 0;
  return DestinationLid(packet) >= kFirstMulticastLid;
}
// Needs a framing other than kLocal.
Gid DestinationGid(const Packet& packet);

// Finds the framing and offsets of a frame, and gives its length up to the end of the ICRC.
// Gives nothing for a frame that is cut short or carries another protocol.
std::optional<uint32_t> LocateTransport(LinkType link, Bytes frame, Packet& packet);

}  // namespace wick::emu
