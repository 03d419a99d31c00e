// The peer of idle_post: libmlx5's ibv_wr_* and extended polling, single-threaded, with an idle
// device. It runs under `wick run`, which only sets the objects up.
#include <benchmark/benchmark.h>
#include <unistd.h>

#include <iostream>

#include "idle_libmlx5.h"

namespace verbs {
namespace {

void Measure(benchmark::State& state, ibv_qp_ex* qp, ibv_cq_ex* cq, const mlx5dv_cq& ring) {
  static uint64_t count = 0;
  const uint32_t opcode_and_qpn = htobe32(MLX5_OPCODE_RDMA_WRITE << 24 | qp->qp_base.qp_num);
  bool ok = true;
  for ([[maybe_unused]] auto _ : state) {
    uint64_t value = count;
    ibv_wr_start(qp);
    qp->wr_id = value;
    qp->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_rdma_write(qp, 1, kPage);
    ibv_wr_set_inline_data(qp, &value, sizeof(value));
    ok &= ibv_wr_complete(qp) == 0;

    // The only QP's user index is zero, as the ring has it already.
    mlx5_cqe64& cqe = static_cast<mlx5_cqe64*>(ring.buf)[count & (ring.cqe_cnt - 1)];
    cqe.sop_drop_qpn = opcode_and_qpn;
    cqe.wqe_counter = htobe16(count);
    cqe.op_own = (count++ & ring.cqe_cnt) != 0;

    ibv_poll_cq_attr attributes{};
    if (ibv_start_poll(cq, &attributes) != 0) return state.SkipWithError("no completion came");
    ok &= cq->status == IBV_WC_SUCCESS && cq->wr_id == value;
    ibv_end_poll(cq);
  }
  if (!ok) state.SkipWithError("an operation failed");
}

int Run() {
  setenv("MLX5_SINGLE_THREADED", "1", /*replace=*/1);
  const Adapter adapter;
  ibv_cq_init_attr_ex cq_attributes{};
  cq_attributes.cqe = 64;
  cq_attributes.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS;
  cq_attributes.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
  ibv_cq_ex* cq = ibv_create_cq_ex(adapter.context.get(), &cq_attributes);
  const auto plain_cq = Own(ibv_cq_ex_to_cq(cq), ibv_destroy_cq, "ibv_create_cq_ex");
  ibv_qp_init_attr_ex attributes{};
  attributes.send_cq = attributes.recv_cq = plain_cq.get();
  attributes.cap = {64, 0, 1, 0, 28};
  attributes.qp_type = IBV_QPT_RC;
  attributes.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  attributes.pd = adapter.pd.get();
  attributes.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE;
  const auto plain_qp =
      Own(ibv_create_qp_ex(adapter.context.get(), &attributes), ibv_destroy_qp, "ibv_create_qp_ex");
  Connect(plain_qp.get(), Address(plain_qp.get()));
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(plain_qp.get());
  RequireLibrarysOwn(reinterpret_cast<void*>(qp->wr_start));
  RequireLibrarysOwn(reinterpret_cast<void*>(cq->start_poll));

  mlx5dv_qp queue{};
  mlx5dv_cq ring{};
  mlx5dv_obj objects{};
  objects.qp = {plain_qp.get(), &queue};
  objects.cq = {plain_cq.get(), &ring};
  Must(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ), "mlx5dv_init_obj");
  CutOffFromAdapter(queue);
  benchmark::RegisterBenchmark("libmlx5_post", Measure, qp, cq, ring);
  benchmark::RunSpecifiedBenchmarks();
  std::cout.flush();
  _exit(0);
}

}  // namespace
}  // namespace verbs

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  benchmark::Initialize(&argc, argv);
  return verbs::Run();
}
