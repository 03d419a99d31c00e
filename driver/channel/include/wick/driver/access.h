// What may be done to registered memory, and how its pages are fetched ahead.
#pragma once

#include <cstdint>

namespace wick {

// Local reads are always allowed. Remote writes and atomics bring local writes with them.
enum class Access : uint8_t {
  kReadOnly = 0,
  kLocalWrite = 1,
  kRemoteWrite = 2,
  kRemoteRead = 4,
  kRemoteAtomic = 8,
  kAll = 15,
  // Not a right: it lets the adapter's accesses pass each other on PCIe, if the adapter can.
  kRelaxedOrdering = 16,
};

constexpr Access operator|(Access a, Access b) {
  return static_cast<Access>(static_cast<uint8_t>(a) | static_cast<uint8_t>(b));
}
// Whether `access` has any of `rights`.
constexpr bool Allows(Access access, Access rights) {
  return (static_cast<uint8_t>(access) & static_cast<uint8_t>(rights)) != 0;
}

struct PrefetchOptions {
  // kNoFault maps only the pages that the host has in memory already.
  enum class Advice : uint8_t { kRead, kWrite, kNoFault };
  Advice advice = Advice::kWrite;
  bool wait = true;  // With false, Device::Progress does the work.
};

}  // namespace wick
