// Verbs for shared receive queues: plain ones, XRC's, and those that match tags.
#include "wick/internal/uverbs/hooks.h"
#include "wick/internal/uverbs/xrc.h"

namespace wick::shim {
namespace {

internal::SrqShape::Tags TagsOf(const Request& request, uint32_t user_index, Srq& srq) {
  Require(request.hca.caps().tag_matching(), EOPNOTSUPP,
          "the adapter matches no tags on this kind of port");
  const auto tags = request.In<uint32_t>(UVERBS_ATTR_CREATE_SRQ_MAX_NUM_TAGS);
  const uint32_t most = request.hca.info().max_tags;
  Require(tags != 0 && tags <= most, "max_num_tags must be from 1 to %d", most);
  srq.cq = request.ObjectIn<Cq>(UVERBS_ATTR_CREATE_SRQ_CQ_HANDLE);
  srq.matches_tags = true;
  return {tags, srq.cq->number, user_index};
}

void NewSrq(Request& request) {
  Hca& hca = request.hca;
  const auto type = request.In<uint64_t>(UVERBS_ATTR_CREATE_SRQ_TYPE);
  Require(type <= IB_UVERBS_SRQT_TM, "SRQ type %d is unknown", type);
  const auto wanted = request.DriverIn<mlx5_ib_create_srq>(offsetof(mlx5_ib_create_srq, uidx));
  const auto depth = request.In<uint32_t>(UVERBS_ATTR_CREATE_SRQ_MAX_WR);
  const auto sges = request.In<uint32_t>(UVERBS_ATTR_CREATE_SRQ_MAX_SGE);
  Require(wanted.flags == 0 && depth <= hca.info().max_srq_depth &&
              sges < hca.info().max_receive_wqe_bytes / fw::kSegmentBytes,
          "an SRQ has no flags, at most %d entries, and at most %d SGEs", hca.info().max_srq_depth,
          hca.info().max_receive_wqe_bytes / fw::kSegmentBytes - 1);
  const uint32_t entries = std::bit_ceil(depth + 1);
  const uint32_t stride = std::bit_ceil((std::max(sges, 1U) + 1) * fw::kSegmentBytes);

  const auto srq = std::make_shared<Srq>(hca);
  srq->pd = request.ObjectIn<Pd>(UVERBS_ATTR_CREATE_SRQ_PD_HANDLE);
  srq->events = request.AsyncNotifier(UVERBS_ATTR_CREATE_SRQ_EVENT_FD,
                                      request.In<uint64_t>(UVERBS_ATTR_CREATE_SRQ_USER_HANDLE));
  srq->max_wr = entries - 1;
  srq->max_sge = sges;
  srq->memory = {hca.Pin(wanted.buf_addr, size_t{entries} * stride, fw::kBlockBytes),
                 hca.PinRecord(wanted.db_addr, /*words=*/1)};
  internal::SrqShape shape = {srq->pd->domain->number, entries, stride};
  if (type == IB_UVERBS_SRQT_XRC) {
    srq->xrcd = request.ObjectIn<Xrcd>(UVERBS_ATTR_CREATE_SRQ_XRCD_HANDLE);
    srq->cq = request.ObjectIn<Cq>(UVERBS_ATTR_CREATE_SRQ_CQ_HANDLE);
    shape.xrc = {srq->xrcd->domain->number, srq->cq->number, wanted.uidx};
  } else {
    srq->uid = request.context.uid;
    if (type == IB_UVERBS_SRQT_TM) shape.tags = TagsOf(request, wanted.uidx, *srq);
  }
  // As in Linux, the limit that is given at creation arms nothing.
  srq->number = Keep(CreateSrqAt(hca.hardware, srq->uid, srq->memory.place(), shape), srq->object);
  hca.srqs[srq->number] = srq.get();

  request.SetValue(UVERBS_ATTR_CREATE_SRQ_HANDLE, request.Add(srq));
  request.Out(UVERBS_ATTR_CREATE_SRQ_RESP_MAX_WR, srq->max_wr);
  request.Out(UVERBS_ATTR_CREATE_SRQ_RESP_MAX_SGE, srq->max_sge);
  request.OutPart(UVERBS_ATTR_CREATE_SRQ_RESP_SRQ_NUM, fw::AsBytes(srq->number));
  request.DriverOut(mlx5_ib_create_srq_resp{srq->number, 0});
  if (srq->matches_tags)
    HookTagList(request, request.In<uint64_t>(UVERBS_ATTR_CREATE_SRQ_USER_HANDLE), *srq);
}

void FreeSrq(Request& request) {
  Require(request.SizeOf(UVERBS_ATTR_DESTROY_SRQ_RESP) >= sizeof(ib_uverbs_destroy_srq_resp),
          "the reply has no room");
  const auto srq = request.Remove<Srq>(request.Value(UVERBS_ATTR_DESTROY_SRQ_HANDLE));
  request.Out(UVERBS_ATTR_DESTROY_SRQ_RESP, ib_uverbs_destroy_srq_resp{srq->events.Close()});
}

void ChangeSrq(Request& request, const ib_uverbs_modify_srq& in, NoReply&) {
  const std::shared_ptr<Srq> srq = request.Find<Srq>(in.srq_handle);
  Require((in.attr_mask & IBV_SRQ_MAX_WR) == 0, "mlx5 adapters cannot resize an SRQ");
  if ((in.attr_mask & IBV_SRQ_LIMIT) == 0) return;
  Require(in.srq_limit <= srq->max_wr, "the limit is above the SRQ's depth of %d", srq->max_wr);
  if (srq->xrcd) {
    request.hca.Call(internal::ArmXrcSrq(srq->number, in.srq_limit));
  } else if (srq->matches_tags) {
    request.hca.Call(fw::ArmXrq().set_uid(srq->uid).set_xrqn(srq->number).set_lwm(in.srq_limit));
  } else {
    request.hca.Call(internal::ArmRmp(srq->number, in.srq_limit).set_uid(srq->uid));
  }
}

void QuerySrq(Request& request, const ib_uverbs_query_srq& in, ib_uverbs_query_srq_resp& out) {
  const std::shared_ptr<Srq> srq = request.Find<Srq>(in.srq_handle);
  const Hca& hca = request.hca;
  out.max_wr = srq->max_wr;
  out.max_sge = srq->max_sge;
  out.srq_limit = srq->xrcd ? hca.Call(fw::QueryXrcSrq().set_xrc_srqn(srq->number)).ctx().lwm()
                  : srq->matches_tags
                      ? hca.Call(fw::QueryXrq().set_xrqn(srq->number)).ctx().wq().lwm()
                      : hca.Call(fw::QueryRmp().set_rmpn(srq->number)).ctx().wq().lwm();
}

constexpr Method kSrqMethods[] = {
    {UVERBS_OBJECT_SRQ,
     UVERBS_METHOD_SRQ_CREATE,
     {.core = UVERBS_ATTR_CREATE_SRQ_RESP_SRQ_NUM + 1, .driver = 2},
     NewSrq},
    {UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_DESTROY, {.core = 2}, FreeSrq, Needs::kContext},
};

constexpr Command kSrqCommands[] = {
    Handle<ChangeSrq>(IB_USER_VERBS_CMD_MODIFY_SRQ),
    Handle<QuerySrq>(IB_USER_VERBS_CMD_QUERY_SRQ),
};

}  // namespace

Srq::~Srq() {
  if (object) hca.srqs.erase(number);
}

void Srq::OnEvent(const fw::Eqe& event) {
  events.Send(event.type() == fw::EventType::kSrqLimit ? IBV_EVENT_SRQ_LIMIT_REACHED
                                                       : IBV_EVENT_SRQ_ERR);
}

Verbs SrqVerbs() { return {kSrqMethods, kSrqCommands}; }

}  // namespace wick::shim
