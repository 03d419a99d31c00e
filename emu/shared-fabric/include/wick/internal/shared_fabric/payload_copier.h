// Copies large payloads into a ring. Between cores that share a cache, ordinary stores are fastest.
// Between distant ones, each line then crosses twice, and stores that go straight to memory win.
// A host may move the cores at any time, so both ways are timed now and then. On Intel's, ordinary
// stores win wherever they were measured, if each line is claimed one packet ahead.
#pragma once

#include <cstdint>

#include "wick/emu/packet.h"

namespace wick::emu::internal {

class PayloadCopier {
 public:
  static constexpr uint32_t kLeastBytes = 1024;

  // `to` starts a cache line. As much room is free at `next`, unless that is `to`. True if Settle
  // must be called before the bytes are announced.
  bool Copy(Bytes from, uint8_t* to, const uint8_t* next, bool may_stream);
  static void Settle();
  // Starts to take a line from the reader's cache, so that a later store need not wait.
  WICK_INLINE static void Claim(const uint8_t* line) {
#ifdef __x86_64__
    // Without -mprfchw, __builtin_prefetch would fetch it only for reading.
    asm volatile("prefetchw %0" : : "m"(*line));
#else
    __builtin_prefetch(line, 1);
#endif
  }

 private:
  uint32_t copies_ = 0;
  // Recent costs of a KiB, in ticks of the processor's clock.
  uint64_t cached_cost_ = 0, streamed_cost_ = 0;
};

}  // namespace wick::emu::internal
