// What drivers and adapters both know of Ethernet and IP: sizes, byte order and the checksum.
#pragma once

#include <utility>

#include "wick/gid.h"

namespace wick::internal {

// No frame in Wick has an FCS, but the limits of a port count it.
inline constexpr uint32_t kEthernetHeaderBytes = 14, kVlanTagBytes = 4, kFcsBytes = 4;
inline constexpr uint32_t kShortestFrame = 60;
// What a port's limit counts beyond its MTU as `ip link` gives that.
inline constexpr uint32_t kFrameOverhead = kEthernetHeaderBytes + kVlanTagBytes + kFcsBytes;
inline constexpr Mac kBroadcastMac = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};

inline bool IsGroupMac(const Mac& mac) { return (mac[0] & 1) != 0; }

WICK_INLINE uint16_t Get16(const uint8_t* at) { return fw::Be16(fw::Load<uint16_t>(at)); }
WICK_INLINE uint32_t Get32(const uint8_t* at) { return fw::Be32(fw::Load<uint32_t>(at)); }
WICK_INLINE void Put16(uint8_t* at, uint32_t value) { fw::Store(at, fw::Be16(value)); }
WICK_INLINE void Put32(uint8_t* at, uint32_t value) { fw::Store(at, fw::Be32(value)); }

inline constexpr uint16_t kVlanEthertype = 0x8100, kVlanIdMask = 0xfff;

// An Ethernet header with at most one 802.1Q tag.
struct LinkHeader {
  uint16_t vlan;  // Zero without a tag.
  uint16_t ethertype;
  uint32_t size;
};

// Nothing if the frame is too short to hold one with a tag.
inline std::optional<LinkHeader> ReadLinkHeader(Bytes frame) {
  constexpr uint32_t kTagged = kEthernetHeaderBytes + kVlanTagBytes;
  if (frame.size() < kTagged) return std::nullopt;
  const uint16_t type = Get16(&frame[2 * sizeof(Mac)]);
  if (type != kVlanEthertype) return LinkHeader{0, type, kEthernetHeaderBytes};
  const auto vlan = static_cast<uint16_t>(Get16(&frame[kEthernetHeaderBytes]) & kVlanIdMask);
  return LinkHeader{vlan, Get16(&frame[kTagged - 2]), kTagged};
}

// `tag` is a VLAN's id with any priority bits, or zero for no tag. Gives where the header ends.
inline uint8_t* WriteLinkHeader(uint8_t* frame, const Mac& to, const Mac& from, uint16_t tag,
                                uint16_t ethertype) {
  fw::Store(frame, std::array{to, from});
  uint8_t* at = frame + 2 * sizeof(Mac);
  if (tag != 0) Put32(std::exchange(at, at + kVlanTagBytes), kVlanEthertype << 16 | tag);
  Put16(at, ethertype);
  return at + 2;
}

// Whether a single host may have the address: it is not zero, a group's or the broadcast address.
inline bool IsIpv4Station(uint32_t address) { return address != 0 && address >> 28 < 0xe; }
inline bool IsIpv4Station(const Gid& ip) { return IsIpv4(ip) && IsIpv4Station(Ipv4Of(ip)); }
inline bool IsIpv4Group(const Gid& ip) { return IsIpv4(ip) && Ipv4Of(ip) >> 28 == 0xe; }
inline bool IsGroup(const Gid& ip) { return ip[0] == 0xff || IsIpv4Group(ip); }

// The Ethernet address of an IPv4 group.
inline Mac GroupMac(uint32_t group) {
  Mac mac = {0x01, 0x00};
  Put32(&mac[2], 0x5e000000 | (group & 0x7fffff));
  return mac;
}
// The Ethernet address of an IPv4 or IPv6 group.
inline Mac GroupMac(const Gid& group) {
  return IsIpv4(group) ? GroupMac(Ipv4Of(group))
                       : Mac{0x33, 0x33, group[12], group[13], group[14], group[15]};
}

// The ones' complement sum of RFC 1071. It is 0xffff over a header with a correct checksum.
WICK_INLINE uint16_t InternetSum(Bytes bytes, uint16_t start = 0) {
  // The sum is the same in either byte order, so only its result is swapped.
  uint64_t sum = fw::Be16(start);
  size_t at = 0;
#pragma GCC unroll 5
  for (; at + 4 <= bytes.size(); at += 4) sum += fw::Load<uint32_t>(&bytes[at]);
  for (; at < bytes.size(); ++at) sum += bytes[at] << at % 2 * 8;
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return fw::Be16(static_cast<uint16_t>(sum));
}

}  // namespace wick::internal
