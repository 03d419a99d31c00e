// A real adapter outlives its process, and still sends the ACKs that it owes. An emulated one dies
// with it. So before a request takes effect, its responder notes the ACK where a survivor finds it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "wick/fw/codes.h"

namespace wick::emu::internal {

// An ACK that a responder owes. It is one word, so that no death leaves half of it. Zero is none.
struct AckPromise {
  // `connection` is the responder's QP number, or on DC the initiator's id of the connection.
  static constexpr uint64_t Prefix(uint32_t connection, uint32_t requester_qpn) {
    return uint64_t{connection} << 48 | uint64_t{requester_qpn} << 24;
  }

  uint32_t requester_qpn() const { return word >> 24 & fw::kQueueNumberMask; }
  uint32_t psn() const { return word & fw::kLargestPsn; }
  bool IsOn(uint32_t connection) const { return word >> 48 == (connection & 0xffff); }

  uint64_t word;
};

// Only the pages that are written take memory.
struct AckPromises {
  static constexpr uint32_t kPlaces = 1 << 17;

  // Indexed by the low bits of a QP's number, so the host must give its adapter no wider a range.
  std::array<std::atomic<uint64_t>, kPlaces> of_qps;
  // A DC target's responders all have its number, so they take these in turn.
  std::array<std::atomic<uint64_t>, kPlaces> of_dc_responders;
};

}  // namespace wick::emu::internal
