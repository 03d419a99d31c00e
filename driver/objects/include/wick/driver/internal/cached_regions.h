// What a hit in a registration cache reads and writes.
#pragma once

#include <array>
#include <atomic>

#include "wick/driver/access.h"
#include "wick/driver/internal/remap_probe.h"
#include "wick/fw/bar.h"

namespace wick::internal {

// A region is writable wherever it can be. Pinned for reading, a private page that has never been
// written to would be replaced at the program's first write.
constexpr Access KeptAccess(Access asked) { return asked | Access::kLocalWrite; }

struct CachedRegion {
  WICK_INLINE bool Holds(uint64_t address, uint64_t size) const {
    return address >= start && address < end && size - 1 < end - address;
  }
  WICK_INLINE void Release() {
    if (users.fetch_sub(1, std::memory_order_acq_rel) == 1) [[unlikely]]
      Destroy();
  }
  void Destroy();

  uint64_t start = 0, end = 0;  // Of whole pages.
  uint32_t lkey = 0, rkey = 0;
  // A cache that keeps the region counts as one user. More are added only under that cache's lock.
  std::atomic<uint32_t> users = 1;
  Access access{};
  bool was_hit = false;
};

// The region that last served each of some buffers.
struct RecentRegions {
  static constexpr int kLogSlots = 10;

  RecentRegions() { slots.fill(&none); }

  WICK_INLINE CachedRegion*& SlotOf(uint64_t address, Access kept) {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    return slots[((address >> fw::kPageShift) * kGoldenRatio >> (64 - kLogSlots)) +
                 static_cast<uint8_t>(kept)];
  }

  WICK_INLINE CachedRegion* Hit(CachedRegion* region) {
    region->users.fetch_add(1, std::memory_order_relaxed);
    region->was_hit = true;
    ++hits;
    return region;
  }

  // Null if the buffer's slot cannot serve it, so that the cache must search or register.
  WICK_INLINE CachedRegion* Take(uint64_t address, uint64_t size, Access access) {
    if (!try_lock()) return nullptr;
    CachedRegion* region = SlotOf(address, KeptAccess(access));
    // The kernel is asked before the epoch is read, since a call ends after its epoch has begun.
    if (region->Holds(address, size) && region->access == KeptAccess(access) && IsQuiet() &&
        epoch->load() == known_epoch) [[likely]] {
      Hit(region);
      unlock();
      return region;
    }
    unlock();
    return nullptr;
  }

  // A hit only tries this lock. A thread that must wait for it takes CacheState's mutex first.
  WICK_INLINE bool try_lock() { return !is_locked.exchange(true, std::memory_order_acquire); }
  WICK_INLINE void unlock() { is_locked.store(false, std::memory_order_release); }
  WICK_INLINE bool IsQuiet() const { return events < 0 || IsRemappingQuiet(events); }

  std::atomic<bool> is_locked = false;
  int events = -1;  // The userfaultfd, if each hit must ask it.
  const std::atomic<uint64_t>* epoch = nullptr;
  uint64_t known_epoch = 0, hits = 0;
  CachedRegion none;  // In each empty slot.
  std::array<CachedRegion*, (1 << kLogSlots) + UINT8_MAX> slots{};
};

}  // namespace wick::internal
