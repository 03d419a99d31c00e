// GIDs, and the IP addresses that RoCE keeps in them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "wick/fw/layout.h"

namespace wick {

// The IPv4-mapped IPv6 address of one that is given in host byte order.
inline Gid Ipv4Gid(uint32_t address) {
  Gid gid{};
  gid[10] = gid[11] = 0xff;
  fw::Store(&gid[12], fw::Be32(address));
  return gid;
}
inline uint32_t Ipv4Of(const Gid& gid) { return fw::Be32(fw::Load<uint32_t>(&gid[12])); }
inline bool IsIpv4(const Gid& gid) { return gid == Ipv4Gid(Ipv4Of(gid)); }

// 198.18.0.0 + node, in the range that RFC 2544 sets aside for tests.
inline Gid NodeGid(uint32_t node) { return Ipv4Gid(0xc6120000 + node); }

// Takes and gives IPv4 or IPv6 notation.
std::optional<Gid> ParseGid(std::string_view text);
std::string FormatGid(const Gid& gid);
std::string FormatMac(const Mac& mac);

}  // namespace wick
