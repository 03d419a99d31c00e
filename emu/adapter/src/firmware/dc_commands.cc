// Commands for DC targets.
#include "firmware/firmware.h"
#include "transport/dc_target.h"

namespace wick::emu::internal {
namespace {

using namespace fw;

DcTarget& FindTarget(const Firmware& firmware, const Call& call, u32 number) {
  const Qp& holder = call.Find(firmware.engine.objects.qps, number);
  Require(holder.dc_target != nullptr, CommandStatus::kBadResource, "%#x is a QP, not a DCT",
          number);
  return *holder.dc_target;
}

// What each of the target's responders starts from.
QpContext ResponderContext(const Firmware& firmware, const DctContext& target) {
  return QpContext()
      .set_st(ServiceType::kDct)
      .set_no_sq(true)
      .set_rq_type(ReceiveQueueType::kShared)
      .set_primary_address_path(AddressPath().set_pkey_index(target.pkey_index()))
      .set_mtu(target.mtu())
      .set_log_msg_max(firmware.caps.general.log_max_msg())
      .set_log_rra_max(firmware.caps.general.log_max_ra_res_dc())
      .set_user_index(target.user_index())
      .set_counter_set_id(target.counter_set_id())
      .set_rre(target.rre())
      .set_rwe(target.rwe())
      .set_rae(target.rae())
      .set_atomic_mode(target.atomic_mode())
      .set_min_rnr_nak(target.min_rnr_nak())
      .set_cs_res(target.cs_res());
}

void NewDct(Firmware& firmware, const CreateDct& in, CreateDct::Reply& out, Call& call) {
  Engine& engine = firmware.engine;
  const DctContext context =
      in.dctc().set_state(DctState::kActive).set_dc_access_key_violation_count(0);
  RequireParameter(context.port() == kOwnPort, "port is %d, but the function has only port 1",
                   context.port());
  RequireParameter(context.mtu() >= mad::kMtu256 && context.mtu() <= mad::kMtu4096,
                   "mtu %d is not 1 to 5", context.mtu());
  RequireParameter(context.cs_res() == 0 || context.cs_res() == kScatterReceive64,
                   "cs_res is not 0 or 2");
  RequireAtMost("pkey_index", context.pkey_index(),
                firmware.port.is_ethernet() ? 0 : kPkeyTableSize - 1);
  if (context.counter_set_id() != 0)
    call.Find(engine.objects.counter_sets, context.counter_set_id());
  QpResources uses;
  uses.pd = call.Use(engine.objects.pds, context.pd());
  uses.receive_cq = call.Use(engine.objects.cqs, context.cqn());
  uses.srq = call.Use(engine.objects.srqs, context.srqn_xrqn());
  RequireParameter(!uses.srq->xrcd, "srqn_xrqn names an XRC SRQ");
  RequireParameter(!uses.srq->tags, "tag matching is offered only on RC");
  Qp& holder =
      call.Add(engine.objects.qps,
               std::make_unique<Qp>(engine, ResponderContext(firmware, context), std::move(uses)),
               u64{1} << firmware.caps.general.log_max_qp());
  holder.Enter(QpState::kInit);
  holder.dc_target = std::make_unique<DcTarget>(engine, holder, context);
  out.set_dctn(holder.number);
}

void DrainTarget(Firmware& firmware, const DrainDct& in, DrainDct::Reply&, Call& call) {
  DcTarget& target = FindTarget(firmware, call, in.dctn());
  Require(target.context().state() == DctState::kActive, CommandStatus::kBadResourceState,
          "DCT %#x has been told to drain already", in.dctn());
  target.Drain();
}

void FreeDct(Firmware& firmware, const DestroyDct& in, DestroyDct::Reply&, Call& call) {
  Require(FindTarget(firmware, call, in.dctn()).context().state() == DctState::kDrained,
          CommandStatus::kBadResourceState, "DCT %#x must first be drained, by DRAIN_DCT",
          in.dctn());
  firmware.engine.RemoveQp(*firmware.engine.objects.qps.Find(in.dctn()));
}

void GetDct(Firmware& firmware, const QueryDct& in, QueryDct::Reply& out, Call& call) {
  out.set_dctc(FindTarget(firmware, call, in.dctn()).context());
}

void ArmTarget(Firmware& firmware, const ArmDct& in, ArmDct::Reply&, Call& call) {
  FindTarget(firmware, call, in.dctn()).ArmForKeyViolation();
}

constexpr Handler kDcHandlers[] = {
    Handle<CreateDct, NewDct>(When::kRunningAndCreates),
    Handle<DrainDct, DrainTarget>(),
    Handle<DestroyDct, FreeDct>(),
    Handle<QueryDct, GetDct>(),
    Handle<ArmDct, ArmTarget>(),
};

}  // namespace

std::span<const Handler> DcHandlers() { return kDcHandlers; }

}  // namespace wick::emu::internal
