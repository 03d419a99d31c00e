// What lies between the ports of an Ethernet fabric, beyond a switch that carries everything.
#pragma once

#include "wick/gid.h"

namespace wick::emu {

struct EthernetNetwork {
  // The router's addresses. It knows node N as 198.18.0.N.
  static Gid RouterAddress() { return NodeGid(0xff01); }
  static constexpr Mac kRouterMac = {0x02, 0, 0, 0, 0, 0xfe};

  bool operator==(const EthernetNetwork&) const = default;

  // The switch drops longer frames in silence. It counts as `ip link` does, and zero is no limit.
  uint32_t switch_mtu = 0;
  // Each node has a link of its own to an IPv4 router, and so hears no other node's frames.
  bool has_router = false;
};

}  // namespace wick::emu
