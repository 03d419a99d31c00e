#include "dc_target.h"

namespace wick::shim {
namespace {

constexpr uint32_t kTargetToInit =
    IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
constexpr uint32_t kTargetToRtr = IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER | IBV_QP_AV | IBV_QP_PATH_MTU;

void CreateTarget(Request& request, const ib_uverbs_modify_qp& in, QueuePair& qp) {
  Require(request.SizeOf(UVERBS_ATTR_UHW_OUT) >= offsetof(mlx5_ib_modify_qp_resp, ece_options),
          "the reply has no room");
  const auto context = fw::DctContext(*qp.dc_target)
                           .set_min_rnr_nak(in.min_rnr_timer)
                           .set_mtu(in.path_mtu)
                           .set_tclass(in.dest.traffic_class)
                           .set_flow_label(in.dest.flow_label)
                           .set_my_addr_index(in.dest.sgid_index)
                           .set_hop_limit(in.dest.hop_limit)
                           .set_eth_prio(qp.hca.port.is_ethernet() ? in.dest.sl & 7 : 0);
  qp.Enlist(Keep(CreateDcTarget(qp.hca.hardware, qp.uid, context), qp.object));
  request.DriverOut(mlx5_ib_modify_qp_resp{sizeof(mlx5_ib_modify_qp_resp), qp.number, 0, 0});
}

}  // namespace

void PrepareDcTarget(const mlx5_ib_create_qp& wanted, QueuePair& qp) {
  Require(qp.srq != nullptr, "a DC target needs an SRQ");
  const bool scatters =
      (wanted.flags & MLX5_QP_FLAG_SCATTER_CQE) != 0 && qp.receive_cq->entry_bytes == 128;
  qp.dc_target = fw::DctContext()
                     .set_pd(qp.pd->domain->number)
                     .set_srqn_xrqn(qp.srq->number)
                     .set_cqn(qp.receive_cq->number)
                     .set_dc_access_key(wanted.access_key)
                     .set_user_index(wanted.uidx)
                     .set_cs_res(scatters ? fw::kScatterReceive64 : 0);
}

void ModifyDcTarget(Request& request, const ib_uverbs_modify_qp& in, QueuePair& qp) {
  if (qp.state == IBV_QPS_RESET) {
    Require(
        in.qp_state == IBV_QPS_INIT && in.attr_mask == kTargetToInit && in.port_num == fw::kOwnPort,
        "from RESET, a DC target goes to INIT, with port 1, a P_Key index and access flags");
    SetRemoteRights(in.qp_access_flags, qp.dc_target->set_pkey_index(in.pkey_index));
  } else {
    Require(
        qp.state == IBV_QPS_INIT && in.qp_state == IBV_QPS_RTR && in.attr_mask == kTargetToRtr,
        "a DC target goes on only from INIT to RTR, with an address, a path MTU and an RNR timer");
    CreateTarget(request, in, qp);
  }
  qp.state = static_cast<ibv_qp_state>(in.qp_state);
}

void QueryDcTarget(const QueuePair& qp, uint32_t mask, ib_uverbs_query_qp_resp& out) {
  Require((mask & ~(kTargetToInit | kTargetToRtr)) == 0 && qp.state == IBV_QPS_RTR,
          "a DC target can be queried only in RTR, and for the attributes that it was given");
  const fw::DctContext context =
      qp.hca.Call(fw::QueryDct().set_uid(qp.uid).set_dctn(qp.number)).dctc();
  out.qp_state = out.cur_qp_state = IBV_QPS_RTR;
  out.qp_access_flags = RemoteRights(context);
  out.port_num = context.port();
  out.pkey_index = context.pkey_index();
  out.min_rnr_timer = context.min_rnr_nak();
  out.path_mtu = context.mtu();
  out.dest.traffic_class = context.tclass();
  out.dest.flow_label = context.flow_label();
  out.dest.sgid_index = context.my_addr_index();
  out.dest.hop_limit = context.hop_limit();
}

}  // namespace wick::shim
