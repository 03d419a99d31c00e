// What link_peer and the programs that connect to it agree on.
#pragma once

#include <cstdint>

namespace verbs {

inline constexpr uint16_t kPeerPort = 7100;

// The page that link_peer offers, in the private data with which it accepts a connection.
struct PeerBuffer {
  const void* address = nullptr;
  uint32_t rkey = 0;
};

}  // namespace verbs
