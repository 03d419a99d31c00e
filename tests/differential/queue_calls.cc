// The port's tables, and the objects that QPs stand on: channels, CQs, SRQs, XRC domains, address
// handles and work queues.
#include <fcntl.h>

#include "differential/world.h"

namespace differential {
namespace {

void QueryPort(World& world, Call& call) {
  const auto port = static_cast<uint8_t>(call.OneOf("port", {1}, {0, 2}));
  const int index =
      static_cast<int>(call.OneOf("index", {0, 1, 3}, {7, 8, 127, 128, 255, 256, -1}));
  if (ibv_port_attr found{}; call.Check(ibv_query_port(world.context(), port, &found))) {
    for (const int64_t value : std::initializer_list<int64_t>{
             found.state, found.max_mtu, found.active_mtu, found.gid_tbl_len, found.port_cap_flags,
             found.max_msg_sz, found.pkey_tbl_len, found.lid, found.sm_lid, found.max_vl_num,
             found.subnet_timeout, found.active_width, found.active_speed, found.phys_state,
             found.flags}) {
      call.Note(std::to_string(value));
    }
  }
  if (ibv_gid_entry found{};
      call.Check(ibv_query_gid_ex(world.context(), port, index, &found, 0))) {
    call.Note("type", found.gid_type);
    call.Note("gid", static_cast<int64_t>(be64toh(found.gid.global.interface_id)));
  }
  if (__be16 found = 0; call.Check(ibv_query_pkey(world.context(), port, index, &found))) {
    call.Note("pkey", be16toh(found));
  }
}

void CreateChannel(World& world, Call& call) {
  ibv_comp_channel*& channel = world.channels.Vacant(call);
  channel = call.Check(ibv_create_comp_channel(world.context()));
}

void CreateCq(World& world, Call& call) {
  ibv_cq*& cq = world.cqs.Vacant(call);
  ibv_comp_channel* channel = world.channels.AnyOrNone(call, 1);
  const int size =
      static_cast<int>(call.OneOf("size", {World::kRoomyCq, 300}, {0, 1, 64, 1 << 25}));
  const int vector = static_cast<int>(call.OneOf("vector", {0}, {-1, 1000}));
  cq = call.Check(ibv_create_cq(world.context(), size, nullptr, channel, vector));
  if (cq != nullptr) call.Note("size", cq->cqe);
}

void ResizeCq(World& world, Call& call) {
  ibv_cq* cq = world.cqs.Any(call);
  call.Check(ibv_resize_cq(
      cq, static_cast<int>(call.OneOf("size", {World::kRoomyCq, 600}, {-1, 1 << 25}))));
  call.Note("size", cq->cqe);
}

// It turns moderation off again, since moderation would make events depend on timing.
void ModerateCq(World& world, Call& call) {
  ibv_cq* cq = world.cqs.Any(call);
  ibv_modify_cq_attr change{};
  call.Set(change.attr_mask, "mask", {IBV_CQ_ATTR_MODERATE}, {0, 2});
  call.Set(change.moderate.cq_count, "count", {1, 0xffff});
  call.Set(change.moderate.cq_period, "period", {1, 0xfff}, {0x1000});
  call.Check(ibv_modify_cq(cq, &change));
  change = {IBV_CQ_ATTR_MODERATE, {}};
  call.Check(ibv_modify_cq(cq, &change));
}

void ArmCq(World& world, Call& call) {
  ibv_cq* cq = world.cqs.Any(call);
  call.Check(ibv_req_notify_cq(cq, static_cast<int>(call.OneOf("solicited", {0, 1}))));
}

void OpenXrcd(World& world, Call& call) {
  ibv_xrcd*& xrcd = world.xrcds.Vacant(call);
  ibv_xrcd_init_attr wanted = {IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, 0, 0};
  call.Set(wanted.fd, "fd", {-1}, {999});
  call.Set(wanted.oflags, "flags", {O_CREAT}, {0, O_CREAT | O_EXCL});
  xrcd = call.Check(ibv_open_xrcd(world.context(), &wanted));
}

void CreateSrq(World& world, Call& call) {
  ibv_srq*& srq = world.srqs.Vacant(call);
  ibv_srq_init_attr_ex wanted{};
  wanted.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD;
  wanted.pd = world.pds.Any(call);
  wanted.xrcd = world.xrcds.AnyOrNone(call, 1);
  if (wanted.xrcd != nullptr) {
    wanted.comp_mask |= IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
    wanted.srq_type = IBV_SRQT_XRC;
    wanted.cq = world.RoomyCq(call);
  }
  call.Set(wanted.attr.max_wr, "requests", {4, 7}, {0, 1 << 20});
  call.Set(wanted.attr.max_sge, "pieces", {2, 3}, {0, 31, 100});
  call.Set(wanted.attr.srq_limit, "limit", {0}, {1, 1000});
  srq = call.Check(ibv_create_srq_ex(world.context(), &wanted));
  if (srq == nullptr) return;
  call.Note("requests", wanted.attr.max_wr);
  call.Note("pieces", wanted.attr.max_sge);
  std::erase(world.xrc_srqs, srq);
  if (wanted.xrcd != nullptr) world.xrc_srqs.push_back(srq);
}

void ModifySrq(World& world, Call& call) {
  ibv_srq* srq = world.srqs.Any(call);
  ibv_srq_attr change = {8, 0, 0};
  call.Set(change.srq_limit, "limit", {1, 3}, {0, 7, 8, 1 << 16});
  call.Check(ibv_modify_srq(
      srq, &change, static_cast<int>(call.OneOf("mask", {IBV_SRQ_LIMIT}, {0, IBV_SRQ_MAX_WR, 4}))));
  world.observer.Observe(call);
  if (!call.Check(ibv_query_srq(srq, &change))) return;
  call.Note("requests", change.max_wr);
  call.Note("pieces", change.max_sge);
  call.Note("limit", change.srq_limit);
}

void CreateAh(World& world, Call& call) {
  ibv_ah*& ah = world.ahs.Vacant(call);
  ibv_pd* pd = world.pds.Any(call);
  ibv_ah_attr address = world.DrawAddress(call);
  ah = call.Check(ibv_create_ah(pd, &address));
}

void CreateWq(World& world, Call& call) {
  ibv_wq*& wq = world.wqs.Vacant(call);
  ibv_wq_init_attr wanted{};
  wanted.pd = world.pds.Any(call);
  wanted.cq = world.RoomyCq(call);
  call.Set(wanted.max_wr, "requests", {4}, {0, 1 << 20});
  call.Set(wanted.max_sge, "pieces", {1}, {0, 100});
  wanted.comp_mask = IBV_WQ_INIT_ATTR_FLAGS;
  call.Set(wanted.create_flags, "flags", {0, 1, 2}, {4, 8, 64});
  wq = call.Check(ibv_create_wq(world.context(), &wanted));
}

void ModifyWq(World& world, Call& call) {
  ibv_wq* wq = world.wqs.Any(call);
  ibv_wq_attr change{};
  call.Set(change.attr_mask, "mask", {IBV_WQ_ATTR_STATE}, {0, 3, 4, 5});
  // After refusing any other state, Linux keeps the queue locked for good.
  call.Set(change.wq_state, "state", {IBV_WQS_RESET, IBV_WQS_RDY, IBV_WQS_ERR});
  call.Set(change.flags_mask, "flags", {0, 1}, {2, 8});
  change.flags = change.flags_mask;
  call.Check(ibv_modify_wq(wq, &change));
}

void CreateTable(World& world, Call& call) {
  ibv_rwq_ind_table*& table = world.tables.Vacant(call);
  ibv_wq* wqs[] = {world.wqs.Any(call), world.wqs.Any(call)};
  ibv_rwq_ind_table_init_attr wanted = {static_cast<uint32_t>(call.OneOf("log", {0, 1})), wqs, 0};
  table = call.Check(ibv_create_rwq_ind_table(world.context(), &wanted));
}

}  // namespace

std::vector<Kind> QueueCalls() {
  return {
      {"query_port", 1, QueryPort},
      {"create_channel", 1, CreateChannel},
      {"destroy_channel", 1,
       [](World& world, Call& call) { world.channels.DestroyAny(call, ibv_destroy_comp_channel); }},
      {"create_cq", 2, CreateCq},
      {"resize_cq", 1, ResizeCq},
      {"modify_cq", 1, ModerateCq},
      {"arm_cq", 3, ArmCq},
      {"destroy_cq", 1,
       [](World& world, Call& call) { world.cqs.DestroyAny(call, ibv_destroy_cq); }},
      {"open_xrcd", 1, OpenXrcd},
      {"close_xrcd", 1,
       [](World& world, Call& call) { world.xrcds.DestroyAny(call, ibv_close_xrcd); }},
      {"create_srq", 2, CreateSrq},
      {"modify_srq", 2, ModifySrq},
      {"destroy_srq", 1,
       [](World& world, Call& call) { world.srqs.DestroyAny(call, ibv_destroy_srq); }},
      {"create_ah", 2, CreateAh},
      {"destroy_ah", 1,
       [](World& world, Call& call) { world.ahs.DestroyAny(call, ibv_destroy_ah); }},
      {"create_wq", 1, CreateWq},
      {"modify_wq", 1, ModifyWq},
      {"destroy_wq", 1,
       [](World& world, Call& call) { world.wqs.DestroyAny(call, ibv_destroy_wq); }},
      {"create_table", 1, CreateTable},
      {"destroy_table", 1,
       [](World& world, Call& call) { world.tables.DestroyAny(call, ibv_destroy_rwq_ind_table); }},
  };
}

}  // namespace differential
