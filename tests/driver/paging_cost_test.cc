// What paging costs the host and the adapter over a long time, or with much pinned.
#include "driver/sparse_memory.h"
#include "support/function_proxy.h"

namespace wick::testing {
namespace {

struct BusUse {
  uint64_t lowest = UINT64_MAX, highest = 0, mapped = 0, latest = 0;
};

class MeasuredFunction final : public FunctionProxy {
 public:
  MeasuredFunction(std::unique_ptr<PciFunction> inner, BusUse& use)
      : FunctionProxy(std::move(inner)), use_(use) {}

  absl::Status MapDma(void* address, size_t size, uint64_t iova, bool writable) override {
    use_ = {std::min(use_.lowest, iova), std::max(use_.highest, iova + size), use_.mapped + size,
            iova};
    return FunctionProxy::MapDma(address, size, iova, writable);
  }

 private:
  BusUse& use_;
};

class PagingCost : public ::testing::Test {
 protected:
  Device Open(const DeviceOptions& options) {
    auto function = Must(fabric.host().Open(fabric.host().AddNode()));
    return Must(
        Device::Open(std::make_unique<MeasuredFunction>(std::move(function), use), options));
  }
  void TearDown() override { EXPECT_THAT(fabric.Violations(), IsEmpty()); }

  BusUse use;
  Fabric fabric;
};

TEST_F(PagingCost, AHundredGibibytesThroughASmallBudgetUseFewBusAddresses) {
  constexpr size_t kBudget = 64 * kMiB, kStep = 8 * kMiB, kSize = 3 * kBudget;
#ifdef __SANITIZE_ADDRESS__
  constexpr size_t kTotal = 4 * kGiB;  // The whole would take minutes.
#else
  constexpr size_t kTotal = 100 * kGiB;
#endif
  const Device device = Open({.paging_budget = kBudget, .track_remapping = false});
  const SparseMemory memory(kSize);
  const Mr region = memory.Register(Must(Pd::Create(device)));
  for (size_t done = 0; done < kTotal; done += kStep) {
    Must(region.Prefetch(memory.at(done % kSize), kStep));
  }
  std::cout << use.mapped / kGiB << " GiB were mapped, within " << (use.highest - use.lowest) / kMiB
            << " MiB of bus addresses\n";
  EXPECT_GE(use.mapped, kTotal);
  EXPECT_LT(use.highest - use.lowest, kGiB);
}

TEST_F(PagingCost, RegionsReuseBusAddressesButNotAtOnce) {
  const Pd pd = Must(Pd::Create(Open({})));
  const SparseMemory memory(kMiB);
  std::deque<uint64_t> recent;
  for (int round = 0; round < 4000; ++round) {
    Must(Mr::Register(pd, memory.at(), kMiB, Access::kAll));
    ASSERT_EQ(std::ranges::count(recent, use.latest), 0);
    recent.push_back(use.latest);
    if (recent.size() > 32) recent.pop_front();
  }
  EXPECT_LT(use.highest - use.lowest, kGiB);
}

TEST_F(PagingCost, UnmappingALittleOfAPinnedGibibyteTakesFewUmrs) {
  const Device device = Open({.paging_budget = kGiB});
  Must(device.WaitForPort());
  Endpoint end(device);
  Connect(end, end);
  const SparseMemory memory(kGiB);
  const Mr region = memory.Register(end.pd);
  // Pages that are only read need no memory of their own.
  Must(region.Prefetch(memory.at(), kGiB, {.advice = PrefetchOptions::Advice::kRead}));
  ASSERT_EQ(device.QueryPaging().pinned_bytes, kGiB);

  const uint64_t before = fabric.adapter(1).counters().umrs;
  ASSERT_EQ(munmap(memory.at(kGiB / 2), 64 * kKiB), 0);
  // Under qemu-user there is no userfaultfd to tell the driver.
  Must(device.info().tracks_remapping ? device.Progress()
                                      : device.Invalidate(memory.at(kGiB / 2), 64 * kKiB));
  EXPECT_EQ(device.QueryPaging().pinned_bytes, kGiB - 64 * kKiB);
  const uint64_t umrs = fabric.adapter(1).counters().umrs - before;
  std::cout << umrs << " UMRs\n";
  EXPECT_LE(umrs, 32);

  const uint64_t faults = device.QueryPaging().faults;
  for (const size_t offset : {size_t{0}, kGiB / 2 - 8, kGiB / 2 + 64 * kKiB, kGiB - 8}) {
    Must(end.qp.Read(end.mr.Slice(0, 8), region.Remote(offset)));
    EXPECT_OK(end.Wait().status());
  }
  EXPECT_EQ(device.QueryPaging().faults, faults);
  memory.Replace(kGiB / 2, 64 * kKiB);
}

}  // namespace
}  // namespace wick::testing
