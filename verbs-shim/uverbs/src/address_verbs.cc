// Verbs for address handles and multicast groups.
#include "wick/internal/uverbs/request.h"
#include "wick/mad.h"

namespace wick::shim {
namespace {

// libmlx5 builds the address vector itself, and asks only for RoCE's MAC address.
void NewAh(Request& request, const ib_uverbs_create_ah& in, ib_uverbs_create_ah_resp& out) {
  const auto ah = std::make_shared<Ah>(request.hca);
  ah->pd = request.Find<Pd>(in.pd_handle);
  mlx5_ib_create_ah_resp driver{};
  driver.response_length = sizeof(driver);
  fw::Store(driver.dmac, request.hca.port.Resolve(in.attr, 0).rmac());
  out.ah_handle = request.Add(ah);
  request.DriverOut(driver);
}

void FreeAh(Request& request, const ib_uverbs_destroy_ah& in, NoReply&) {
  request.Remove<Ah>(in.ah_handle);
}

void Attach(Request& request, const ib_uverbs_attach_mcast& in, NoReply&) {
  constexpr uint16_t kFirstMulticastLid = 0xc000;
  QueuePair& qp = *request.Find<Qp>(in.qp_handle)->pair;
  const auto gid = fw::Load<Gid>(in.gid);
  const bool lid_fits = request.hca.port.is_ethernet() ||
                        (in.mlid >= kFirstMulticastLid && in.mlid != internal::mad::kPermissiveLid);
  Require(qp.type == IB_UVERBS_QPT_UD && internal::IsGroup(gid) && lid_fits,
          "attaching needs a UD QP, a multicast GID and, on InfiniBand, a multicast LID");
  request.hca.Call(fw::AttachToMcg().set_uid(qp.uid).set_qpn(qp.number).set_multicast_gid(gid));
  qp.groups.emplace(gid, in.mlid);
}

void Detach(Request& request, const ib_uverbs_detach_mcast& in, NoReply&) {
  QueuePair& qp = *request.Find<Qp>(in.qp_handle)->pair;
  const auto gid = fw::Load<Gid>(in.gid);
  Require(qp.groups.erase({gid, in.mlid}) != 0, "the QP is not attached to that group");
  // The adapter knows a group by its GID alone.
  const auto other = qp.groups.lower_bound({gid, 0});
  if (other != qp.groups.end() && other->first == gid) return;
  request.hca.Call(fw::DetachFromMcg().set_uid(qp.uid).set_qpn(qp.number).set_multicast_gid(gid));
}

constexpr Command kAddressCommands[] = {
    Handle<NewAh>(IB_USER_VERBS_CMD_CREATE_AH),
    Handle<FreeAh>(IB_USER_VERBS_CMD_DESTROY_AH, Needs::kContext),
    Handle<Attach>(IB_USER_VERBS_CMD_ATTACH_MCAST),
    Handle<Detach>(IB_USER_VERBS_CMD_DETACH_MCAST, Needs::kContext),
};

}  // namespace

Verbs AddressVerbs() { return {{}, kAddressCommands}; }

}  // namespace wick::shim
