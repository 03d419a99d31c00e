// Malformed requests. A guest runs these on Linux too, which is where the errors come from.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "shim/verbs.h"

namespace verbs {
namespace {

class Abi : public testing::Test {
 protected:
  // Destroying a CQ, by a handle that leads nowhere.
  struct Request {
    uint16_t length = sizeof(Request), object = UVERBS_OBJECT_CQ, method = UVERBS_METHOD_CQ_DESTROY,
             count = 2;
    uint64_t reserved1 = 0;
    uint32_t driver = 1, reserved2 = 0;
    ib_uverbs_attr attributes[2] = {};
  };

  int ErrorOf(void (*change)(Request&)) {
    uint64_t reply = 0;
    Request request;
    request.attributes[0].attr_id = UVERBS_ATTR_DESTROY_CQ_HANDLE;
    request.attributes[0].data = 123456;
    request.attributes[1].attr_id = UVERBS_ATTR_DESTROY_CQ_RESP;
    request.attributes[1].len = sizeof(reply);
    request.attributes[1].data = reinterpret_cast<uintptr_t>(&reply);
    change(request);
    return ioctl(fd_, RDMA_VERBS_IOCTL, &request) == 0 ? 0 : errno;
  }

  Adapter adapter_;
  int fd_ = adapter_.context->cmd_fd;
};

TEST_F(Abi, MalformedIoctlsGetTheKernelsErrors) {
  EXPECT_EQ(ErrorOf([](Request&) {}), ENOENT);
  EXPECT_EQ(ErrorOf([](Request& r) { r.length -= 8; }), EINVAL);
  EXPECT_EQ(ErrorOf([](Request& r) { r.count = 60000; }), EINVAL);
  EXPECT_EQ(ErrorOf([](Request& r) { r.reserved1 = 1; }), EPROTONOSUPPORT);
  EXPECT_EQ(ErrorOf([](Request& r) { r.driver = 9; }), EINVAL);
  EXPECT_EQ(ErrorOf([](Request& r) { r.object = 200; }), EPROTONOSUPPORT);
  EXPECT_EQ(ErrorOf([](Request& r) { r.method = 20; }), EPROTONOSUPPORT);
  EXPECT_EQ(ErrorOf([](Request& r) {
              r.attributes[0].attr_id = 30;
              r.attributes[0].flags = UVERBS_ATTR_F_MANDATORY;
            }),
            EPROTONOSUPPORT);
  EXPECT_EQ(ErrorOf([](Request& r) { r.attributes[0].attr_id = 30; }), EINVAL);

  EXPECT_EQ(ioctl(fd_, RDMA_VERBS_IOCTL, nullptr), -1);
  EXPECT_EQ(errno, EFAULT);
  EXPECT_EQ(ioctl(fd_, _IO(RDMA_IOCTL_MAGIC, 99), nullptr), -1);
  EXPECT_EQ(errno, ENOTTY);
  EXPECT_TRUE(Pair().CarriesData());
}

TEST_F(Abi, MalformedWritesFail) {
  const uint32_t unknown[2] = {0x7f, 2}, stunted = 0;
  EXPECT_EQ(write(fd_, &stunted, sizeof(stunted)), -1);
  EXPECT_EQ(errno, EINVAL);
  EXPECT_EQ(write(fd_, unknown, sizeof(unknown)), -1);
  EXPECT_EQ(errno, EOPNOTSUPP);
}

TEST_F(Abi, ObjectsInUseStay) {
  const auto cq = adapter_.MakeCq();
  const auto qp = adapter_.MakeQp(cq.get());
  EXPECT_EQ(ibv_destroy_cq(cq.get()), EBUSY);
  EXPECT_EQ(ibv_dealloc_pd(adapter_.pd.get()), EBUSY);
}

TEST_F(Abi, BadArgumentsAreRefused) {
  const Memory memory(2 * kPage);
  const auto error_of = [&](size_t size, int access) {
    ibv_mr* mr = ibv_reg_mr(adapter_.pd.get(), memory.at(), size, access);
    return mr == nullptr ? errno : ibv_dereg_mr(mr);
  };
  EXPECT_EQ(error_of(kPage, IBV_ACCESS_REMOTE_WRITE), EINVAL);
  ASSERT_EQ(mprotect(memory.at(), kPage, PROT_READ), 0);
  EXPECT_EQ(error_of(kPage, IBV_ACCESS_LOCAL_WRITE), EFAULT);
  EXPECT_EQ(error_of(kPage, IBV_ACCESS_REMOTE_READ), 0);
  memory.Unmap(kPage, kPage);
  EXPECT_EQ(error_of(2 * kPage, IBV_ACCESS_REMOTE_READ), EFAULT);

  const auto cq = adapter_.MakeCq();
  const auto qp = adapter_.MakeQp(cq.get());
  ibv_qp_attr to{};
  to.qp_state = IBV_QPS_RTS;
  EXPECT_EQ(ibv_modify_qp(qp.get(), &to, IBV_QP_STATE), EINVAL);
  to.qp_state = IBV_QPS_INIT;
  EXPECT_EQ(ibv_modify_qp(qp.get(), &to, IBV_QP_STATE | IBV_QP_PORT), EINVAL);
  ibv_port_attr port{};
  EXPECT_EQ(ibv_query_port(adapter_.context.get(), 2, &port), EINVAL);
}

TEST_F(Abi, AnEmptyEventChannelDoesNotBlockIfAskedNotTo) {
  ASSERT_EQ(fcntl(adapter_.context->async_fd, F_SETFL, O_NONBLOCK), 0);
  ibv_async_event event{};
  EXPECT_EQ(ibv_get_async_event(adapter_.context.get(), &event), -1);
  EXPECT_EQ(errno, EAGAIN);
}

TEST_F(Abi, ABadRemoteKeyFailsBothEnds) {
  const Pair pair;
  Post(pair.near.qp.get(), IBV_WR_RDMA_WRITE, pair.near.Slice(0, 8), pair.far.memory.at(),
       pair.far.mr->rkey + 1);
  EXPECT_EQ(Wait(pair.near.cq.get()).status, IBV_WC_REM_ACCESS_ERR);
  ibv_async_event event{};
  ASSERT_EQ(ibv_get_async_event(pair.far.adapter.context.get(), &event), 0);
  EXPECT_EQ(event.event_type, IBV_EVENT_QP_ACCESS_ERR);
  EXPECT_EQ(event.element.qp, pair.far.qp.get());
  ibv_ack_async_event(&event);
}

TEST_F(Abi, ARegionKeepsItsKeyWhenItsRightsChange) {
  const Pair pair;
  const uint32_t key = pair.far.mr->rkey;
  ASSERT_EQ(ibv_rereg_mr(pair.far.mr.get(), IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0,
                         IBV_ACCESS_REMOTE_READ),
            0);
  EXPECT_EQ(pair.far.mr->rkey, key);
  EXPECT_EQ(pair.Move(IBV_WR_RDMA_READ, 0, 8), IBV_WC_SUCCESS);
  EXPECT_EQ(pair.Move(IBV_WR_RDMA_WRITE, 0, 8), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Abi, ARegionGetsANewKeyWithTheRightToBindWindows) {
  const Pair pair;
  const uint32_t key = pair.far.mr->rkey;
  ASSERT_EQ(ibv_rereg_mr(pair.far.mr.get(), IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0,
                         kAllAccess | IBV_ACCESS_MW_BIND),
            0);
  EXPECT_NE(pair.far.mr->rkey, key);
  EXPECT_TRUE(pair.CarriesData());
}

}  // namespace
}  // namespace verbs
