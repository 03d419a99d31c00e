// Work requests. The ids of sends are even, and those of receives odd.
#include "differential/world.h"

namespace differential {
namespace {

Keyed& DrawKeyed(Call& call, const char* name, std::span<std::optional<Keyed>> places) {
  const size_t start = call.Below(places.size());
  for (size_t step = 0; step < places.size(); ++step) {
    const size_t index = (start + step) % places.size();
    if (std::optional<Keyed>& place = places[index]) {
      call.Show(name + std::to_string(index));
      return *place;
    }
  }
  throw Skipped{};
}

// A spoilt key has the wrong variant, or an index that no key has.
uint32_t DrawKey(Call& call, uint32_t right) {
  return right ^ static_cast<uint32_t>(call.OneOf("spoil", {0}, {0x80, 0x7ff00000}));
}

enum class Role { kSource, kTarget };

// Sources and targets lie apart, since an overlap has no defined result. Each crosses a page's end.
uint64_t DrawPlace(Call& call, const Keyed& range, Role role) {
  const bool is_target = role == Role::kTarget;
  if (!range.origin) return call.OneOf("at", {is_target ? 48 : 0});
  const int64_t usual = is_target ? 20'000 : 8000;
  const auto start = static_cast<int64_t>(range.address - *range.origin);
  return *range.origin +
         call.OneOf("at", {usual, usual + 16}, {start - 8, usual + 3, start + range.length - 4});
}

std::vector<ibv_sge> DrawPieces(World& world, Call& call, Role role,
                                std::initializer_list<int64_t> lengths) {
  std::vector<ibv_sge> pieces(call.OneOf("pieces", {1, 1, 2}, {0}));
  for (ibv_sge& piece : pieces) {
    Keyed& region = DrawKeyed(call, "key", world.regions);
    piece.addr = DrawPlace(call, region, role);
    call.Set(piece.length, "length", lengths, {0, 1, 4097});
    piece.lkey = DrawKey(call, region.lkey);
    region.is_a_target |= role == Role::kTarget;
  }
  // libmlx5 itself copies a short message out of its CQE, and crashes if the buffer is bad.
  const auto is_bad = [&](const ibv_sge& piece) {
    return piece.length < 8 ||
           piece.addr - reinterpret_cast<uintptr_t>(world.memory.at()) > World::kWritable - 64;
  };
  if (role == Role::kTarget && world.scatters_to_cqes &&
      (pieces.empty() || std::ranges::any_of(pieces, is_bad))) {
    throw Skipped{};
  }
  return pieces;
}

ibv_qp_state StateOf(Call& call, ibv_qp* qp) {
  ibv_qp_attr found{};
  ibv_qp_init_attr made{};
  verbs::Must(ibv_query_qp(qp, &found, IBV_QP_STATE, &made), "ibv_query_qp");
  call.Note("state", found.qp_state);
  return found.qp_state;
}

void PostReceive(World& world, Call& call) {
  std::vector<ibv_sge> pieces = DrawPieces(world, call, Role::kTarget, {3000, 3000, 100});
  ibv_recv_wr request = {0, nullptr, pieces.data(), static_cast<int>(pieces.size())},
              *refused = nullptr;
  ibv_srq* srq = world.srqs.AnyOrNone(call, 2);
  ibv_qp* qp = srq != nullptr ? nullptr : world.qps.AnyThat(call, [](ibv_qp* each) {
    return each->recv_cq != nullptr && each->srq == nullptr && each->qp_type != IBV_QPT_RAW_PACKET;
  });
  // A receive rings no doorbell, so when a failed QP flushes it is a matter of time.
  if (qp != nullptr && StateOf(call, qp) == IBV_QPS_ERR) return;
  for (int64_t left = call.OneOf("count", {1, 3}, {20}); left > 0; --left) {
    request.wr_id = 2 * ++world.requests + 1;
    if (!call.Check(srq != nullptr ? ibv_post_srq_recv(srq, &request, &refused)
                                   : ibv_post_recv(qp, &request, &refused))) {
      break;
    }
    if (qp != nullptr) world.observer.OnReceivePosted(*qp);
  }
}

ibv_qp* AnySender(World& world, Call& call) {
  return world.qps.AnyThat(call, [](ibv_qp* each) {
    return each->send_cq != nullptr && each->qp_type != IBV_QPT_RAW_PACKET &&
           (each->state == IBV_QPS_RTS || each->state == IBV_QPS_SQE || each->state == IBV_QPS_ERR);
  });
}

void Finish(World& world, Call& call, ibv_qp* qp, uint64_t id, int result) {
  if (!call.Check(result)) return;
  world.observer.AwaitSend(call, qp, id);
  world.observer.Observe(call);
  StateOf(call, qp);
}

void Post(World& world, Call& call, ibv_qp* qp, ibv_send_wr& request) {
  if (qp->qp_type == IBV_QPT_UD) {
    request.wr.ud.ah = world.ahs.Any(call);
    request.wr.ud.remote_qpn = world.OtherQp(call, qp)->qp_num;
    call.Set(request.wr.ud.remote_qkey, "qkey", {World::kQkey}, {7, 0x80000000});
  } else if (qp->qp_type == IBV_QPT_XRC_SEND) {
    ibv_srq* srq = world.srqs.AnyThat(
        call, [&](ibv_srq* each) { return std::ranges::count(world.xrc_srqs, each) != 0; });
    verbs::Must(ibv_get_srq_num(srq, &request.qp_type.xrc.remote_srqn), "ibv_get_srq_num");
  }
  request.wr_id = 2 * ++world.requests;
  ibv_send_wr* refused = nullptr;
  Finish(world, call, qp, request.wr_id, ibv_post_send(qp, &request, &refused));
}

const Keyed& DrawRemote(World& world, Call& call) {
  const bool has_window = std::ranges::any_of(world.windows, &std::optional<Keyed>::has_value);
  return call.Below(2) == 0 && has_window ? DrawKeyed(call, "window", world.windows)
                                          : DrawKeyed(call, "key", world.regions);
}

void Send(World& world, Call& call) {
  ibv_qp* qp = AnySender(world, call);
  ibv_send_wr request{};
  call.Set(request.opcode, "opcode", {IBV_WR_SEND, IBV_WR_SEND_WITH_IMM}, {IBV_WR_TSO, 77});
  call.Set(request.send_flags, "flags", {0, IBV_SEND_SOLICITED, IBV_SEND_FENCE},
           {IBV_SEND_IP_CSUM});
  request.imm_data = call.Below(1000);
  std::vector<ibv_sge> pieces;
  if (call.OneOf("inline", {0, 0, 0, 1}) != 0) {
    request.send_flags |= IBV_SEND_INLINE;
    pieces = {{reinterpret_cast<uintptr_t>(world.memory.at(77)), 0, 0}};
    call.Set(pieces[0].length, "length", {5, 40}, {0, 2000});
  } else {
    pieces = DrawPieces(world, call, Role::kSource, {8, 40, 500, 1400});
  }
  request.sg_list = pieces.data();
  request.num_sge = static_cast<int>(pieces.size());
  Post(world, call, qp, request);
}

void Access(World& world, Call& call) {
  ibv_qp* qp = AnySender(world, call);
  ibv_send_wr request{};
  call.Set(request.opcode, "opcode",
           {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ});
  const bool reads = request.opcode == IBV_WR_RDMA_READ;
  std::vector<ibv_sge> pieces =
      DrawPieces(world, call, reads ? Role::kTarget : Role::kSource, {8, 40, 1400});
  request.sg_list = pieces.data();
  request.num_sge = static_cast<int>(pieces.size());
  const Keyed& remote = DrawRemote(world, call);
  request.wr.rdma = {DrawPlace(call, remote, reads ? Role::kSource : Role::kTarget),
                     DrawKey(call, remote.rkey)};
  Post(world, call, qp, request);
}

void Atomic(World& world, Call& call) {
  ibv_qp* qp = AnySender(world, call);
  ibv_send_wr request{};
  call.Set(request.opcode, "opcode", {IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_FETCH_AND_ADD});
  std::vector<ibv_sge> pieces = DrawPieces(world, call, Role::kTarget, {8});
  request.sg_list = pieces.data();
  request.num_sge = static_cast<int>(pieces.size());
  const Keyed& remote = DrawRemote(world, call);
  request.wr.atomic = {DrawPlace(call, remote, Role::kSource), call.Below(1000), 7,
                       DrawKey(call, remote.rkey)};
  Post(world, call, qp, request);
}

void Bind(World& world, Call& call) {
  ibv_qp* qp = AnySender(world, call);
  ibv_mw* mw = world.mws.Any(call);
  ibv_mw_bind_info range{};
  range.mr = world.mrs.Any(call);
  const Keyed region = world.regions[world.mrs.IndexOf(range.mr)].value_or(Keyed{});
  range.addr = DrawPlace(call, region, Role::kSource);
  call.Set(range.length, "length", {15'000}, {0, 8, 1 << 20});
  call.Set(range.mw_access_flags, "access", {verbs::kAllAccess & ~IBV_ACCESS_LOCAL_WRITE},
           {0, 2, 4, 1 << 10});
  if (mw->type == IBV_MW_TYPE_1) {
    // libmlx5 would follow a null pointer to the request's address handle.
    if (qp->qp_type == IBV_QPT_UD) throw Skipped{};
    ibv_mw_bind request = {2 * ++world.requests, 0, range};
    Finish(world, call, qp, request.wr_id, ibv_bind_mw(qp, mw, &request));
  } else {
    ibv_send_wr request{};
    request.opcode = IBV_WR_BIND_MW;
    request.bind_mw = {mw, ibv_inc_rkey(mw->rkey), range};
    Post(world, call, qp, request);
    mw->rkey = request.bind_mw.rkey;
  }
  world.windows[world.mws.IndexOf(mw)] = {range.addr, static_cast<uint32_t>(range.length), 0,
                                          mw->rkey, region.origin};
}

void Invalidate(World& world, Call& call) {
  ibv_qp* qp = AnySender(world, call);
  ibv_send_wr request{};
  call.Set(request.opcode, "opcode", {IBV_WR_LOCAL_INV, IBV_WR_SEND_WITH_INV});
  const Keyed& target = call.IsOdd() ? DrawKeyed(call, "key", world.regions)
                                     : DrawKeyed(call, "window", world.windows);
  request.invalidate_rkey = DrawKey(call, target.rkey);
  Post(world, call, qp, request);
}

}  // namespace

std::vector<Kind> TrafficCalls() {
  return {{"post_recv", 12, PostReceive}, {"send", 10, Send},   {"access", 10, Access},
          {"atomic", 3, Atomic},          {"bind_mw", 5, Bind}, {"invalidate", 3, Invalidate}};
}

}  // namespace differential
