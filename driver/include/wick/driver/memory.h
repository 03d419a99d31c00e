// Protection domains and registered memory.
#pragma once

#include <algorithm>

#include "wick/driver/device.h"
#include "wick/driver/work.h"

namespace wick {

// Local reads are always allowed. Remote writes and atomics bring local writes with them.
enum class Access : uint8_t {
  kReadOnly = 0,
  kLocalWrite = 1,
  kRemoteWrite = 2,
  kRemoteRead = 4,
  kRemoteAtomic = 8,
  kAll = 15,
};

constexpr Access operator|(Access a, Access b) {
  return static_cast<Access>(static_cast<uint8_t>(a) | static_cast<uint8_t>(b));
}
// Whether `access` has any of `rights`.
constexpr bool Allows(Access access, Access rights) {
  return (static_cast<uint8_t>(access) & static_cast<uint8_t>(rights)) != 0;
}

class Pd : public internal::Handle<internal::PdState> {
 public:
  static absl::StatusOr<Pd> Create(const Device& device);

  uint32_t number() const;

 private:
  using Handle::Handle;
};

// The memory stays the caller's, and must stay mapped for as long as the Mr exists.
class Mr : public internal::Handle<internal::MrState> {
 public:
  static absl::StatusOr<Mr> Register(const Pd& pd, const void* address, size_t size, Access access);

  uint32_t lkey() const { return lkey_; }
  uint32_t rkey() const { return rkey_; }
  size_t size() const { return size_; }

  // The adapter checks the bounds. A length above the largest message is refused when posted.
  Sge Slice(size_t offset, size_t length) const {
    return {address_ + offset, static_cast<uint32_t>(std::min<size_t>(length, INT32_MAX)), lkey_};
  }
  Sge All() const { return Slice(0, size_); }
  RemoteAddress Remote(size_t offset = 0) const { return {address_ + offset, rkey_}; }

 private:
  using Handle::Handle;

  uint64_t address_ = 0;
  size_t size_ = 0;
  uint32_t lkey_ = 0;
  uint32_t rkey_ = 0;
};

}  // namespace wick
