// On-demand regions through libibverbs. A guest runs these on Linux's handler too.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include "shim/verbs.h"

namespace verbs {
namespace {

constexpr int kOnDemand = kAllAccess | IBV_ACCESS_ON_DEMAND;

TEST(Paging, ARegionFollowsRemappingUnasked) {
  const Pair pair(kOnDemand);
  const Memory& far = pair.far.memory;
  constexpr size_t kSize = 16 * kPage;
  ASSERT_TRUE(pair.CarriesData(1));
  ASSERT_EQ(
      mmap(far.at(), kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
      far.at());
  EXPECT_TRUE(pair.CarriesData(2));
  ASSERT_EQ(madvise(far.at(), kSize, MADV_DONTNEED), 0);
  EXPECT_TRUE(pair.CarriesData(3));

  const Memory elsewhere(kSize);
  elsewhere.Fill(0, kSize, 4);
  elsewhere.MoveOnto(far);
  EXPECT_EQ(pair.Move(IBV_WR_RDMA_READ, 0, kSize), IBV_WC_SUCCESS);
  EXPECT_TRUE(pair.near.memory.Holds(0, kSize, 4));

  far.Unmap(0, kPage);
  EXPECT_EQ(pair.Move(IBV_WR_RDMA_WRITE, 0, 100), IBV_WC_REM_ACCESS_ERR);
}

TEST(Paging, AHoleOrAReadOnlyPageFailsOnlyItsRequest) {
  const Pair local(kOnDemand), remote(kOnDemand);
  local.near.memory.Unmap(20 * kPage, kPage);
  EXPECT_TRUE(local.CarriesData());
  EXPECT_EQ(local.Move(IBV_WR_RDMA_WRITE, 20 * kPage, 100), IBV_WC_LOC_PROT_ERR);
  ASSERT_EQ(mprotect(remote.far.memory.at(), remote.far.memory.size(), PROT_READ), 0);
  EXPECT_EQ(remote.Move(IBV_WR_RDMA_WRITE, 0, 100), IBV_WC_REM_ACCESS_ERR);
}

TEST(Paging, AnImplicitRegionReachesTheStackAndTheHeap) {
  Pair pair;
  const auto all = Own(ibv_reg_mr(pair.near.adapter.pd.get(), nullptr, SIZE_MAX, kOnDemand),
                       ibv_dereg_mr, "ibv_reg_mr");
  const char on_stack[] = "from the stack";
  std::string on_heap(3 * kPage, 'x');
  Post(pair.near.qp.get(), IBV_WR_RDMA_WRITE, Piece(*all, on_stack, sizeof(on_stack)),
       pair.far.memory.at(), pair.far.mr->rkey);
  Post(pair.near.qp.get(), IBV_WR_RDMA_READ, Piece(*all, on_heap.data(), on_heap.size()),
       pair.far.memory.at(), pair.far.mr->rkey);
  EXPECT_EQ(Wait(pair.near.cq.get()).status, IBV_WC_SUCCESS);
  EXPECT_EQ(Wait(pair.near.cq.get()).status, IBV_WC_SUCCESS);
  EXPECT_STREQ(on_heap.c_str(), on_stack);
}

TEST(Paging, AdviceMustLieInAnOnDemandRegion) {
  const End paged(Adapter::kFirst, kOnDemand);
  const auto pinned = paged.adapter.Register(paged.memory);
  const auto advise = [&](ibv_sge piece) {
    return ibv_advise_mr(paged.adapter.pd.get(), IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
                         IBV_ADVISE_MR_FLAG_FLUSH, &piece, 1);
  };
  EXPECT_EQ(advise(paged.Slice(0, paged.memory.size())), 0);
  EXPECT_EQ(advise(paged.Slice(paged.memory.size(), kPage)), EFAULT);
  EXPECT_NE(advise(Piece(*pinned, paged.memory.at(), kPage)), 0);
}

}  // namespace
}  // namespace verbs
