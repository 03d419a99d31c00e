// What link_peer and the programs that connect to it agree on.
#pragma once

#include <cstdint>

namespace verbs {

inline constexpr uint16_t kPeerPort = 7100;

// In the private data of its reply.
struct PeerBuffer {
  const void* address = nullptr;
  uint32_t rkey = 0;
};

}  // namespace verbs
