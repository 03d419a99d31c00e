// What hosts and aggregation nodes tell each other. The protocol is Wick's own.
//
// Each message is one RC send of one packet: this header, and then elements in little-endian order.
// A node waits for the next message of each child, and sends their reduction to its parent. The
// root's result comes back down the same way. A barrier is a reduction of no elements.
#pragma once

#include "wick/fw/layout.h"
#include "wick/reduction_kinds.h"

namespace wick::internal::reduction {

// clang-format off
WICK_LAYOUT(Header, 8,
  (Reduction,   operation,   0, 31, 24)
  (ElementType, type,        0, 23, 16)
  (bool,        is_mismatch, 0, 0)  // The members did not all ask for the same.
  (uint32_t,    remaining,   4));   // The operation's bytes, from this message's on.
// clang-format on

inline constexpr uint32_t kMtu = 4096, kMostBytes = kMtu - sizeof(Header);
// The messages that a host may have sent without their results.
inline constexpr uint32_t kWindow = 32;

}  // namespace wick::internal::reduction
