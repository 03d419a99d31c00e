// On-demand paging on a device that we own: its regions, their prefetch, and its faults.
#pragma once

#include <deque>

#include "absl/container/flat_hash_map.h"
#include "wick/internal/hw/hardware.h"
#include "wick/internal/hw/pin_cache.h"
#include "wick/internal/hw/remap_follower.h"

namespace wick::internal {

// A range of a key, or of this process.
struct Extent {
  uint32_t key;
  uint64_t start, length;
};

// The buffers that a WQE fault is about, from its first byte not yet moved. Inline bytes have the
// key zero. Nothing if the WQE is malformed.
std::optional<std::vector<Extent>> BuffersOf(const fw::Eqe& fault, const QueueRings& rings);

// Every call needs the device's lock.
class Pager {
 public:
  // Fills in what the device's info says of paging.
  static absl::Status Describe(Hardware& device);
  // The device's pager, which is started by the first call.
  static absl::StatusOr<Pager*> Of(Hardware& device);
  // The device's pager, or null if it has not been started.
  static Pager* Find(const Hardware& device) { return device.pager_.get(); }
  ~Pager();

  ControlChannel::Made<Region> Register(const PageTable::Shape& shape);
  ControlChannel::Made<Region> RegisterImplicit(uint32_t pd, Access access);
  // Without `options.wait`, Serve does the work bit by bit. A prefetch is only advice, so what does
  // not fit the budget is left out.
  absl::Status Prefetch(uint32_t pd, const Extent& extent, const PrefetchOptions& options);
  // Resolves the faults that the channel has gathered.
  absl::Status Serve();

  bool has_advice() const { return !advice_.empty(); }
  PinCache& cache() { return cache_; }

 private:
  class PagedRegion;
  struct Advice {
    Extent extent;
    PinCache::Intent intent;
    uint64_t budget_left;
  };

  Pager(Hardware& device, PciChannel& channel, UmrQueue& umr);

  absl::Status Map(const Extent& extent, const PinCache::Intent& intent, int depth = 0);
  absl::Status MapThroughIndirectKey(const Extent& extent, const PinCache::Intent& intent,
                                     int depth);
  absl::Status Resolve(const fw::Eqe& fault);
  absl::Status MapForFault(const std::vector<Extent>& buffers, uint64_t packet_bytes, bool writes);
  absl::Status Follow(Advice& advice, uint64_t most);

  Hardware& device_;
  PciChannel& channel_;
  PinCache cache_;
  absl::flat_hash_map<uint32_t, PagedRegion*> regions_;
  std::deque<Advice> advice_;
  std::deque<std::pair<uint32_t, uint64_t>> recent_faults_;
  std::optional<RemapFollower> follower_;
};

}  // namespace wick::internal
