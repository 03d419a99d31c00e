// The peer of trading_bench's reply: single-threaded libmlx5, which signals one send in a batch.
#include <unistd.h>

#include "idle_libmlx5.h"
#include "sampling.h"

namespace verbs {
namespace {

using sampling::kBatch, sampling::kDepth, sampling::kFieldOffset, sampling::kFrameBytes;

struct IdleCq {
  explicit IdleCq(ibv_context* context) {
    ibv_cq_init_attr_ex attributes{};
    attributes.cqe = kDepth - 1;
    attributes.wc_flags = IBV_WC_EX_WITH_BYTE_LEN;
    attributes.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS;
    attributes.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
    cq = ibv_create_cq_ex(context, &attributes);
    Must(cq != nullptr ? 0 : -1, "ibv_create_cq_ex");
    RequireLibrarysOwn(reinterpret_cast<void*>(cq->start_poll));
    mlx5dv_obj objects{};
    objects.cq = {ibv_cq_ex_to_cq(cq), &ring};
    Must(mlx5dv_init_obj(&objects, MLX5DV_OBJ_CQ), "mlx5dv_init_obj");
  }

  // The only QP's user index is zero, as the ring has it already.
  void Plant(uint8_t opcode, uint32_t wqe_counter) {
    mlx5_cqe64& cqe = static_cast<mlx5_cqe64*>(ring.buf)[planted % ring.cqe_cnt];
    cqe.sop_drop_qpn = htobe32(MLX5_OPCODE_SEND << 24);
    cqe.byte_cnt = htobe32(kFrameBytes);
    cqe.wqe_counter = htobe16(wqe_counter);
    cqe.op_own = opcode << 4 | ((planted++ & ring.cqe_cnt) != 0 ? 1 : 0);
  }

  ibv_cq_ex* cq;
  mlx5dv_cq ring{};
  uint32_t planted = 0;
};

// Its objects last as long as the process.
struct Reply {
  static constexpr uint32_t kBufferBytes = 1600, kBlocksPerSend = 2;

  Reply() {
    ibv_qp_init_attr_ex attributes{};
    attributes.send_cq = ibv_cq_ex_to_cq(sends.cq);
    attributes.recv_cq = ibv_cq_ex_to_cq(receives.cq);
    attributes.cap = {kDepth, kDepth, 1, 1, kFrameBytes};
    attributes.qp_type = IBV_QPT_RAW_PACKET;
    attributes.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    attributes.pd = adapter.pd.get();
    attributes.send_ops_flags = IBV_QP_EX_WITH_SEND;
    ibv_qp* plain = ibv_create_qp_ex(adapter.context.get(), &attributes);
    Must(plain != nullptr ? 0 : -1, "ibv_create_qp_ex");
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
      ibv_qp_attr change{};
      change.qp_state = state;
      change.port_num = 1;
      Must(ibv_modify_qp(plain, &change, IBV_QP_STATE | (state == IBV_QPS_INIT ? IBV_QP_PORT : 0)),
           "ibv_modify_qp");
    }
    qp = ibv_qp_to_qp_ex(plain);
    RequireLibrarysOwn(reinterpret_cast<void*>(qp->wr_start));
    RequireLibrarysOwn(reinterpret_cast<void*>(plain->context->ops.post_recv));
    mlx5dv_qp queue{};
    mlx5dv_obj objects{};
    objects.qp = {plain, &queue};
    Must(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP), "mlx5dv_init_obj");
    CutOffFromAdapter(queue);
    for (uint32_t i = 0; i < kDepth; ++i) {
      pieces[i] = {reinterpret_cast<uintptr_t>(buffers[i]), kBufferBytes, 0};
      requests[i] = {i, nullptr, &pieces[i], 1};
      Must(ibv_post_recv(plain, &requests[i], &refused), "ibv_post_recv");
    }
  }

  void PlayAdapter() {
    sends.Plant(MLX5_CQE_REQ, (sent + kBatch - 1) * kBlocksPerSend);
    for (uint32_t i = 0; i < kBatch; ++i) receives.Plant(MLX5_CQE_RESP_SEND, receives.planted);
  }

  [[gnu::always_inline]] bool Step() {
    ibv_poll_cq_attr attributes{};
    if (ibv_start_poll(receives.cq, &attributes) != 0) return false;
    bool ok =
        receives.cq->status == IBV_WC_SUCCESS && ibv_wc_read_byte_len(receives.cq) == kFrameBytes;
    const uint64_t index = receives.cq->wr_id;
    memcpy(order + kFieldOffset, buffers[index] + kFieldOffset, sizeof(uint64_t));

    const bool signals = ++sent % kBatch == 0;
    ibv_wr_start(qp);
    qp->wr_flags = IBV_SEND_IP_CSUM | (signals ? IBV_SEND_SIGNALED : 0);
    ibv_wr_send(qp);
    ibv_wr_set_inline_data(qp, order, sizeof(order));
    ok &= ibv_wr_complete(qp) == 0;

    ibv_end_poll(receives.cq);
    ok &= ibv_post_recv(&qp->qp_base, &requests[index], &refused) == 0;
    if (!signals) return ok;
    if (ibv_start_poll(sends.cq, &attributes) != 0) return false;
    ibv_end_poll(sends.cq);
    return ok;
  }

  const Adapter adapter;
  IdleCq sends{adapter.context.get()}, receives{adapter.context.get()};
  ibv_qp_ex* qp;
  uint32_t sent = 0;
  uint8_t order[kFrameBytes] = {}, buffers[kDepth][kBufferBytes] = {};
  ibv_sge pieces[kDepth];
  ibv_recv_wr requests[kDepth], *refused = nullptr;
};

}  // namespace
}  // namespace verbs

int main() {  // NOLINT(bugprone-exception-escape)
  setenv("MLX5_SINGLE_THREADED", "1", /*replace=*/1);
  static verbs::Reply work;
  _exit(sampling::Measure(work) ? 0 : 1);
}
