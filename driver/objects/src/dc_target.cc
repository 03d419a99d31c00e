#include "wick/driver/dc_target.h"

#include "wick/internal/objects/qp_state.h"

namespace wick {

struct internal::DcTargetState : Queue {
  DcTargetState() = default;
  DcTargetState(const DcTargetState&) = delete;
  ~DcTargetState() {
    object.reset();
    if (user_index) ReleaseUserIndex(*device, *user_index, rings, {cq.get()});
  }

  std::shared_ptr<PdState> pd;
  std::shared_ptr<CqState> cq;
  std::shared_ptr<SrqState> srq;
  std::optional<uint32_t> user_index;
  QpRings rings;
};

absl::StatusOr<DcTarget> DcTarget::Create(const Pd& pd, const Cq& cq, const Srq& srq,
                                          const DcTargetOptions& options) {
  using internal::CheckRange;
  const auto& device = StateOf(pd)->device;
  WICK_RETURN_IF_ERROR(internal::CheckOffered(device->info.dc, "DC"));
  if (StateOf(cq)->device != device || StateOf(srq)->device != device) {
    return absl::InvalidArgumentError("a DC target's PD, CQ and SRQ must all be of one device");
  }
  if (StateOf(srq)->cq) {
    return absl::InvalidArgumentError(
        "a DC target cannot take an SRQ that was made for XRC or tags");
  }
  const internal::Lock lock(device->mutex);
  WICK_ASSIGN_OR_RETURN(const PortInfo port, RdmaPortOf(*device));
  const uint32_t mtu = options.mtu != 0 ? options.mtu : port.mtu;
  WICK_RETURN_IF_ERROR(internal::CheckMtu(mtu, port.mtu));
  WICK_RETURN_IF_ERROR(CheckRange("min_rnr_timer", options.min_rnr_timer, 0, 31));
  WICK_RETURN_IF_ERROR(internal::CheckServiceLevel(port, options.path.service_level));

  DcTarget target(internal::MakeState<internal::DcTargetState>(device));
  internal::DcTargetState& state = *target.state_;
  state.pd = StateOf(pd);
  state.cq = StateOf(cq);
  state.srq = StateOf(srq);
  state.rings.shared = &state.srq->receives;
  WICK_ASSIGN_OR_RETURN(state.user_index, TakeUserIndex(*device, state.rings));
  auto context = fw::DctContext()
                     .set_pd(pd.number())
                     .set_cqn(cq.number())
                     .set_srqn_xrqn(srq.number())
                     .set_user_index(*state.user_index)
                     .set_dc_access_key(options.access_key)
                     .set_min_rnr_nak(options.min_rnr_timer)
                     .set_mtu(internal::MtuCode(mtu))
                     .set_pkey_index(port.pkey_index)
                     .set_my_addr_index(port.gid_index)
                     .set_hop_limit(options.path.hop_limit)
                     .set_tclass(options.path.traffic_class)
                     .set_dscp(internal::DscpOf(options.path.traffic_class))
                     .set_eth_prio(port.ethernet ? options.path.service_level : 0);
  const Access access = options.remote_access;
  internal::Grant({Allows(access, Access::kRemoteWrite), Allows(access, Access::kRemoteRead),
                   device->info.atomics && Allows(access, Access::kRemoteAtomic)},
                  context);
  WICK_RETURN_IF_ERROR(state.Adopt(CreateDcTarget(*device, 0, context)));
  return target;
}

absl::StatusOr<QpAddress> DcTarget::Address() const { return AddressOf(*state_->device, number()); }

absl::StatusOr<uint32_t> DcTarget::QueryKeyViolations() const {
  const internal::Lock lock(state_->device->mutex);
  WICK_ASSIGN_OR_RETURN(const auto reply, state_->Query(fw::QueryDct().set_dctn(number())));
  return reply.dctc().dc_access_key_violation_count();
}

absl::Status DcTarget::ArmForKeyViolation() {
  const internal::Lock lock(state_->device->mutex);
  return state_->Modify(fw::ArmDct().set_dctn(number()));
}

uint32_t DcTarget::number() const { return state_->number; }

}  // namespace wick
