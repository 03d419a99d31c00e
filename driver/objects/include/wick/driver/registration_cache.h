// Finds or makes a region for any buffer. See docs/registration.md.
#pragma once

#include <string>

#include "wick/driver/internal/cached_regions.h"
#include "wick/driver/memory.h"

namespace wick {

struct CacheOptions {
  // What the program does with memory that the cache has seen.
  enum class Unmapping : uint8_t {
    // Anything, on any thread. Each hit makes one system call.
    kAnyThread,
    // As kAnyThread, but no buffer comes to Get while the call that unmapped its addresses has yet
    // to return on another thread. That holds if one thread at a time maps, unmaps, allocates and
    // frees. A hit makes no system call.
    kOneThread,
    // The program calls Invalidate before it unmaps. Nothing is watched, and files' mappings are
    // kept too.
    kAnnounced,
  };

  // The most that its regions pin, in whole pages, whether they are in use or not.
  uint64_t budget = uint64_t{1} << 30;
  uint32_t max_regions = 16384;
  Unmapping unmapping = Unmapping::kAnyThread;
};

struct CacheCounters {
  uint64_t hits = 0;
  uint64_t misses = 0;       // Each made a region.
  uint64_t unkept = 0;       // Those of the misses whose regions lasted only for their one use.
  uint64_t evictions = 0;    // To make room.
  uint64_t invalidated = 0;  // Regions whose memory was unmapped.
  // `regions` and `pinned_bytes` are present values, and not totals.
  uint64_t regions = 0;
  uint64_t pinned_bytes = 0;
};

// One use of a buffer. Its keys are good for as long as it exists, so keep it until the work has
// completed, and keep the buffer mapped. It may outlive its cache, and any thread may destroy it.
class CachedMr {
 public:
  CachedMr(CachedMr&& other) noexcept
      : region_(std::exchange(other.region_, nullptr)),
        address_(other.address_),
        size_(other.size_) {}
  CachedMr& operator=(CachedMr other) noexcept {
    std::swap(region_, other.region_);
    address_ = other.address_;
    size_ = other.size_;
    return *this;
  }
  WICK_INLINE ~CachedMr() {
    if (region_ != nullptr) region_->Release();
  }

  uint32_t lkey() const { return region_->lkey; }
  // It may open more than the buffer: all the pages of the largest one that held it.
  uint32_t rkey() const { return region_->rkey; }
  size_t size() const { return size_; }

  // Offsets count from the start of the buffer.
  Sge Slice(size_t offset, size_t length) const {
    return {address_ + offset, static_cast<uint32_t>(std::min<size_t>(length, INT32_MAX)), lkey()};
  }
  Sge All() const { return Slice(0, size_); }
  RemoteAddress Remote(size_t offset = 0) const { return {address_ + offset, rkey()}; }

 private:
  friend class RegistrationCache;
  CachedMr(internal::CachedRegion* region, uint64_t address, size_t size)
      : region_(region), address_(address), size_(size) {}

  internal::CachedRegion* region_;
  uint64_t address_;
  size_t size_;
};

// Any thread may use it, but no forked child and no signal handler.
class RegistrationCache : public internal::Handle<internal::RecentRegions> {
 public:
  static absl::StatusOr<RegistrationCache> Create(const Pd& pd, const CacheOptions& options = {});

  // A region on the pages that the buffer has now, with no remote right but those asked for. It
  // fails as kResourceExhausted if the regions that are in use leave no room.
  WICK_INLINE absl::StatusOr<CachedMr> Get(const void* buffer, size_t size, Access access) const {
    const auto address = reinterpret_cast<uintptr_t>(buffer);
    if (internal::CachedRegion* region = state_->Take(address, size, access)) [[likely]] {
      return CachedMr(region, address, size);
    }
    const absl::StatusOr<internal::CachedRegion*> found = FindOrMake(buffer, size, access);
    if (!found.ok()) return found.status();
    return CachedMr(*found, address, size);
  }

  // Gives up the regions that have a page of this range. One that is in use goes when its uses do.
  void Invalidate(const void* address, size_t size) const;
  void Clear() const { Invalidate(nullptr, SIZE_MAX); }

  CacheCounters QueryCounters() const;
  // False if the host lets it watch no memory. Every Get then registers anew.
  bool keeps_regions() const;
  // How it learns of unmapping, or why it cannot.
  const std::string& notes() const;

 private:
  using Handle::Handle;

  absl::StatusOr<internal::CachedRegion*> FindOrMake(const void* buffer, size_t size,
                                                     Access access) const;
};

}  // namespace wick
