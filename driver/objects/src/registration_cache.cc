#include "wick/driver/registration_cache.h"

#include <list>
#include <map>

#include "absl/strings/str_format.h"
#include "wick/internal/hw/remap_tracker.h"
#include "wick/internal/objects/state.h"

namespace wick {
namespace internal {

// What a cache shares with its regions, which may outlive it.
struct CacheLedger {
  bool is_inherited() const { return RemapTracker::CountForks() != forks; }

  const uint64_t forks = RemapTracker::CountForks();
  std::atomic<uint64_t> regions = 0, bytes = 0;
};

struct CacheEntry : CachedRegion {
  std::shared_ptr<CacheLedger> ledger;
  std::optional<Mr> mr;
  std::list<CacheEntry*>::iterator turn;
};

void CachedRegion::Destroy() {
  auto* entry = static_cast<CacheEntry*>(this);
  if (entry->ledger->is_inherited()) return;
  entry->mr.reset();
  --entry->ledger->regions;
  entry->ledger->bytes -= end - start;
  delete entry;
}

// Regions may overlap, so that none has pages that were never asked for. But none lies within
// another of the same rights, and so they are in the order of their ends too.
class CacheState : public RecentRegions {
 public:
  CacheState(const Pd& pd, const CacheOptions& options) : pd_(StateOf(pd)), options_(options) {
    epoch = &RemapTracker::epoch();
    if (options.unmapping == CacheOptions::Unmapping::kAnnounced) {
      notes = "unmapping needs RegistrationCache::Invalidate";
    } else if (auto shared = RemapTracker::Share(); shared.ok()) {
      tracker_ = *std::move(shared);
      cursor_ = tracker_->cursor();
      if (options.unmapping == CacheOptions::Unmapping::kAnyThread) events = tracker_->fd();
      notes = "unmapping is tracked, by userfaultfd";
    } else {
      notes = "no region is kept: " + std::string(shared.status().message());
    }
    known_epoch = *epoch - 1;
  }
  CacheState(const CacheState&) = delete;
  ~CacheState() { Drop(0, UINT64_MAX); }

  void lock() {
    waiters_.lock();
    AwaitBriefly([this] { return try_lock(); });
  }
  void unlock() {
    RecentRegions::unlock();
    waiters_.unlock();
  }

  bool is_inherited() const { return ledger_->is_inherited(); }
  bool keeps_regions() const {
    return tracker_ || options_.unmapping == CacheOptions::Unmapping::kAnnounced;
  }

  // All the calls below need the lock.
  absl::StatusOr<CachedRegion*> FindOrMake(const void* buffer, size_t size, Access access) {
    // With threads that unmap all the time, registering is quicker than waiting.
    constexpr uint64_t kMostNaps = 8;
    const auto address = reinterpret_cast<uintptr_t>(buffer);
    const Access kept = KeptAccess(access);
    CatchUp();
    bool may_keep = keeps_regions();
    if (CacheEntry* found = Find(address, size, kept)) {
      if (events >= 0) {
        may_keep = AwaitBriefly([this] { return IsQuiet(); }, kMostNaps);
        CatchUp();
        found = may_keep ? Find(address, size, kept) : nullptr;
      }
      if (found != nullptr) return Hit(SlotOf(address, kept) = found);
    }

    const auto [start, end] = PagesAround(buffer, size);
    const uint64_t length = end - start;
    // The watch comes first, so that no unmapping falls between it and the pinning.
    may_keep =
        may_keep && length <= options_.budget && (!tracker_ || tracker_->Watch(start, length));
    if (may_keep) DropWithin(start, length, kept);
    auto made = may_keep
                    ? Make(static_cast<const uint8_t*>(buffer) - (address - start), length, kept)
                    : Make(buffer, size, kept);
    if (made.ok() && may_keep) return SlotOf(address, kept) = Keep(*made);
    // The memory may be read-only.
    if (absl::IsInvalidArgument(made.status())) made = Make(buffer, size, access);
    WICK_RETURN_IF_ERROR(made.status());
    ++counters_.unkept;
    return *made;
  }

  void Invalidate(uint64_t first, uint64_t end) { counters_.invalidated += Drop(first, end); }

  CacheCounters Count() {
    CatchUp();
    CacheCounters counters = counters_;
    counters.hits = hits;
    counters.regions = ledger_->regions;
    counters.pinned_bytes = ledger_->bytes;
    return counters;
  }

  std::string notes;

 private:
  using ByStart = std::map<uint64_t, CacheEntry*>;

  void CatchUp() {
    const uint64_t now = *epoch;
    if (std::exchange(known_epoch, now) == now || !tracker_) return;
    tracker_->CatchUp(
        cursor_, [this](const RemapTracker::Range& range) { Invalidate(range.first, range.end); });
  }

  CacheEntry* Find(uint64_t address, uint64_t size, Access access) {
    const ByStart& entries = kept_[access];
    const auto after = entries.upper_bound(address);
    if (after == entries.begin()) return nullptr;
    CacheEntry* entry = std::prev(after)->second;
    return entry->Holds(address, size) ? entry : nullptr;
  }

  absl::StatusOr<CacheEntry*> Make(const void* buffer, size_t size, Access access) {
    const auto [start, end] = PagesAround(buffer, size);
    const uint64_t length = end - start;
    WICK_RETURN_IF_ERROR(MakeRoom(length));
    auto mr = Mr::Make(pd_, Mr::Kind::kPinnedAnew, buffer, size, access);
    // The host's own limits, on mappings or on locked memory, may come before the budget.
    while (absl::IsResourceExhausted(mr.status()) && EvictOne()) {
      mr = Mr::Make(pd_, Mr::Kind::kPinnedAnew, buffer, size, access);
    }
    WICK_RETURN_IF_ERROR(mr.status());
    auto* entry = new CacheEntry{
        {start, end, mr->lkey(), mr->rkey(), 1, access}, ledger_, *std::move(mr), {}};
    ++ledger_->regions;
    ledger_->bytes += length;
    ++counters_.misses;
    return entry;
  }

  absl::Status MakeRoom(uint64_t length) {
    if (length > options_.budget) {
      return absl::ResourceExhaustedError(absl::StrFormat(
          "the buffer's pages have %d bytes, which is more than the cache's budget of %d", length,
          options_.budget));
    }
    while (ledger_->bytes > options_.budget - length || ledger_->regions >= options_.max_regions) {
      if (EvictOne()) continue;
      return absl::ResourceExhaustedError(absl::StrFormat(
          "the cache has no room for %d bytes: %d regions of %d bytes are in use, with a budget "
          "of %d and max_regions of %d",
          length, ledger_->regions.load(), ledger_->bytes.load(), options_.budget,
          options_.max_regions));
    }
    return absl::OkStatus();
  }

  CacheEntry* Keep(CacheEntry* entry) {
    entry->turn = turns_.insert(turns_.end(), entry);
    kept_[entry->access][entry->start] = entry;
    ++entry->users;
    return entry;
  }

  // The oldest goes, but one that is in use or has been hit since its last turn gets another.
  bool EvictOne() {
    for (size_t left = 2 * turns_.size(); left != 0; --left) {
      CacheEntry* entry = turns_.front();
      if (!std::exchange(entry->was_hit, false) && entry->users == 1) {
        Forget(entry);
        ++counters_.evictions;
        return true;
      }
      turns_.splice(turns_.end(), turns_, entry->turn);
    }
    return false;
  }

  void DropWithin(uint64_t start, uint64_t length, Access access) {
    ByStart& entries = kept_[access];
    for (auto each = entries.lower_bound(start); each != entries.end();) {
      CacheEntry* entry = (each++)->second;
      if (entry->end > start + length) return;
      Forget(entry);
    }
  }

  // Gives how many it has dropped.
  uint64_t Drop(uint64_t first, uint64_t end) {
    const size_t before = turns_.size();
    for (auto& [access, entries] : kept_) {
      for (const auto after = entries.lower_bound(end); after != entries.begin();) {
        CacheEntry* entry = std::prev(after)->second;
        if (entry->end <= first) break;
        Forget(entry);
      }
    }
    return before - turns_.size();
  }

  void Forget(CacheEntry* entry) {
    std::ranges::replace(slots, static_cast<CachedRegion*>(entry), &none);
    kept_[entry->access].erase(entry->start);
    turns_.erase(entry->turn);
    entry->Release();
  }

  const std::shared_ptr<PdState> pd_;
  const CacheOptions options_;
  const std::shared_ptr<CacheLedger> ledger_ = std::make_shared<CacheLedger>();
  std::shared_ptr<RemapTracker> tracker_;  // Null if nothing is watched.
  std::mutex waiters_;
  uint64_t cursor_ = 0;
  std::map<Access, ByStart> kept_;
  std::list<CacheEntry*> turns_;  // To be evicted.
  CacheCounters counters_;
};

}  // namespace internal

namespace {

internal::CacheState& WholeStateOf(const RegistrationCache& cache) {
  return static_cast<internal::CacheState&>(*StateOf(cache));
}

}  // namespace

absl::StatusOr<RegistrationCache> RegistrationCache::Create(const Pd& pd,
                                                            const CacheOptions& options) {
  WICK_RETURN_IF_ERROR(internal::CheckRange("budget", options.budget, fw::kPageSize, UINT64_MAX));
  WICK_RETURN_IF_ERROR(internal::CheckRange("max_regions", options.max_regions, 1, UINT32_MAX));
  // A forked child that exits must not destroy its parent's regions.
  const auto destroy = [](internal::CacheState* state) {
    if (!state->is_inherited()) delete state;
  };
  return RegistrationCache(
      std::shared_ptr<internal::RecentRegions>(new internal::CacheState(pd, options), destroy));
}

absl::StatusOr<internal::CachedRegion*> RegistrationCache::FindOrMake(const void* buffer,
                                                                      size_t size,
                                                                      Access access) const {
  internal::CacheState& state = WholeStateOf(*this);
  if (state.is_inherited()) {
    return absl::FailedPreconditionError(
        "a forked child cannot use its parent's cache; open a device and make one of its own");
  }
  WICK_RETURN_IF_ERROR(internal::CheckRegistrable(buffer, size));
  const std::lock_guard lock(state);
  return state.FindOrMake(buffer, size, access);
}

void RegistrationCache::Invalidate(const void* address, size_t size) const {
  internal::CacheState& state = WholeStateOf(*this);
  if (size == 0 || state.is_inherited()) return;
  const auto first = reinterpret_cast<uintptr_t>(address);
  const std::lock_guard lock(state);
  state.Invalidate(first, first + std::min(size, ~first));
}

CacheCounters RegistrationCache::QueryCounters() const {
  internal::CacheState& state = WholeStateOf(*this);
  if (state.is_inherited()) return {};
  const std::lock_guard lock(state);
  return state.Count();
}

bool RegistrationCache::keeps_regions() const { return WholeStateOf(*this).keeps_regions(); }

const std::string& RegistrationCache::notes() const { return WholeStateOf(*this).notes; }

}  // namespace wick
