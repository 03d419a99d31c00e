// The registration cache, case by case. Those with a PinningRig run on any device.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <thread>

#include "driver/pinning_rig.h"

namespace wick::testing {
namespace {

class Cache : public ::testing::Test {
 protected:
  static constexpr size_t kPage = 4096;
  static constexpr auto kWay = PinningRig::kReadInto;
  static constexpr Access kLocal = Access::kLocalWrite;

  RegistrationCache Announced(CacheOptions options = {}) const {
    options.unmapping = CacheOptions::Unmapping::kAnnounced;
    return Must(RegistrationCache::Create(rig.near.pd, options));
  }
  void Replace(size_t offset, size_t size) const {
    rig.BeforeLosing(memory.at(offset), size);
    memory.Replace(offset, size);
  }
  // Runs `body` in a forked child. Gives the wait status, which is 0 if `body` returned true.
  template <class Body>
  static int InChild(Body body) {
    const pid_t child = fork();
    if (child == 0) _exit(body() ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  }

  PinningRig rig;
  const SparseMemory memory{64 * kPage};
};

class TrackingCache : public Cache {
 protected:
  void SetUp() override {
    if (!cache.keeps_regions()) GTEST_SKIP() << "the host refuses userfaultfd";
  }

  RegistrationCache cache = Must(RegistrationCache::Create(rig.near.pd));
};

TEST_F(Cache, OneRegionServesEveryPartOfItsPages) {
  const RegistrationCache cache = Announced();
  const uint32_t key = Must(cache.Get(memory.at(kPage + 100), 3 * kPage, kLocal)).lkey();
  EXPECT_EQ(Must(cache.Get(memory.at(kPage), 4 * kPage, kLocal)).lkey(), key);
  EXPECT_EQ(Must(cache.Get(memory.at(5 * kPage - 1), 1, Access::kReadOnly)).lkey(), key);
  EXPECT_NE(Must(cache.Get(memory.at(5 * kPage - 1), 2, kLocal)).lkey(), key);
  EXPECT_EQ(cache.QueryCounters().pinned_bytes, 6 * kPage);
  // A larger one takes the place of those within it.
  EXPECT_TRUE(rig.Carries(cache, kWay, memory.at(), 8 * kPage));
  const CacheCounters counters = cache.QueryCounters();
  EXPECT_EQ(std::tuple(counters.hits, counters.misses, counters.regions, counters.pinned_bytes),
            std::tuple(2, 3, 1, 8 * kPage));
}

TEST_F(Cache, AKeyHasNoRemoteRightThatWasNotAskedFor) {
  const RegistrationCache cache = Announced();
  EXPECT_TRUE(rig.Carries(cache, PinningRig::kPeerWrites, memory.at(), kPage));
  const CachedMr readable = Must(cache.Get(memory.at(), kPage, Access::kRemoteRead));
  Must(rig.far.qp.Write(rig.far.mr.Slice(0, 8), readable.Remote()));
  EXPECT_ERROR(rig.far.Wait().status(), "remote access");
}

TEST_F(Cache, EvictionSparesWhatIsInUseOrOftenHit) {
  const RegistrationCache cache = Announced({.budget = 4 * kPage});
  const CachedMr held = Must(cache.Get(memory.at(), kPage, kLocal));
  const uint32_t hot = Must(cache.Get(memory.at(kPage), kPage, kLocal)).lkey();
  for (size_t page = 2; page < 20; ++page) {
    EXPECT_EQ(Must(cache.Get(memory.at(kPage), kPage, kLocal)).lkey(), hot);
    Must(cache.Get(memory.at(page * kPage), kPage, kLocal));
  }
  EXPECT_EQ(cache.QueryCounters().evictions, 16);
  EXPECT_ERROR(cache.Get(memory.at(30 * kPage), 5 * kPage, kLocal), "more than the cache's budget");
  EXPECT_EQ(cache.QueryCounters().regions, 4);
  EXPECT_ERROR(cache.Get(memory.at(30 * kPage), 4 * kPage, kLocal), "are in use");
  EXPECT_TRUE(rig.Carries(kWay, memory.at(), held.All(), {}));
}

TEST_F(Cache, AUseOutlivesInvalidationAndTheCache) {
  std::optional cache = Announced();
  const CachedMr held = Must(cache->Get(memory.at(), kPage, kLocal));
  cache->Clear();
  EXPECT_EQ(cache->QueryCounters().pinned_bytes, kPage);
  EXPECT_NE(Must(cache->Get(memory.at(), kPage, kLocal)).lkey(), held.lkey());
  cache.reset();
  EXPECT_TRUE(rig.Carries(kWay, memory.at(), held.All(), {}));
}

TEST_F(Cache, ItSharesNoOldPagesWithOrdinaryRegions) {
  const RegistrationCache cache = Announced();
  const Mr old = Must(Mr::Register(rig.near.pd, memory.at(), kPage, kLocal));
  Must(cache.Get(memory.at(kPage), kPage, kLocal));
  Replace(0, 2 * kPage);
  EXPECT_TRUE(rig.Carries(cache, kWay, memory.at(), kPage));
  const Mr fresh = Must(Mr::Register(rig.near.pd, memory.at(kPage), kPage, kLocal));
  EXPECT_TRUE(rig.Carries(kWay, memory.at(kPage), fresh.All(), {}));
}

TEST_F(Cache, BadInputNamesItsCause) {
  const RegistrationCache cache = Must(RegistrationCache::Create(rig.near.pd));
  Must(cache.Get(memory.at(), kPage, kLocal));
  EXPECT_ERROR(cache.Get(memory.at(), 0, kLocal), "empty");
  EXPECT_ERROR(cache.Get(memory.at(8), SIZE_MAX, kLocal), "outside the address space");
  EXPECT_ERROR(cache.Get(nullptr, 8, kLocal), "mapped");
  memory.Protect(kPage, kPage, PROT_READ);
  EXPECT_ERROR(cache.Get(memory.at(kPage), 8, kLocal), "not writable");
  EXPECT_ERROR(RegistrationCache::Create(rig.near.pd, {.budget = 100}), "budget");
  EXPECT_ERROR(RegistrationCache::Create(rig.near.pd, {.max_regions = 0}), "max_regions");
}

TEST_F(Cache, AConstantGetsARegionForItsOneUse) {
  static constexpr char kText[] = "in the program's file";
  const RegistrationCache cache = Must(RegistrationCache::Create(rig.near.pd));
  {
    const CachedMr region = Must(cache.Get(kText, sizeof(kText), Access::kReadOnly));
    Must(rig.near.qp.Write(region.All(), rig.far.mr.Remote()));
    EXPECT_OK(rig.near.Wait().status());
  }
  EXPECT_STREQ(reinterpret_cast<char*>(rig.far.memory.data()), kText);
  EXPECT_EQ(std::pair(cache.QueryCounters().unkept, cache.QueryCounters().regions),
            std::pair(1UL, 0UL));
}

TEST_F(TrackingCache, ItHearsOfTheHeapShrinking) {
  constexpr intptr_t kSize = 4 * kPage;
  const auto last_whole_page = [] {
    auto* end = static_cast<uint8_t*>(sbrk(0));
    return end - reinterpret_cast<uintptr_t>(end) % kPage - kPage;
  };
  // If malloc moves the break meanwhile, it cannot be moved back.
  for (uint64_t tries = 1;; ++tries) {
    ASSERT_LT(tries, 10);
    const uint8_t* end = static_cast<uint8_t*>(sbrk(kSize)) + kSize;
    uint8_t* page = last_whole_page();
    Must(cache.Get(page, kPage, kLocal));
    rig.BeforeLosing(page, kPage);
    if (sbrk(0) != end) continue;
    sbrk(-kSize);
    sbrk(kSize);
    EXPECT_TRUE(rig.Carries(cache, kWay, page, kPage));
    EXPECT_EQ(cache.QueryCounters().invalidated, 1);
    break;
  }
}

TEST_F(TrackingCache, MoreUnmappingsThanItsLogHoldsLoseNone) {
  EXPECT_TRUE(rig.Carries(cache, kWay, memory.at(), kPage));
  Replace(0, kPage);
  for (int i = 0; i < 1500; ++i) ASSERT_EQ(madvise(memory.at(8 * kPage), kPage, MADV_DONTNEED), 0);
  EXPECT_TRUE(rig.Carries(cache, kWay, memory.at(), kPage));
}

// One thread's munmap frees the addresses before it raises its event, and another may map them.
TEST_F(TrackingCache, ThreadsNeverFindEachOthersOldRegions) {
  constexpr uint64_t kThreads = 4, kRounds = 500;
  std::vector<std::jthread> threads;
  for (uint64_t i = 0; i < kThreads; ++i) {
    threads.emplace_back([this] {
      for (uint64_t round = 0; round < kRounds; ++round) {
        const SparseMemory fresh(2 * kPage);
        EXPECT_OK(cache.Get(fresh.at(), kPage, kLocal));
      }
    });
  }
  threads.clear();
  const CacheCounters counters = cache.QueryCounters();
  EXPECT_EQ(std::tuple(counters.hits, counters.misses, counters.regions),
            std::tuple(0, kThreads * kRounds, 0));
}

TEST_F(Cache, ThreadsShareHitsAndEvictions) {
  constexpr uint64_t kThreads = 4, kRounds = 2000;
  const RegistrationCache cache = Announced({.max_regions = 8});
  std::vector<std::jthread> threads;
  for (uint64_t i = 0; i < kThreads; ++i) {
    threads.emplace_back([&, i] {
      for (uint64_t round = 0; round < kRounds; ++round) {
        EXPECT_OK(cache.Get(memory.at((round / 50 + i) % 16 * kPage), kPage, kLocal));
      }
    });
  }
  threads.clear();
  const CacheCounters counters = cache.QueryCounters();
  EXPECT_EQ(counters.hits + counters.misses, kThreads * kRounds);
  EXPECT_EQ(counters.misses, counters.evictions + counters.regions);
  EXPECT_GT(counters.hits, counters.misses);
}

TEST_F(TrackingCache, ItSharesMemoryWithOnDemandRegionsAndOtherDevices) {
  Fabric fabric;
  std::optional<Mr> paged[2];
  for (std::optional<Mr>& each : paged) {
    each = memory.Register(Must(Pd::Create(fabric.AddDevice())));
    Must(each->Prefetch(memory.at(), kPage));
  }
  const RegistrationCache other =
      Must(RegistrationCache::Create(Must(Pd::Create(fabric.device(1)))));
  const auto use_and_replace = [&] {
    Must(other.Get(memory.at(), kPage, kLocal));
    EXPECT_TRUE(rig.Carries(cache, kWay, memory.at(), kPage));
    Replace(0, kPage);
  };
  use_and_replace();
  for (const uint32_t node : {1, 2}) EXPECT_EQ(fabric.device(node).QueryPaging().pinned_bytes, 0);
  // The others go on without one of them.
  paged[1].reset();
  fabric.CloseDevices();
  use_and_replace();
  EXPECT_EQ(std::pair(cache.QueryCounters().invalidated, other.QueryCounters().invalidated),
            std::pair(2UL, 2UL));
}

TEST_F(TrackingCache, AForkedChildIsRefusedAndLeavesItsParentAlone) {
  EXPECT_TRUE(rig.Carries(cache, kWay, memory.at(), kPage));
  EXPECT_EQ(InChild([&] {
              const RegistrationCache inherited = std::move(cache);
              memory.Replace(0, kPage);
              return absl::IsFailedPrecondition(inherited.Get(memory.at(), 8, kLocal).status());
            }),
            0);
  EXPECT_TRUE(rig.Carries(cache, PinningRig::kSendFrom, memory.at(), kPage));
  EXPECT_EQ(cache.QueryCounters().hits, 1);
}

TEST_F(TrackingCache, AChildThatLivesOnBlocksNoUnmapping) {
  constexpr size_t kSize = 4 * kPage;
  const SparseMemory first(kSize), second(kSize);
  Must(cache.Get(first.at(), kSize, kLocal));
  // It stays registered at its new place, where nobody has looked.
  ASSERT_EQ(mremap(first.at(), kSize, kSize, MREMAP_MAYMOVE | MREMAP_FIXED, second.at()),
            second.at());
  first.Replace(0, kSize);
  const pid_t child = fork();
  if (child == 0) _exit(static_cast<int>(sleep(20)));
  cache = Announced();
  second.Replace(0, kSize);
  EXPECT_EQ(waitpid(child, nullptr, WNOHANG), 0);
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

// The filter is the thread's own, and refuses the call as a container's does.
TEST_F(Cache, WithoutUserfaultfdItRegistersEachTime) {
  std::optional<RegistrationCache> cache;
  std::thread([&] {
    sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const sock_fprog filter = {std::size(rules), rules};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
    cache = Must(RegistrationCache::Create(rig.near.pd));
  }).join();
  EXPECT_FALSE(cache->keeps_regions());
  EXPECT_THAT(cache->notes(), HasSubstr("userfaultfd"));
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(rig.Carries(*cache, kWay, memory.at(), kPage));
    Replace(0, kPage);
  }
  EXPECT_EQ(cache->QueryCounters().unkept, 2);
}

TEST(CacheLimits, TheHostsLimitsEvictAsTheBudgetDoes) {
  Fabric fabric;
  emu::FunctionOptions function = fabric.default_function();
  function.memlock_bytes = 64 * kMiB;
  const RegistrationCache cache =
      Must(RegistrationCache::Create(Must(Pd::Create(fabric.AddDevice({}, function))),
                                     {.unmapping = CacheOptions::Unmapping::kAnnounced}));
  const SparseMemory memory(128 * kMiB);
  for (size_t at = 0; at < 128 * kMiB; at += kMiB) {
    EXPECT_OK(cache.Get(memory.at(at), kMiB, Access::kAll));
  }
  EXPECT_GE(cache.QueryCounters().evictions, 64);
  EXPECT_THAT(fabric.Violations(), IsEmpty());
}

}  // namespace
}  // namespace wick::testing
