// The driver's handler of page faults, on the emulated adapter.
#include <fstream>
#include <random>

#include "driver/sparse_memory.h"

namespace wick::testing {
namespace {

constexpr size_t kPage = 4096;

size_t ResidentBytes() {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * kPage;
}

// Node 1 has pinned memory, and works on a region of node 2's.
struct Rig {
  explicit Rig(const DeviceOptions& options = {}, size_t size = 16 * kMiB,
               const std::function<void(emu::FunctionOptions&)>& limit = nullptr)
      : memory(size),
        near(fabric.AddDevice()),
        device([&]() -> Device& {
          emu::FunctionOptions function = fabric.default_function();
          if (limit) limit(function);
          return fabric.AddDevice(options, function);
        }()),
        far(device),
        region(memory.Register(far.pd)) {
    Connect(near, far);
  }

  Completion Write(size_t offset, size_t size) {
    FillRandom({near.memory.data(), size}, ++writes);
    Must(near.qp.Write(near.mr.Slice(0, size), region.Remote(offset)));
    return fabric.Wait(near.cq);
  }
  Completion Read(size_t offset, size_t size) {
    Must(near.qp.Read(near.mr.Slice(0, size), region.Remote(offset)));
    return fabric.Wait(near.cq);
  }
  bool Agrees(size_t offset, size_t size) const {
    return std::memcmp(near.memory.data(), memory.at(offset), size) == 0;
  }
  bool Carries(size_t offset, size_t size) {
    return Write(offset, size).ok() && Agrees(offset, size);
  }
  PagingCounters counters() const { return device.QueryPaging(); }

  Fabric fabric;
  SparseMemory memory;
  Endpoint near;
  Device& device;
  Endpoint far;
  Mr region;
  uint64_t writes = 0;
};

TEST(Paging, AFaultFollowsAnInterleavedKey) {
  Rig rig;
  Endpoint owner(rig.device, {.qp = {.request_bytes = KeyRequestBytes(4)}}),
      peer(rig.fabric.device(1));
  Connect(owner, peer);
  const Mr region = rig.memory.Register(owner.pd);
  const IndirectKey key = Must(IndirectKey::Create(owner.pd, 2));
  const Stride pieces[] = {{region.Slice(0, 100), 3 * kPage},
                           {region.Slice(8 * kMiB, 28), 5 * kPage}};
  Must(owner.qp.Map(key, pieces, 40, Access::kAll));
  ASSERT_TRUE(rig.fabric.Wait(owner.cq).ok());
  FillRandom({peer.memory.data(), kPage}, 1);
  Must(peer.qp.Write(peer.mr.Slice(0, 30 * 128), key.Remote(10 * 128)));
  EXPECT_OK(rig.fabric.Wait(peer.cq).status());
  for (size_t cycle = 10; cycle < 40; ++cycle) {
    const uint8_t* sent = &peer.memory[(cycle - 10) * 128];
    EXPECT_EQ(std::memcmp(rig.memory.at(cycle * 3 * kPage), sent, 100), 0);
    EXPECT_EQ(std::memcmp(rig.memory.at(8 * kMiB + cycle * 5 * kPage), sent + 100, 28), 0);
  }
}

TEST(Paging, ASharedQueueLosesNoBufferToAFault) {
  constexpr uint64_t kMessages = 40, kDepth = 4, kSlot = 32 * kPage;
  Rig rig;
  Srq srq = Must(Srq::Create(rig.far.pd, {.depth = kDepth}));
  Qp qp = Must(Qp::Create(rig.far.pd, rig.far.cq, rig.far.cq, {.srq = &srq}));
  Endpoint peer(rig.fabric.device(1));
  Must(qp.Connect(Must(peer.qp.Address())));
  Must(peer.qp.Connect(Must(qp.Address())));
  const auto post = [&](uint64_t id) {
    Must(srq.Receive(rig.region.Slice(id * kSlot, kSlot), id));
  };
  for (uint64_t id = 0; id < kDepth; ++id) post(id);
  std::set<uint64_t> used;
  for (uint64_t message = 0; message < kMessages; ++message) {
    // The longer ones take a second fault, in mid-message.
    const size_t size = message % 2 == 0 ? 100 : kSlot;
    FillRandom({peer.memory.data(), size}, message);
    Must(peer.qp.Send(peer.mr.Slice(0, size)));
    const Completion received = rig.fabric.Wait(rig.far.cq);
    ASSERT_EQ(ErrorOf(received.status()), "");
    EXPECT_TRUE(used.insert(received.id).second);
    EXPECT_EQ(std::memcmp(rig.memory.at(received.id * kSlot), peer.memory.data(), size), 0);
    EXPECT_OK(rig.fabric.Wait(peer.cq).status());
    post(kDepth + message);
  }
  EXPECT_GE(rig.counters().faults, kMessages / 2);
  EXPECT_THAT(rig.fabric.Violations(), IsEmpty());
}

TEST(Paging, AGibibyteOfASparseRegionFitsThroughASmallBudget) {
  constexpr size_t kBudget = 64 * kMiB, kSize = 64 * kGiB, kPiece = 256 << 10;
  Rig rig({.paging_budget = kBudget}, kSize);
  const size_t before = ResidentBytes();
  const Mr another = rig.memory.Register(rig.far.pd);
  std::cout << "registering took " << ResidentBytes() - before << " bytes\n";
#ifndef __SANITIZE_ADDRESS__  // It keeps what has been freed.
  EXPECT_LT(ResidentBytes() - before, kMiB);
#endif

  std::mt19937_64 random(1);
  std::set<size_t> touched;
  std::vector<size_t> recent;
  while (touched.size() < kGiB / kPiece) {
    const size_t offset = random() % (kSize / kPiece) * kPiece;
    FillRandom({rig.near.memory.data(), kPage}, offset);
    for (size_t at = kPage; at < kPiece; at += kPage) {
      std::memcpy(&rig.near.memory[at], rig.near.memory.data(), kPage);
      std::memcpy(&rig.near.memory[at], &at, sizeof(at));
    }
    Must(rig.near.qp.Write(rig.near.mr.Slice(0, kPiece), rig.region.Remote(offset)));
    ASSERT_TRUE(rig.fabric.Wait(rig.near.cq).ok() && rig.Agrees(offset, kPiece));
    touched.insert(offset);
    recent.push_back(offset);
    const size_t earlier = recent[random() % recent.size()];
    ASSERT_TRUE(rig.Read(earlier, kPiece).ok() && rig.Agrees(earlier, kPiece));
    ASSERT_LE(rig.counters().pinned_bytes, kBudget);
  }
  EXPECT_GE(rig.counters().pages_evicted * kPage, kGiB - kBudget);
  EXPECT_THAT(rig.fabric.Violations(), IsEmpty());
}

TEST(Paging, AMessageFarLargerThanTheBudgetArrives) {
  Rig rig({.paging_budget = 16 * kPage});
  EXPECT_TRUE(rig.Carries(123, kMiB));
  EXPECT_TRUE(rig.Read(4321, kMiB).ok() && rig.Agrees(4321, kMiB));
  EXPECT_LE(rig.counters().pinned_bytes, 16 * kPage);
  EXPECT_ERROR(Mr::RegisterImplicit(Must(Pd::Create(rig.fabric.AddDevice({.paging_budget = 1}))),
                                    Access::kAll),
               "paging_budget");
}

TEST(Paging, TheHostsLimitsEvictAsTheBudgetDoes) {
  Rig few_mappings({}, 256 * kMiB, [](auto& function) { function.max_mappings = 200; });
  Rig little_memlock({}, 256 * kMiB, [](auto& function) { function.memlock_bytes = 64 * kMiB; });
  for (Rig* rig : {&few_mappings, &little_memlock}) {
    for (size_t at = 0; at < 80 * kMiB; at += kMiB) ASSERT_TRUE(rig->Carries(at, kMiB));
    EXPECT_GT(rig->counters().pages_evicted, 0);
  }
}

TEST(Paging, AHoleOrAReadOnlyPageGivesAnErrorCompletion) {
  Rig holed, read_only;
  holed.memory.Protect(2 * kPage, kPage, PROT_NONE);
  EXPECT_TRUE(holed.Carries(0, 2 * kPage));
  EXPECT_ERROR(holed.Write(2 * kPage, 8).status(), "remote access");
  EXPECT_EQ(holed.counters().failed_faults, 1);
  read_only.memory.Protect(0, kMiB, PROT_READ);
  EXPECT_TRUE(read_only.Read(0, kPage).ok());
  EXPECT_ERROR(read_only.Write(0, 8).status(), "remote access");
}

TEST(Paging, PrefetchSparesTheFaults) {
  Rig rig;
  using Advice = PrefetchOptions::Advice;
  EXPECT_OK(rig.region.Prefetch(rig.memory.at(), kMiB));
  EXPECT_OK(rig.region.Prefetch(rig.memory.at(2 * kMiB), kMiB, {.wait = false}));
  EXPECT_OK(rig.region.Prefetch(rig.memory.at(4 * kMiB), kMiB, {.advice = Advice::kRead}));
  EXPECT_OK(rig.device.Progress());
  EXPECT_TRUE(rig.Carries(0, kMiB) && rig.Carries(2 * kMiB, kMiB) && rig.Read(4 * kMiB, kMiB).ok());
  EXPECT_EQ(rig.counters().faults, 0);

  const uint64_t mapped = rig.counters().pages_mapped;
  EXPECT_OK(rig.region.Prefetch(rig.memory.at(12 * kMiB), kMiB, {.advice = Advice::kNoFault}));
  EXPECT_EQ(rig.counters().pages_mapped, mapped);
  EXPECT_TRUE(rig.Carries(4 * kMiB, 8));
  EXPECT_EQ(rig.counters().faults, 1);  // Reading gave no right to write.
  EXPECT_ERROR(rig.region.Prefetch(rig.memory.at(16 * kMiB), 1), "outside the region");
  EXPECT_ERROR(rig.far.mr.Prefetch(rig.far.memory.data(), 1), "on-demand");
}

TEST(Paging, APrefetchOfResidentPagesLooksFarPastTheBudget) {
  constexpr size_t kSize = 8 * kGiB, kLast = kSize - kPage;
  Rig rig({.paging_budget = 16 * kPage}, kSize);
  *rig.memory.at(kLast) = 1;
  EXPECT_OK(
      rig.region.Prefetch(rig.memory.at(), kSize, {.advice = PrefetchOptions::Advice::kNoFault}));
  EXPECT_GT(rig.counters().pages_mapped, 0);
  EXPECT_LE(rig.counters().pinned_bytes, 16 * kPage);
}

TEST(Paging, InvalidationTakesThePagesFromEveryRegion) {
  Rig rig({.track_remapping = false});
  EXPECT_THAT(rig.device.info().paging_notes, HasSubstr("Device::Invalidate"));
  const Mr all = Must(Mr::RegisterImplicit(rig.far.pd, Access::kAll));
  EXPECT_OK(all.Prefetch(rig.memory.at(), kPage));
  EXPECT_TRUE(rig.Carries(0, kPage));
  EXPECT_OK(rig.device.Invalidate(rig.memory.at(), 16 * kMiB));
  EXPECT_EQ(rig.counters().pinned_bytes, 0);
  EXPECT_TRUE(rig.Carries(0, kPage));
  EXPECT_EQ(rig.counters().faults, 2);
}

TEST(Paging, AFaultedQpStallsAloneAndCanBeDestroyed) {
  Rig rig;
  {
    auto [other, peer] = rig.fabric.ConnectedPair();
    const Mr source = rig.memory.Register(peer.pd);
    Must(peer.qp.Write(source.Slice(0, kPage), other.mr.Remote()));
    Must(rig.near.qp.Write(rig.near.mr.Slice(0, 8), rig.far.mr.Remote()));
    EXPECT_TRUE(rig.near.Wait().ok());
    Completion completion;
    EXPECT_FALSE(peer.cq.Poll(completion));
  }
  EXPECT_TRUE(rig.Carries(0, kMiB));
  EXPECT_THAT(rig.fabric.Violations(), IsEmpty());
}

}  // namespace
}  // namespace wick::testing
