// QPs, their states, and their places in multicast groups and flows.
#include "differential/world.h"

namespace differential {
namespace {

void Create(World& world, Call& call, ibv_qp_type type) {
  ibv_qp*& qp = world.qps.Vacant(call);
  ibv_qp_init_attr_ex wanted{};
  wanted.qp_type = type;
  wanted.sq_sig_all = 1;
  if (type == IBV_QPT_XRC_RECV) {
    wanted.comp_mask = IBV_QP_INIT_ATTR_XRCD;
    wanted.xrcd = world.xrcds.Any(call);
  } else {
    wanted.comp_mask = IBV_QP_INIT_ATTR_PD;
    wanted.pd = world.pds.Any(call);
    wanted.send_cq = world.RoomyCq(call);
    call.Set(wanted.cap.max_send_wr, "sends", {4, 8}, {0, 1 << 20});
    call.Set(wanted.cap.max_send_sge, "send-pieces", {2, 3}, {0, 30, 31});
    call.Set(wanted.cap.max_inline_data, "inline", {0, 64}, {828, 5000});
  }
  if (type != IBV_QPT_XRC_SEND && type != IBV_QPT_XRC_RECV) {
    wanted.recv_cq = world.RoomyCq(call);
    wanted.srq = world.srqs.AnyOrNone(call, 2);
    call.Set(wanted.cap.max_recv_wr, "receives", {4, 8}, {0, 1 << 20});
    call.Set(wanted.cap.max_recv_sge, "receive-pieces", {2, 3}, {0, 32, 33});
  }
  call.Set(wanted.create_flags, "flags", {0}, {1 << 1, 1 << 8, 1 << 9, 1 << 11, 1 << 20});
  if (wanted.create_flags != 0) wanted.comp_mask |= IBV_QP_INIT_ATTR_CREATE_FLAGS;
  qp = call.Check(ibv_create_qp_ex(world.context(), &wanted));
  if (qp == nullptr) return;
  world.observer.OnEmptied(*qp);
  call.Note("sends", wanted.cap.max_send_wr);
  call.Note("receives", wanted.cap.max_recv_wr);
}

template <ibv_qp_type kType>
void CreateOfType(World& world, Call& call) {
  Create(world, call, kType);
}

int ToInit(const ibv_qp& qp, Call& call, ibv_qp_attr& to) {
  call.Set(to.port_num, "port", {1}, {0, 2});
  if (qp.qp_type == IBV_QPT_RAW_PACKET) return IBV_QP_PORT;
  call.Set(to.pkey_index, "pkey", {0}, {1, 128, 5000});
  to.qkey = World::kQkey;
  if (qp.qp_type == IBV_QPT_UD) return IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY;
  call.Set(to.qp_access_flags, "access", {verbs::kAllAccess}, {0, 2, 4, 8, 1 << 10});
  return IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS;
}

int ToRtr(World& world, const ibv_qp& qp, const ibv_qp& peer, Call& call, ibv_qp_attr& to) {
  if (qp.qp_type == IBV_QPT_UD || qp.qp_type == IBV_QPT_RAW_PACKET) return 0;
  constexpr int kPath = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  to.ah_attr = world.DrawAddress(call);
  to.dest_qp_num = peer.qp_num;
  call.Set(to.path_mtu, "mtu", {IBV_MTU_1024}, {0, IBV_MTU_256, IBV_MTU_4096, 6});
  call.Set(to.rq_psn, "psn", {0xfffffe}, {5, 1 << 24});
  if (qp.qp_type == IBV_QPT_UC || qp.qp_type == IBV_QPT_XRC_SEND) return kPath;
  call.Set(to.max_dest_rd_atomic, "responses", {1, 16}, {0, 3, 17, 255});
  call.Set(to.min_rnr_timer, "rnr-timer", {1}, {2, 33});
  return kPath | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
}

// Each choice gives up soon on a peer that does not answer.
int ToRts(const ibv_qp& qp, Call& call, ibv_qp_attr& to) {
  if (qp.qp_type == IBV_QPT_RAW_PACKET) return 0;
  call.Set(to.sq_psn, "psn", {0xfffffe}, {5, 1 << 24});
  if (qp.qp_type == IBV_QPT_UD || qp.qp_type == IBV_QPT_UC) return IBV_QP_SQ_PSN;
  call.Set(to.timeout, "timeout", {8}, {9, 32 + 8});
  if (qp.qp_type == IBV_QPT_XRC_RECV) return IBV_QP_SQ_PSN | IBV_QP_TIMEOUT;
  call.Set(to.retry_cnt, "retries", {0}, {1, 8});
  call.Set(to.rnr_retry, "rnr-retries", {0, 1}, {8});
  call.Set(to.max_rd_atomic, "reads", {1, 16}, {3, 17, 255});
  return IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
         IBV_QP_MAX_QP_RD_ATOMIC;
}

// Every field has a harmless value, in case an odd mask names it.
bool Move(World& world, Call& call, ibv_qp* qp, const ibv_qp& peer, ibv_qp_state state) {
  ibv_qp_attr to{};
  Call usual(0, UINT32_MAX);
  const ibv_qp model = [] {
    ibv_qp rc{};
    rc.qp_type = IBV_QPT_RC;
    return rc;
  }();
  ToInit(model, usual, to);
  ToRtr(world, model, peer, usual, to);
  ToRts(model, usual, to);
  to.alt_ah_attr = to.ah_attr;
  to.alt_port_num = 1;
  to.alt_timeout = to.timeout;
  to.cur_qp_state = qp->state;
  to.qp_state = state;

  call.Show("to=" + std::to_string(state));
  int mask = IBV_QP_STATE;
  if (state == IBV_QPS_INIT) mask |= ToInit(*qp, call, to);
  if (state == IBV_QPS_RTR) mask |= ToRtr(world, *qp, peer, call, to);
  if (state == IBV_QPS_RTS && qp->state == IBV_QPS_RTR) mask |= ToRts(*qp, call, to);
  if (call.IsOdd()) {
    const int flipped = 1 << call.Below(26);
    call.Show("flip=" + std::to_string(flipped));
    mask ^= flipped;
  }
  if (!call.Check(ibv_modify_qp(qp, &to, mask))) return false;
  if (qp->state == IBV_QPS_RESET) world.observer.OnEmptied(*qp);
  return true;
}

void Modify(World& world, Call& call) {
  ibv_qp* qp = world.qps.Any(call);
  const ibv_qp* peer = world.OtherQp(call, qp);
  const int64_t next = std::min<int>(qp->state + 1, IBV_QPS_RTS);
  const int64_t state =
      call.OneOf("state", {next, next, next, IBV_QPS_RESET, IBV_QPS_ERR},
                 {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_SQD, IBV_QPS_SQE, 7});
  Move(world, call, qp, *peer, static_cast<ibv_qp_state>(state));
  world.observer.Observe(call);
}

void Connect(World& world, Call& call) {
  ibv_qp* one = world.qps.Any(call);
  const ibv_qp_type type = one->qp_type == IBV_QPT_XRC_SEND   ? IBV_QPT_XRC_RECV
                           : one->qp_type == IBV_QPT_XRC_RECV ? IBV_QPT_XRC_SEND
                                                              : one->qp_type;
  const auto fits = [&](ibv_qp* each) { return each != one && each->qp_type == type; };
  ibv_qp* other = type == IBV_QPT_RAW_PACKET ? one : world.qps.AnyThat(call, fits);
  // Both ends draw the same arguments, so that they usually agree.
  const uint32_t seed = call.Below(UINT32_MAX);
  const uint32_t odd_one_in = call.IsOdd() ? 20 : UINT32_MAX;
  for (const auto& [qp, peer] : {std::pair(one, other), std::pair(other, one)}) {
    Call end(seed, odd_one_in);
    for (const ibv_qp_state state : {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
      if (state == IBV_QPS_RESET && qp->state == IBV_QPS_RESET) continue;
      if (!Move(world, end, qp, *peer, state)) break;
    }
    call.Absorb(end, qp == one);
    if (one == other) break;
  }
}

void Query(World& world, Call& call) {
  ibv_qp* qp = world.qps.Any(call);
  ibv_qp_attr found{};
  ibv_qp_init_attr made{};
  if (!call.Check(ibv_query_qp(qp, &found, IBV_QP_STATE | IBV_QP_AV | IBV_QP_CAP, &made))) return;
  NoteAttributes(call, found);
  call.Note("send-psn", found.sq_psn);
  call.Note("receive-psn", found.rq_psn);
  call.Note("signal-all", made.sq_sig_all);
}

void ChangeGroup(World& world, Call& call) {
  ibv_qp* qp = world.qps.Any(call);
  ibv_gid group{};
  call.Set(group.raw[0], "prefix", {0xff}, {0xfe});
  call.Set(group.raw[15], "group", {1, 2});
  const auto lid = static_cast<uint16_t>(call.OneOf("lid", {0xc001}, {0, 0xc002, 0xffff}));
  const auto change = call.OneOf("attach", {0, 1, 1}) != 0 ? ibv_attach_mcast : ibv_detach_mcast;
  call.Check(change(qp, &group, lid));
}

void CreateFlow(World& world, Call& call) {
  ibv_flow*& flow = world.flows.Vacant(call);
  ibv_qp* qp = world.qps.Any(call);
  struct {
    ibv_flow_attr head;
    ibv_flow_spec_eth ethernet;
  } rule{};
  rule.head.size = sizeof(rule);
  call.Set(rule.head.type, "type", {IBV_FLOW_ATTR_NORMAL}, {1, 2, 3, 4});
  call.Set(rule.head.priority, "priority", {0, 1}, {7, 1000});
  call.Set(rule.head.num_of_specs, "specs", {1}, {0});
  call.Set(rule.head.port, "port", {1}, {0, 2});
  call.Set(rule.head.flags, "flags", {0}, {1, 2, 64});
  rule.ethernet.type = IBV_FLOW_SPEC_ETH;
  rule.ethernet.size = sizeof(rule.ethernet);
  rule.ethernet.val.ether_type = htobe16(0x88b5);
  rule.ethernet.mask.ether_type = 0xffff;
  flow = call.Check(ibv_create_flow(qp, &rule.head));
}

}  // namespace

void NoteAttributes(Call& call, const ibv_qp_attr& found) {
  call.Note("state", found.qp_state);
  call.Note("mtu", found.path_mtu);
  call.Note("migration", found.path_mig_state);
  call.Note("qkey", found.qkey);
  call.Note("access", found.qp_access_flags);
  call.Note("pkey", found.pkey_index);
  call.Note("port", found.port_num);
  call.Note("reads", found.max_rd_atomic);
  call.Note("responses", found.max_dest_rd_atomic);
  call.Note("rnr-timer", found.min_rnr_timer);
  call.Note("timeout", found.timeout);
  call.Note("retries", found.retry_cnt);
  call.Note("rnr-retries", found.rnr_retry);
  call.Note("receives", found.cap.max_recv_wr);
  call.Note("dlid", found.ah_attr.dlid);
  call.Note("sl", found.ah_attr.sl);
  call.Note("rate", found.ah_attr.static_rate);
  call.Note("global", found.ah_attr.is_global);
  call.Note("gid", found.ah_attr.grh.sgid_index);
  call.Note("hops", found.ah_attr.grh.hop_limit);
  call.Note("class", found.ah_attr.grh.traffic_class);
}

std::vector<Kind> QpCalls() {
  return {
      {"create_rc", 2, CreateOfType<IBV_QPT_RC>},
      {"create_uc", 1, CreateOfType<IBV_QPT_UC>},
      {"create_ud", 1, CreateOfType<IBV_QPT_UD>},
      {"create_raw", 1, CreateOfType<IBV_QPT_RAW_PACKET>},
      {"create_xrc_send", 1, CreateOfType<IBV_QPT_XRC_SEND>},
      {"create_xrc_recv", 1, CreateOfType<IBV_QPT_XRC_RECV>},
      {"modify_qp", 8, Modify},
      {"connect", 6, Connect},
      {"query_qp", 4, Query},
      {"destroy_qp", 2,
       [](World& world, Call& call) { world.qps.DestroyAny(call, ibv_destroy_qp); }},
      {"multicast", 2, ChangeGroup},
      {"create_flow", 1, CreateFlow},
      {"destroy_flow", 1,
       [](World& world, Call& call) { world.flows.DestroyAny(call, ibv_destroy_flow); }},
  };
}

}  // namespace differential
