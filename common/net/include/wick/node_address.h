// The addresses of emulated nodes, which follow from their numbers.
#pragma once

#include <algorithm>

#include "wick/gid.h"

namespace wick::internal {

// The nodes of a fabric across processes that has no topology. Only for these does the plan have
// addresses for later ports.
inline constexpr uint32_t kSharedNodes = 254;
// Of any fabric. Each node takes a LID, and so does the manager.
inline constexpr uint32_t kMostNodes = 0xbffe;

// Names a port within a fabric. A node's ports count from zero, across all its cards, so the id of
// its first port is its own number.
constexpr uint32_t PortId(uint32_t node, uint32_t index) { return index << 16 | node; }
constexpr uint32_t NodeOfPortId(uint32_t port_id) { return port_id & 0xffff; }
constexpr uint32_t IndexOfPortId(uint32_t port_id) { return port_id >> 16; }

// A virtual function's vport has a PortId too, after those of the node's cables. Only the two ports
// of a node's first card can have virtual functions.
inline constexpr uint32_t kMaxPortsOfNode = 16, kMaxVirtualFunctions = 16;
inline constexpr uint32_t kPortIndexes = kMaxPortsOfNode + 2 * kMaxVirtualFunctions;
constexpr uint32_t VirtualPortId(uint32_t port_id, uint32_t function) {
  return PortId(NodeOfPortId(port_id),
                kMaxPortsOfNode + IndexOfPortId(port_id) * kMaxVirtualFunctions + function);
}
constexpr bool IsVirtualPortId(uint32_t port_id) {
  return IndexOfPortId(port_id) >= kMaxPortsOfNode;
}
// The port whose cable a function uses.
constexpr uint32_t PhysicalPortId(uint32_t port_id) {
  if (!IsVirtualPortId(port_id)) return port_id;
  return PortId(NodeOfPortId(port_id),
                (IndexOfPortId(port_id) - kMaxPortsOfNode) / kMaxVirtualFunctions);
}
// Whether a fabric of that many nodes has room for the port.
constexpr bool IsPortIdAmong(uint32_t nodes, uint32_t port_id) {
  return NodeOfPortId(port_id) - 1 < nodes && IndexOfPortId(port_id) < kPortIndexes;
}

// A node's GUID and MAC address, under the vendor's OUI. Given a PortId, they give that port's.
constexpr uint64_t NodeGuid(uint32_t node) { return 0x0002c90300000000 | node; }
constexpr Mac NodeMac(uint32_t node) {
  // The driver takes its default IP address from the last two bytes, so these must differ between
  // a node's ports too.
  const auto index = static_cast<uint8_t>(IndexOfPortId(node));
  return {0x00,
          0x02,
          0xc9,
          index,
          static_cast<uint8_t>((node >> 8) + index),
          static_cast<uint8_t>(node)};
}
// 198.18.0.0 + 256 * INDEX + NODE, as the driver works it out from the MAC address.
inline Gid PortGid(uint32_t port_id) {
  const Mac mac = NodeMac(port_id);
  return NodeGid(mac[4] << 8 | mac[5]);
}

// The node that has the address if it is of this plan, which is not checked.
inline uint32_t PresumedNodeOfMac(const Mac& mac) {
  return static_cast<uint8_t>(mac[4] - mac[3]) << 8 | mac[5];
}

// Zero for an address that is not of this plan.
inline uint32_t PortIdOfMac(const Mac& mac) {
  const uint32_t id = PortId(PresumedNodeOfMac(mac), mac[3]);
  return NodeMac(id) == mac ? id : 0;
}

// The port that has this IPv4 address on a fabric of that many nodes, or zero. An address is a
// later port's only if no node has its number.
inline uint32_t PortIdOfGid(const Gid& gid, uint32_t nodes) {
  const uint32_t number = gid[14] << 8 | gid[15], later = PortId(gid[15], gid[14]);
  if (gid != NodeGid(number)) return 0;
  if (number <= nodes) return number;
  return IsPortIdAmong(std::min(nodes, kSharedNodes), later) ? later : 0;
}

// The virtual function whose planned GUID ends this InfiniBand GID, or zero.
inline uint32_t VirtualPortIdOfGid(const Gid& gid) {
  const uint64_t guid = fw::Be64(fw::Load<uint64_t>(&gid[8]));
  const auto id = static_cast<uint32_t>(guid);
  return guid == NodeGuid(id) && IsPortIdAmong(kMostNodes, id) && IsVirtualPortId(id) ? id : 0;
}

inline Gid LinkLocalGid(uint64_t interface_id) {
  Gid gid = {0xfe, 0x80};
  fw::Store(&gid[8], fw::Be64(interface_id));
  return gid;
}

// By the modified EUI-64 of RFC 4291.
inline Gid LinkLocalGid(const Mac& mac) {
  const auto first = static_cast<uint8_t>(mac[0] ^ 2);
  return {0xfe, 0x80, 0, 0, 0, 0, 0, 0, first, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]};
}

inline std::optional<Mac> MacOfLinkLocal(const Gid& gid) {
  const Mac mac = {static_cast<uint8_t>(gid[8] ^ 2), gid[9], gid[10], gid[13], gid[14], gid[15]};
  return LinkLocalGid(mac) == gid ? std::optional(mac) : std::nullopt;
}

}  // namespace wick::internal
