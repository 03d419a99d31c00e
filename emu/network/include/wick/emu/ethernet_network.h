// What lies between the ports of an Ethernet fabric, beyond a switch that carries everything.
#pragma once

#include "wick/emu/time.h"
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

// The time that an Ethernet fabric takes. Each port has a cable to one switch, which stores a frame
// before it forwards it, and whose buffers never fill.
struct EthernetTiming {
  uint64_t bits_per_second = 10'000'000'000;
  Time cable = std::chrono::nanoseconds(10);  // One way, along two metres.
  Time switching = std::chrono::nanoseconds(300);
};

}  // namespace wick::emu
