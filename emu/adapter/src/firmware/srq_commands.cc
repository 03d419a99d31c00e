// Commands for shared receive queues: RMPs, XRC's, and XRQs, which match tags.
#include "firmware/firmware.h"
#include "firmware/ring_placement.h"

namespace wick::emu::internal {
namespace {

using namespace fw;

enum class Kind : u8 { kRmp, kXrc, kXrq };

std::unique_ptr<SharedReceiveQueue> MakeSrq(Firmware& firmware, const Call& call,
                                            const ReceiveQueue::Shape& shape, RingDescription ring,
                                            const RecordDescription& record) {
  RequireAtMost("the log of its size", shape.log_size, firmware.caps.general.log_max_srq_sz());
  RequireAtMost("its stride", 1U << shape.log_stride, firmware.caps.general.max_wqe_sz_rq());
  RequireParameter(shape.log_stride >= 4, "its stride is under 16 bytes");
  ring.bytes = u64{1} << (shape.log_size + shape.log_stride);
  return std::make_unique<SharedReceiveQueue>(firmware.core.dma,
                                              PlaceQueue(firmware, call, ring, record), shape);
}

// The entries of a bare cyclic queue start with their first buffer.
std::unique_ptr<SharedReceiveQueue> MakeSrq(Firmware& firmware, const Call& call,
                                            const WorkQueueContext& wq, bool is_bare) {
  RequireParameter(wq.wq_type() <= WorkQueueType::kCyclic && !wq.wq_signature(),
                   "striding and signed queues are not offered");
  const bool linked = wq.wq_type() == WorkQueueType::kLinkedList;
  auto srq =
      MakeSrq(firmware, call, {wq.log_wq_sz(), wq.log_wq_stride(), linked || !is_bare, linked},
              {0, wq.log_wq_pg_sz(), wq.page_offset(), wq.wq_umem_valid(), wq.wq_umem_id(),
               wq.wq_umem_offset()},
              {wq.dbr_addr(), 4, wq.dbr_umem_valid(), wq.dbr_umem_id()});
  srq->pd = call.Use(firmware.engine.objects.pds, wq.pd());
  srq->limit = wq.lwm();
  return srq;
}

SharedReceiveQueue& FindSrq(Firmware& firmware, const Call& call, u32 number, Kind wanted) {
  constexpr const char* kNames[] = {"an RMP", "an XRC SRQ", "an XRQ"};
  SharedReceiveQueue& srq = call.Find(firmware.engine.objects.srqs, number);
  const Kind kind = srq.xrcd ? Kind::kXrc : srq.tags ? Kind::kXrq : Kind::kRmp;
  Require(kind == wanted, CommandStatus::kBadResource, "SRQ %#x is %s, not %s", number,
          kNames[static_cast<u8>(kind)], kNames[static_cast<u8>(wanted)]);
  return srq;
}

void NewRmp(Firmware& firmware, const CreateRmp& in, CreateRmp::Reply& out, Call& call) {
  RequireParameter(in.ctx().state() == RmpState::kReady, "its state must be ready");
  auto srq = MakeSrq(firmware, call, in.ctx().wq(), in.ctx().basic_cyclic_rcv_wqe());
  srq->rmp_context = in.ctx();
  out.set_rmpn(call.Add(firmware.engine.objects.srqs, std::move(srq)).number);
}

void Arm(SharedReceiveQueue& srq, u16 limit) {
  RequireAtMost("lwm", limit, srq.queue.size());
  srq.limit = limit;
}

void ChangeRmp(Firmware& firmware, const ModifyRmp& in, ModifyRmp::Reply&, Call& call) {
  SharedReceiveQueue& srq = FindSrq(firmware, call, in.rmpn(), Kind::kRmp);
  RequireParameter(in.rmp_state() == RmpState::kReady && in.ctx().state() == RmpState::kReady,
                   "both its present and its next state must be ready");
  if (in.select_lwm()) Arm(srq, in.ctx().wq().lwm());
}

void GetRmp(Firmware& firmware, const QueryRmp& in, QueryRmp::Reply& out, Call& call) {
  const SharedReceiveQueue& srq = FindSrq(firmware, call, in.rmpn(), Kind::kRmp);
  RmpContext context = srq.rmp_context;
  out.set_ctx(context.set_wq(context.wq().set_lwm(srq.limit).set_hw_counter(srq.queue.consumed())));
}

void FreeRmp(Firmware& firmware, const DestroyRmp& in, DestroyRmp::Reply&, Call& call) {
  call.Destroy(firmware.engine.objects.srqs, FindSrq(firmware, call, in.rmpn(), Kind::kRmp).number);
}

void NewXrcSrq(Firmware& firmware, const CreateXrcSrq& in, CreateXrcSrq::Reply& out, Call& call) {
  Engine& engine = firmware.engine;
  const XrcSrqContext context = in.ctx();
  RequireParameter(!context.wq_signature(), "signed XRC SRQs are not offered");
  auto srq = MakeSrq(
      firmware, call,
      {context.log_xrc_srq_size(), static_cast<u8>(context.log_rq_stride() + 4), true, true},
      {0, context.log_page_size(), context.page_offset(), in.xrc_srq_umem_valid(),
       in.xrc_srq_umem_id(), in.xrc_srq_umem_offset()},
      {context.dbr_addr(), 4, context.dbr_umem_valid(), context.dbr_umem_id()});
  srq->pd = call.Use(engine.objects.pds, context.pd());
  srq->xrcd = call.Use(engine.objects.xrcds, context.xrcd());
  srq->cq = call.Use(engine.objects.cqs, context.cqn());
  srq->user_index = context.user_index();
  srq->limit = context.lwm();
  srq->xrc_context = context;
  out.set_xrc_srqn(call.Add(engine.objects.srqs, std::move(srq)).number);
}

void ArmXrc(Firmware& firmware, const ArmXrcSrq& in, ArmXrcSrq::Reply&, Call& call) {
  Arm(FindSrq(firmware, call, in.xrc_srqn(), Kind::kXrc), in.lwm());
}

void GetXrcSrq(Firmware& firmware, const QueryXrcSrq& in, QueryXrcSrq::Reply& out, Call& call) {
  const SharedReceiveQueue& srq = FindSrq(firmware, call, in.xrc_srqn(), Kind::kXrc);
  out.set_ctx(XrcSrqContext(srq.xrc_context).set_lwm(srq.limit).set_wqe_cnt(srq.queue.consumed()));
}

void FreeXrcSrq(Firmware& firmware, const DestroyXrcSrq& in, DestroyXrcSrq::Reply&, Call& call) {
  call.Destroy(firmware.engine.objects.srqs,
               FindSrq(firmware, call, in.xrc_srqn(), Kind::kXrc).number);
}

void NewXrq(Firmware& firmware, const CreateXrq& in, CreateXrq::Reply& out, Call& call) {
  const XrqContext context = in.ctx();
  const GeneralCaps& caps = firmware.caps.general;
  RequireParameter(context.topology() == kTagTopology, "only XRQs that match tags are offered");
  RequireAtMost("offload", context.offload(), caps.rndv_offload_rc() ? kRendezvousOffload : 0);
  RequireAtMost("log_matching_list_sz", context.log_matching_list_sz(),
                caps.log_tag_matching_list_sz());
  auto srq = MakeSrq(firmware, call, context.wq(), /*is_bare=*/false);
  srq->cq = call.Use(firmware.engine.objects.cqs, context.cqn());
  srq->user_index = context.user_index();
  srq->tags = std::make_unique<TagList>(context);
  out.set_xrqn(call.Add(firmware.engine.objects.srqs, std::move(srq)).number);
}

void ArmTagged(Firmware& firmware, const ArmXrq& in, ArmXrq::Reply&, Call& call) {
  Arm(FindSrq(firmware, call, in.xrqn(), Kind::kXrq), in.lwm());
}

void ArmAsLinux(Firmware& firmware, const ArmRq& in, ArmRq::Reply&, Call& call) {
  Require(in.op_mod() == kArmXrqByRq, CommandStatus::kBadOpcode,
          "only op_mod 2, for an XRQ, is offered");
  Arm(FindSrq(firmware, call, in.srq_number(), Kind::kXrq), in.lwm());
}

void GetXrq(Firmware& firmware, const QueryXrq& in, QueryXrq::Reply& out, Call& call) {
  const SharedReceiveQueue& srq = FindSrq(firmware, call, in.xrqn(), Kind::kXrq);
  XrqContext context = srq.tags->context();
  out.set_ctx(context.set_wq(context.wq().set_lwm(srq.limit).set_hw_counter(srq.queue.consumed())));
}

void FreeXrq(Firmware& firmware, const DestroyXrq& in, DestroyXrq::Reply&, Call& call) {
  call.Destroy(firmware.engine.objects.srqs, FindSrq(firmware, call, in.xrqn(), Kind::kXrq).number);
}

constexpr Handler kSrqHandlers[] = {
    Handle<CreateRmp, NewRmp>(When::kRunningAndCreates),
    Handle<ModifyRmp, ChangeRmp>(),
    Handle<QueryRmp, GetRmp>(),
    Handle<DestroyRmp, FreeRmp>(),
    Handle<CreateXrcSrq, NewXrcSrq>(When::kRunningAndCreates),
    Handle<ArmXrcSrq, ArmXrc>(),
    Handle<QueryXrcSrq, GetXrcSrq>(),
    Handle<DestroyXrcSrq, FreeXrcSrq>(),
    Handle<CreateXrq, NewXrq>(When::kRunningAndCreates),
    Handle<ArmXrq, ArmTagged>(),
    Handle<ArmRq, ArmAsLinux>(),
    Handle<QueryXrq, GetXrq>(),
    Handle<DestroyXrq, FreeXrq>(),
};

}  // namespace

std::span<const Handler> SrqHandlers() { return kSrqHandlers; }

}  // namespace wick::emu::internal
