// The parser's second step: the tunnel that a frame carries, and the headers within it.
#pragma once

#include <set>

#include "wick/internal/wire/frame_headers.h"

namespace wick::emu::internal {

inline constexpr u32 kMostVxlanPorts = 4;

// Offsets count from the frame's start, but those in `inner` count from `payload`.
struct Tunnel {
  enum class Kind : u8 { kNone, kVxlan, kVxlanGpe, kGeneve, kGre, kIpInIp };

  explicit operator bool() const { return kind != Kind::kNone; }

  Kind kind = Kind::kNone;
  u32 header = 0;   // Where the tunnel's own header starts. All of it is within the frame.
  u32 payload = 0;  // Where that header ends.
  u32 gre_key = 0;
  bool carries_frame = false;  // The payload starts with an Ethernet header.
  FrameHeaders inner;
};

// Where the header behind IP's starts. Zero for a fragment, or behind IPv6's extensions.
u32 UpperLayerOf(Bytes frame, const FrameHeaders& headers);

// VXLAN is known by its usual UDP port, and by those in `vxlan_ports`.
Tunnel FindTunnel(Bytes frame, const FrameHeaders& outer, const std::set<u16>& vxlan_ports);

}  // namespace wick::emu::internal
