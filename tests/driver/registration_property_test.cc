// Random maps, unmaps and transfers through a registration cache, on any device.
#include <fcntl.h>

#include <bitset>
#include <random>

#include "driver/pinning_rig.h"
#include "support/seeds.h"
#include "wick/unique_fd.h"

namespace wick::testing {
namespace {

using Unmapping = CacheOptions::Unmapping;

class RandomProgram {
 public:
  RandomProgram(PinningRig& rig, uint64_t seed, Unmapping unmapping, bool announces)
      : rig_(rig),
        random_(seed),
        announces_(announces),
        options_{.budget = (kLongest + 1 + random_() % kPages) * kPage,
                 .max_regions = static_cast<uint32_t>(2 + random_() % 16),
                 .unmapping = unmapping},
        cache_(Must(RegistrationCache::Create(rig.near.pd, options_))) {
    Check(ftruncate(file_.get(), kPages * kPage) == 0);
  }

  // Gives how many transfers moved stale bytes.
  uint64_t Run() {
    for (int step = 0; step < 60; ++step) {
      random_() % 4 == 0 ? Remap() : Transfer();
      const CacheCounters now = counters();
      EXPECT_LE(now.pinned_bytes, options_.budget);
      EXPECT_LE(now.regions, options_.max_regions);
    }
    held_.clear();
    cache_.Clear();
    EXPECT_EQ(counters().pinned_bytes, 0);
    return stale_;
  }
  CacheCounters counters() const { return cache_.QueryCounters(); }

 private:
  static constexpr size_t kPage = 4096, kPages = 24, kLongest = 6;

  static void Check(bool ok) {
    if (!ok) Must(absl::ErrnoToStatus(errno, "cannot remap"));
  }

  void Transfer() {
    // Most buffers are ones that have been used before, or parts of those.
    if (buffers_.empty() || random_() % 6 == 0) {
      const size_t size = 1 + random_() % (random_() % 2 == 0 ? 200 : kLongest * kPage);
      buffers_.push_back(
          {random_() % (kPages * kPage - size), size, random_() % PinningRig::kWays});
    }
    auto [offset, size, kind] = buffers_[random_() % buffers_.size()];
    if (random_() % 3 == 0) {
      const size_t skipped = random_() % size;
      offset += skipped;
      size = 1 + random_() % (size - skipped);
    }
    const auto way = static_cast<PinningRig::Way>(kind);
    auto region = cache_.Get(memory_.at(offset), size, PinningRig::kRightsFor[way]);
    if (absl::IsResourceExhausted(region.status())) {
      EXPECT_FALSE(held_.empty());
      return held_.clear();
    }
    Must(region.status());
    stale_ += rig_.Carries(way, memory_.at(offset), region->All(), region->Remote()) ? 0 : 1;
    // Some stay in use while their memory goes, and while others need room.
    if (random_() % 5 == 0) held_.push_back(*std::move(region));
    if (!held_.empty() && random_() % 5 == 0) held_.pop_front();
  }

  void Remap() {
    enum Kind : uint8_t { kFixed, kUnmap, kDiscard, kMoveIn, kMoveOut, kMapFile, kPunch, kKinds };
    const auto kind = static_cast<Kind>(random_() % kKinds);
    // An older kernel moves only one mapping at a time.
    const size_t first = random_() % kPages,
                 count = kind == kMoveOut ? 1 : 1 + random_() % std::min(kPages - first, kLongest);
    const size_t offset = first * kPage, size = count * kPage;
    uint8_t* pages = memory_.at(offset);
    if (announces_) cache_.Invalidate(pages, size);
    for (size_t page = first; page < first + count; ++page) {
      // A file keeps the pages that a mapping drops, and only a file has holes.
      if (kind == kDiscard ? is_file_[page] : kind == kPunch && !is_file_[page]) continue;
      rig_.BeforeLosing(memory_.at(page * kPage), kPage);
      if (kind != kPunch) is_file_[page] = kind == kMapFile;
    }
    constexpr int kMove = MREMAP_MAYMOVE | MREMAP_FIXED;
    if (kind == kUnmap) Check(munmap(pages, size) == 0);
    if (kind == kDiscard) Check(madvise(pages, size, MADV_DONTNEED) == 0);
    if (kind == kMoveOut) Check(mremap(pages, size, size, kMove, spare_.at()) != MAP_FAILED);
    if (kind == kFixed || kind == kUnmap || kind == kMoveOut) memory_.Replace(offset, size);
    if (kind == kMoveIn) {
      spare_.Replace(0, size);
      Check(mremap(spare_.at(), size, size, kMove, pages) != MAP_FAILED);
      spare_.Replace(0, size);
    }
    if (kind == kMapFile) {
      Check(mmap(pages, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file_.get(),
                 offset) != MAP_FAILED);
    }
    if (kind == kPunch) {
      Check(fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, size) == 0);
    }
  }

  PinningRig& rig_;
  std::mt19937_64 random_;
  const bool announces_;
  const SparseMemory memory_{kPages * kPage}, spare_{kLongest * kPage};
  const internal::UniqueFd file_{memfd_create("pages", MFD_CLOEXEC)};
  std::bitset<kPages> is_file_;
  const CacheOptions options_;
  const RegistrationCache cache_;
  std::vector<std::array<size_t, 3>> buffers_;
  std::deque<CachedMr> held_;
  uint64_t stale_ = 0;
};

TEST(CacheProperty, RandomMapsUnmapsAndTransfersNeverMoveAStaleByte) {
  PinningRig rig;
  CacheCounters totals;
  const uint64_t runs = CheckSeeds([&](uint64_t seed) {
    const auto unmapping = static_cast<Unmapping>(seed % 3);
    RandomProgram program(rig, seed, unmapping, unmapping == Unmapping::kAnnounced);
    RC_ASSERT(program.Run() == 0U);
    const CacheCounters counters = program.counters();
    totals.hits += counters.hits;
    totals.misses += counters.misses;
    totals.unkept += counters.unkept;
    totals.evictions += counters.evictions;
    totals.invalidated += counters.invalidated;
  });
  std::cout << runs << " seeds: " << totals.hits << " hits, " << totals.misses << " misses, "
            << totals.unkept << " not kept, " << totals.evictions << " evicted, "
            << totals.invalidated << " invalidated\n";
  for (const uint64_t count : {totals.hits, totals.unkept, totals.evictions, totals.invalidated}) {
    EXPECT_GT(count, runs / 4);
  }
}

// Shows that the random programs can catch a stale region at all.
TEST(CacheProperty, TheSameProgramsMoveStaleBytesIfNothingIsInvalidated) {
  constexpr uint64_t kSeeds = 10;
  PinningRig rig;
  uint64_t caught = 0;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    caught += RandomProgram(rig, seed, Unmapping::kAnnounced, false).Run() != 0 ? 1 : 0;
  }
  std::cout << caught << " of " << kSeeds << " programs moved stale bytes\n";
  EXPECT_GT(caught, kSeeds / 2);
}

}  // namespace
}  // namespace wick::testing
