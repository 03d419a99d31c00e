// Has Linux and libmlx5 create and connect one object of each kind, as objects_by_driver.cc does.
#include <fcntl.h>
#include <infiniband/mlx5dv.h>

#include "shim/verbs.h"

namespace verbs {
namespace {

constexpr uint32_t kDepth = 16;
constexpr uint64_t kAccessKey = 1;

class Objects {
 public:
  Objects() {
    Must(ibv_query_port(context_, 1, &port_), "ibv_query_port");
    for (int index = 0; is_ethernet() && index < port_.gid_tbl_len; ++index) {
      ibv_gid_entry entry{};
      if (ibv_query_gid_ex(context_, 1, index, &entry, 0) != 0) continue;
      if (entry.gid_type != IBV_GID_TYPE_ROCE_V2 || entry.gid.raw[0] != 0) continue;
      path_.grh.dgid = entry.gid;
      path_.grh.sgid_index = index;
    }
    path_.is_global = is_ethernet();
    path_.grh.hop_limit = 64;
    path_.dlid = port_.lid;
    path_.sl = 1;
    path_.port_num = 1;
  }

  void MakeKeys() const {
    const Memory memory(16 * kPage);
    adapter_.Register(memory);
    adapter_.Register(memory, (kAllAccess & ~IBV_ACCESS_REMOTE_ATOMIC) | IBV_ACCESS_ON_DEMAND);
    for (const ibv_mw_type type : {IBV_MW_TYPE_1, IBV_MW_TYPE_2}) {
      Own(ibv_alloc_mw(adapter_.pd.get(), type), ibv_dealloc_mw, "a window");
    }
    mlx5dv_mkey_init_attr indirect = {adapter_.pd.get(), MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT, 4};
    Own(mlx5dv_create_mkey(&indirect), mlx5dv_destroy_mkey, "an indirect key");
  }

  void MakeQps() const {
    for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}) Start(Wanted(type));
    ibv_srq_init_attr shared = {nullptr, {kDepth, 1, 0}};
    const auto srq = Own(ibv_create_srq(adapter_.pd.get(), &shared), ibv_destroy_srq, "an SRQ");
    ibv_qp_init_attr_ex sharing = Wanted(IBV_QPT_RC);
    sharing.srq = srq.get();
    Start(sharing);
    MakeDc(*srq);
    MakeXrc();
  }

  void MakeRawQueues() const {
    if (!is_ethernet()) return;
    ibv_qp_init_attr_ex wanted = Wanted(IBV_QPT_RAW_PACKET);
    const auto qp = Own(ibv_create_qp_ex(context_, &wanted), ibv_destroy_qp, "a raw QP");
    Modify(*qp, IBV_QPS_INIT, IBV_QP_PORT);
    Modify(*qp, IBV_QPS_RTR, 0);
    Modify(*qp, IBV_QPS_RTS, 0);
  }

 private:
  static constexpr int kPlace = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
  static constexpr int kPeer = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  static constexpr int kRetries =
      IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

  bool is_ethernet() const { return port_.link_layer == IBV_LINK_LAYER_ETHERNET; }

  ibv_qp_init_attr_ex Wanted(ibv_qp_type type) const {
    ibv_qp_init_attr_ex wanted{};
    wanted.send_cq = wanted.recv_cq = cq_.get();
    wanted.cap = {kDepth, kDepth, 1, 1, 0};
    wanted.qp_type = type;
    wanted.comp_mask = IBV_QP_INIT_ATTR_PD;
    wanted.pd = adapter_.pd.get();
    return wanted;
  }

  void Modify(ibv_qp& qp, ibv_qp_state state, int mask) const {
    ibv_qp_attr to{};
    to.qp_state = state;
    to.port_num = 1;
    to.qp_access_flags = qp.qp_type == IBV_QPT_UC         ? IBV_ACCESS_REMOTE_WRITE
                         : qp.qp_type == IBV_QPT_XRC_SEND ? 0
                                                          : kAllAccess;
    to.qkey = 0x11111111;
    to.ah_attr = path_;
    to.path_mtu = port_.active_mtu;
    to.dest_qp_num = qp.qp_num;
    to.rq_psn = to.sq_psn = 1;
    to.max_dest_rd_atomic = to.max_rd_atomic = 16;
    to.min_rnr_timer = 12;
    to.timeout = 14;
    to.retry_cnt = to.rnr_retry = 7;
    Must(ibv_modify_qp(&qp, &to, IBV_QP_STATE | mask), "ibv_modify_qp");
  }

  // Connects the QP to itself.
  void Start(ibv_qp_init_attr_ex wanted) const {
    const auto qp = Own(ibv_create_qp_ex(context_, &wanted), ibv_destroy_qp, "a QP");
    const ibv_qp_type type = wanted.qp_type;
    const bool answers = type == IBV_QPT_RC || type == IBV_QPT_XRC_RECV;
    const bool retries = type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND;
    Modify(*qp, IBV_QPS_INIT, kPlace | (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
    Modify(*qp, IBV_QPS_RTR,
           (type == IBV_QPT_UD ? 0 : kPeer) |
               (answers ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0));
    Modify(*qp, IBV_QPS_RTS, IBV_QP_SQ_PSN | (retries ? kRetries : answers ? IBV_QP_TIMEOUT : 0));
  }

  void MakeDc(ibv_srq& srq) const {
    ibv_qp_init_attr_ex wanted = Wanted(IBV_QPT_DRIVER);
    mlx5dv_qp_init_attr dc{};
    dc.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC;
    dc.dc_init_attr.dc_type = MLX5DV_DCTYPE_DCI;
    wanted.cap.max_recv_wr = wanted.cap.max_recv_sge = 0;
    const auto initiator = Own(mlx5dv_create_qp(context_, &wanted, &dc), ibv_destroy_qp, "a DCI");
    Modify(*initiator, IBV_QPS_INIT, kPlace);
    Modify(*initiator, IBV_QPS_RTR, IBV_QP_PATH_MTU | IBV_QP_AV);
    Modify(*initiator, IBV_QPS_RTS, IBV_QP_SQ_PSN | kRetries);

    wanted.srq = &srq;
    dc.dc_init_attr.dc_type = MLX5DV_DCTYPE_DCT;
    dc.dc_init_attr.dct_access_key = kAccessKey;
    const auto target = Own(mlx5dv_create_qp(context_, &wanted, &dc), ibv_destroy_qp, "a DCT");
    Modify(*target, IBV_QPS_INIT, kPlace | IBV_QP_ACCESS_FLAGS);
    Modify(*target, IBV_QPS_RTR, IBV_QP_MIN_RNR_TIMER | IBV_QP_AV | IBV_QP_PATH_MTU);
  }

  void MakeXrc() const {
    ibv_xrcd_init_attr fresh = {IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};
    const auto domain = Own(ibv_open_xrcd(context_, &fresh), ibv_close_xrcd, "an XRC domain");
    ibv_srq_init_attr_ex shared{};
    shared.attr = {kDepth, 1, 0};
    shared.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD |
                       IBV_SRQ_INIT_ATTR_CQ;
    shared.srq_type = IBV_SRQT_XRC;
    shared.pd = adapter_.pd.get();
    shared.xrcd = domain.get();
    shared.cq = cq_.get();
    Own(ibv_create_srq_ex(context_, &shared), ibv_destroy_srq, "an XRC SRQ");

    ibv_qp_init_attr_ex initiator = Wanted(IBV_QPT_XRC_SEND), target{};
    initiator.recv_cq = nullptr;
    initiator.cap.max_recv_wr = initiator.cap.max_recv_sge = 0;
    Start(initiator);
    target.qp_type = IBV_QPT_XRC_RECV;
    target.comp_mask = IBV_QP_INIT_ATTR_XRCD;
    target.xrcd = domain.get();
    Start(target);
  }

  const Adapter adapter_;
  ibv_context* const context_ = adapter_.context.get();
  const std::shared_ptr<ibv_cq> cq_ = adapter_.MakeCq();
  ibv_port_attr port_{};
  ibv_ah_attr path_{};
};

}  // namespace
}  // namespace verbs

int main() {  // NOLINT(bugprone-exception-escape): what is thrown fails the test.
  const verbs::Objects objects;
  objects.MakeKeys();
  objects.MakeQps();
  objects.MakeRawQueues();
}
