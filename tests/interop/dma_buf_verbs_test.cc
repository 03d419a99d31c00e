// Regions and umems on a dma-buf. A guest runs these on Linux too, which is where the errors come
// from.
#include <gtest/gtest.h>
#include <infiniband/mlx5dv.h>

#include "shim/verbs.h"
#include "support/dma_buf.h"
#include "wick/fw/commands.h"

namespace verbs {
namespace {

class DmaBuf : public testing::Test {
 protected:
  static constexpr size_t kSize = 64 * kPage;
  static constexpr uint64_t kIova = 0x7700'0000'0000;

  std::shared_ptr<ibv_mr> Register(uint64_t offset, size_t size, uint64_t iova,
                                   int access = kAllAccess) const {
    return Own(ibv_reg_dmabuf_mr(pd, offset, size, iova, buffer.fd(), access), ibv_dereg_mr,
               "ibv_reg_dmabuf_mr");
  }
  int ErrorOf(uint64_t offset, size_t size, uint64_t iova, int fd, int access = kAllAccess) const {
    ibv_mr* made = ibv_reg_dmabuf_mr(pd, offset, size, iova, fd, access);
    return made != nullptr ? ibv_dereg_mr(made) : errno;
  }
  mlx5dv_devx_umem* RegisterUmem(uint64_t offset, size_t size, int fd) const {
    mlx5dv_devx_umem_in in = {Pointer(offset),         size, IBV_ACCESS_LOCAL_WRITE, kPage,
                              MLX5DV_UMEM_MASK_DMABUF, fd};
    return mlx5dv_devx_umem_reg_ex(pd->context, &in);
  }
  // The near end, which has ordinary memory, works on the far one's region.
  ibv_wc_status Move(ibv_wr_opcode opcode, uint64_t address, size_t size, uint32_t rkey) const {
    Post(pair.near.qp.get(), opcode, pair.near.Slice(0, size), Pointer(address), rkey);
    return Wait(pair.near.cq.get()).status;
  }
  bool Agrees(size_t offset, size_t size) const {
    return std::memcmp(pair.near.memory.at(), buffer.at(offset), size) == 0;
  }
  static void* Pointer(uint64_t address) {
    return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  }

  const Pair pair;
  ibv_pd* const pd = pair.far.adapter.pd.get();
  wick::testing::TestDmaBuf buffer{kSize};
};

TEST_F(DmaBuf, DataCrossesEachWayAtItsOffsetAndIova) {
  constexpr size_t kOffset = 3 * kPage + 100, kLength = 40 * kPage + 7;
  constexpr uint64_t kStart = kIova + 100;
  const auto mr = Register(kOffset, kLength, kStart, kAllAccess | IBV_ACCESS_RELAXED_ORDERING);
  pair.near.memory.Fill(0, kLength, 1);
  EXPECT_EQ(Move(IBV_WR_RDMA_WRITE, kStart, kLength, mr->rkey), IBV_WC_SUCCESS);
  EXPECT_TRUE(Agrees(kOffset, kLength));
  std::reverse(buffer.at(kOffset), buffer.at(kOffset + kLength));
  EXPECT_EQ(Move(IBV_WR_RDMA_READ, kStart, kLength, mr->rkey), IBV_WC_SUCCESS);
  EXPECT_TRUE(Agrees(kOffset, kLength));

  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    pair.near.memory.Fill(0, kLength, 2 + opcode);
    Post(pair.far.qp.get(), opcode, {kStart, kLength, mr->lkey}, pair.near.memory.at(),
         pair.near.mr->rkey);
    EXPECT_EQ(Wait(pair.far.cq.get()).status, IBV_WC_SUCCESS);
    EXPECT_TRUE(Agrees(kOffset, kLength));
  }
  EXPECT_EQ(*buffer.at(kOffset - 1) | *buffer.at(kOffset + kLength), 0);
  EXPECT_EQ(Move(IBV_WR_RDMA_WRITE, kStart + kLength - 1, 2, mr->rkey), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(DmaBuf, ARegionAloneKeepsItsBufferAlive) {
  const auto mr = Register(0, kSize, 0, IBV_ACCESS_REMOTE_READ);
  std::memset(buffer.at(), 7, kSize);
  buffer.Close();
  buffer.Unmap();
  EXPECT_EQ(Move(IBV_WR_RDMA_READ, 0, kSize, mr->rkey), IBV_WC_SUCCESS);
  EXPECT_EQ(std::count(pair.near.memory.at(), pair.near.memory.at(kSize), 7), kSize);
  EXPECT_EQ(Move(IBV_WR_RDMA_WRITE, 0, 8, mr->rkey), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(DmaBuf, RefusalsAreLinuxs) {
  const int fd = buffer.fd();
  EXPECT_EQ(ErrorOf(0, kPage, 0, -1), EBADF);
  EXPECT_EQ(ErrorOf(0, kPage, 0, 999), EBADF);
  EXPECT_EQ(ErrorOf(0, kPage, 0, STDOUT_FILENO), EINVAL);
  EXPECT_EQ(ErrorOf(0, kPage, 0, pd->context->cmd_fd), EINVAL);
  EXPECT_EQ(ErrorOf(8, kPage, 16, -1), EINVAL);
  EXPECT_EQ(ErrorOf(0, 0, 0, fd), EINVAL);
  EXPECT_EQ(ErrorOf(1, kSize, 1, fd), EINVAL);
  EXPECT_EQ(ErrorOf(-kPage, 2 * kPage, 0, -1), EINVAL);
  EXPECT_EQ(ErrorOf(kSize - 1, 1, kPage - 1, fd), 0);
  for (const int access : {IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_REMOTE_ATOMIC, IBV_ACCESS_MW_BIND,
                           IBV_ACCESS_ZERO_BASED, IBV_ACCESS_ON_DEMAND, IBV_ACCESS_HUGETLB}) {
    EXPECT_EQ(ErrorOf(0, kPage, 0, fd, access), EINVAL) << access;
  }
}

TEST_F(DmaBuf, ItTakesAdviceButNoChange) {
  const auto mr = Register(0, kSize, kIova, IBV_ACCESS_REMOTE_READ);
  const auto advise = [&](ibv_advise_mr_advice advice, uint64_t address) {
    ibv_sge piece = {address, kPage, mr->lkey};
    return ibv_advise_mr(pd, advice, IBV_ADVISE_MR_FLAG_FLUSH, &piece, 1);
  };
  EXPECT_EQ(advise(IBV_ADVISE_MR_ADVICE_PREFETCH, kIova), 0);
  EXPECT_EQ(advise(IBV_ADVISE_MR_ADVICE_PREFETCH, kIova - 1), EFAULT);
  EXPECT_EQ(advise(IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, kIova), EPERM);
  EXPECT_EQ(ibv_rereg_mr(mr.get(), IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, kAllAccess),
            IBV_REREG_MR_ERR_INPUT);
  EXPECT_EQ(Move(IBV_WR_RDMA_READ, kIova, kPage, mr->rkey), IBV_WC_SUCCESS);
}

TEST_F(DmaBuf, AKeyOnAUmemReachesIt) {
  namespace fw = wick::fw;
  constexpr size_t kOffset = 2 * kPage, kLength = 8 * kPage;
  EXPECT_EQ(RegisterUmem(0, kPage, 999) == nullptr ? errno : 0, EBADF);
  EXPECT_EQ(RegisterUmem(kPage, kSize, buffer.fd()) == nullptr ? errno : 0, EINVAL);
  const auto umem = Own(RegisterUmem(kOffset, kLength, buffer.fd()), mlx5dv_devx_umem_dereg,
                        "mlx5dv_devx_umem_reg_ex");
  buffer.Close();
  mlx5dv_pd numbers{};
  mlx5dv_obj question{};
  question.pd = {pd, &numbers};
  Must(mlx5dv_init_obj(&question, MLX5DV_OBJ_PD), "mlx5dv_init_obj");
  const auto in = fw::CreateMkey()
                      .set_mkey_umem_id(umem->umem_id)
                      .set_translations_octword_actual_size(kLength / kPage / 2)
                      .set_mkc(fw::MkeyContext()
                                   .set_access_mode_1_0(fw::AccessMode::kMtt)
                                   .set_lr(true)
                                   .set_lw(true)
                                   .set_rw(true)
                                   .set_qpn(fw::kNoQpn)
                                   .set_pd(numbers.pdn)
                                   .set_start_addr(kIova)
                                   .set_len(kLength)
                                   .set_log_page_size(12)
                                   .set_translations_octword_size(kLength / kPage / 2));
  fw::CreateMkey::Reply out;
  const auto key = Own(mlx5dv_devx_obj_create(pd->context, &in, sizeof(in), &out, sizeof(out)),
                       mlx5dv_devx_obj_destroy, "CREATE_MKEY");
  pair.near.memory.Fill(0, kLength, 1);
  EXPECT_EQ(Move(IBV_WR_RDMA_WRITE, kIova, kLength, out.mkey_index() << 8), IBV_WC_SUCCESS);
  EXPECT_TRUE(Agrees(kOffset, kLength));
}

}  // namespace
}  // namespace verbs
