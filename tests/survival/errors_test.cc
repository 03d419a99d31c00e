// Errors, events and keys, as Linux and the records of real adapters have them.
#include <gtest/gtest.h>

#include "shim/verbs.h"

namespace verbs {
namespace {

class Errors : public testing::Test {
 protected:
  static constexpr int kBindable = kAllAccess | IBV_ACCESS_MW_BIND;

  std::shared_ptr<ibv_mw> MakeWindow(ibv_mw_type type) const {
    return Own(ibv_alloc_mw(pair_.far.adapter.pd.get(), type), ibv_dealloc_mw, "ibv_alloc_mw");
  }

  ibv_wc_status SendInvalidating(uint32_t key) const {
    PostReceive(pair_.far.qp.get(), pair_.far.Slice(0, 8));
    ibv_send_wr request{}, *refused = nullptr;
    request.opcode = IBV_WR_SEND_WITH_INV;
    request.invalidate_rkey = key;
    Must(ibv_post_send(pair_.near.qp.get(), &request, &refused), "ibv_post_send");
    return Wait(pair_.far.cq.get()).status;
  }

  Pair pair_{kBindable};
};

TEST_F(Errors, ASendWithALargerPathMtuViolatesAccessAtItsResponder) {
  const End near(Adapter::kFirst), far(Adapter::kLast);
  Connect(near.qp.get(), Address(far.qp.get()));
  Connect(far.qp.get(), Address(near.qp.get()), [](ibv_qp_attr& to) { to.path_mtu = IBV_MTU_256; });
  PostReceive(far.qp.get(), far.Slice(0, 700));
  Post(near.qp.get(), IBV_WR_SEND, near.Slice(0, 700));
  EXPECT_EQ(Wait(near.cq.get()).status, IBV_WC_REM_INV_REQ_ERR);
  ibv_async_event event{};
  ASSERT_EQ(ibv_get_async_event(far.adapter.context.get(), &event), 0);
  EXPECT_EQ(event.event_type, IBV_EVENT_QP_ACCESS_ERR);
  ibv_ack_async_event(&event);
}

TEST_F(Errors, AWriteWithImmediatePastItsRegionUsesUpAReceive) {
  PostReceive(pair_.far.qp.get(), pair_.far.Slice(0, 8), 77);
  Post(pair_.near.qp.get(), IBV_WR_RDMA_WRITE_WITH_IMM, pair_.near.Slice(0, 8),
       pair_.far.memory.at(pair_.far.memory.size() - 4), pair_.far.mr->rkey);
  EXPECT_EQ(Wait(pair_.near.cq.get()).status, IBV_WC_REM_ACCESS_ERR);
  const ibv_wc received = Wait(pair_.far.cq.get());
  EXPECT_EQ(received.status, IBV_WC_LOC_ACCESS_ERR);
  EXPECT_EQ(received.wr_id, 77);
}

TEST_F(Errors, AWriteThroughAWindowWhoseRegionHasGoneIsTheRespondersFault) {
  const auto window = MakeWindow(IBV_MW_TYPE_1);
  auto region = pair_.far.adapter.Register(pair_.far.memory, kBindable);
  ibv_mw_bind bind = {
      0, 0, {region.get(), pair_.far.Slice(0, 0).addr, kPage, IBV_ACCESS_REMOTE_WRITE}};
  ASSERT_EQ(ibv_bind_mw(pair_.far.qp.get(), window.get(), &bind), 0);
  ASSERT_EQ(Wait(pair_.far.cq.get()).status, IBV_WC_SUCCESS);
  region.reset();
  Post(pair_.near.qp.get(), IBV_WR_RDMA_WRITE, pair_.near.Slice(0, 8), pair_.far.memory.at(),
       window->rkey);
  EXPECT_EQ(Wait(pair_.near.cq.get()).status, IBV_WC_REM_OP_ERR);
}

TEST_F(Errors, APeerThatInvalidatesARegionFailsTheReceive) {
  EXPECT_EQ(SendInvalidating(pair_.far.mr->rkey), IBV_WC_MW_BIND_ERR);
}

TEST_F(Errors, APeerThatInvalidatesNoKeyAtAllIsToldNothing) {
  EXPECT_EQ(SendInvalidating(0x7fff0001), IBV_WC_MW_BIND_ERR);
  EXPECT_EQ(Wait(pair_.near.cq.get()).status, IBV_WC_RETRY_EXC_ERR);
}

TEST_F(Errors, AFreedWindowsKeyIsNotTheNextOnes) {
  for (const ibv_mw_type type : {IBV_MW_TYPE_1, IBV_MW_TYPE_2}) {
    const uint32_t freed = MakeWindow(type)->rkey;
    EXPECT_NE(MakeWindow(type)->rkey, freed);
  }
}

TEST_F(Errors, AnAddressHandleForANodeThatIsNotThereTimesOutOnRoce) {
  ibv_pd* pd = pair_.near.adapter.pd.get();
  const bool is_roce = Address(pair_.near.qp.get()).lid == 0;
  ibv_ah_attr address{};
  address.port_num = address.is_global = 1;
  address.dlid = 77;
  address.grh.sgid_index = is_roce ? 3 : 0;
  ASSERT_EQ(ibv_query_gid(pd->context, 1, address.grh.sgid_index, &address.grh.dgid), 0);
  address.grh.dgid.raw[15] = 77;
  ibv_ah* handle = ibv_create_ah(pd, &address);
  EXPECT_EQ(handle == nullptr ? errno : ibv_destroy_ah(handle), is_roce ? ETIMEDOUT : 0);
}

}  // namespace
}  // namespace verbs
