// Protection domains and registered memory.
#pragma once

#include <algorithm>

#include "wick/driver/access.h"
#include "wick/driver/device_memory.h"
#include "wick/driver/dma_buf.h"
#include "wick/driver/work.h"

namespace wick {
namespace internal {
class CacheState;
// Fails unless the range could be a process's memory.
absl::Status CheckRegistrable(const void* address, size_t size);
}  // namespace internal

// A protection domain. Any thread may use it.
class Pd : public internal::Handle<internal::PdState> {
 public:
  static absl::StatusOr<Pd> Create(const Device& device);

  uint32_t number() const;

 private:
  using Handle::Handle;
  friend class EthernetPort;
};

// The memory stays the caller's. Any thread may use it.
class Mr : public internal::Handle<internal::MrState> {
 public:
  // Pins the memory, which must stay mapped for as long as the Mr exists.
  static absl::StatusOr<Mr> Register(const Pd& pd, const void* address, size_t size, Access access);
  // RegisterOnDemand and RegisterImplicit pin only what traffic touches, when Device::Progress
  // serves the adapter's faults. The range may have holes. An implicit region is all of the
  // process's memory.
  static absl::StatusOr<Mr> RegisterOnDemand(const Pd& pd, const void* address, size_t size,
                                             Access access);
  static absl::StatusOr<Mr> RegisterImplicit(const Pd& pd, Access access);

  // A region of device memory. Its addresses count from zero.
  static absl::StatusOr<Mr> Register(const Pd& pd, const DeviceMemory& memory, Access access);
  // The region keeps the dma-buf alive, so the descriptor may be closed.
  static absl::StatusOr<Mr> RegisterDmaBuf(const Pd& pd, const DmaBuf& range, Access access);
  // A local buffer of any size, which reads as zeros and discards what is written to it.
  static absl::StatusOr<Mr> Null(const Pd& pd);

  // Maps part of an on-demand region ahead of its use, as far as the budget goes.
  absl::Status Prefetch(const void* address, size_t size,
                        const PrefetchOptions& options = {}) const;

  uint32_t lkey() const { return lkey_; }
  uint32_t rkey() const { return rkey_; }
  size_t size() const { return size_; }

  // The adapter checks the bounds. A length above the largest message is refused when posted.
  Sge Slice(size_t offset, size_t length) const {
    return {address_ + offset, static_cast<uint32_t>(std::min<size_t>(length, INT32_MAX)), lkey_};
  }
  Sge All() const { return Slice(0, size_); }
  RemoteAddress Remote(size_t offset = 0) const { return {address_ + offset, rkey_}; }
  // A slice by its address, in place of its offset.
  Sge At(const void* address, size_t length) const { return Slice(OffsetOf(address), length); }
  RemoteAddress RemoteAt(const void* address) const { return Remote(OffsetOf(address)); }

 private:
  using Handle::Handle;
  friend class internal::CacheState;
  enum class Kind : uint8_t { kPinned, kOnDemand, kImplicit, kPinnedAnew };

  static absl::StatusOr<Mr> Make(const std::shared_ptr<internal::PdState>& pd, Kind kind,
                                 const void* address, size_t size, Access access);
  Mr(std::shared_ptr<internal::MrState> state, uint64_t address, size_t size);
  size_t OffsetOf(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - address_;
  }

  uint64_t address_ = 0;
  size_t size_ = 0;
  uint32_t lkey_ = 0;
  uint32_t rkey_ = 0;
};

}  // namespace wick
