#include "wick/rate_group.h"

#include "wick/fw/scheduling.h"
#include "wick/internal/objects/qp_state.h"

namespace wick {

struct internal::RateGroupState : Child {
  std::shared_ptr<RateGroupState> parent;
  fw::QosCaps caps;
  NewObject arbiter;
  NewObject leaf;  // Null until it has had a QP.
};

namespace {

using internal::NewObject;
using internal::RateGroupState;

absl::StatusOr<NewObject> CreateElement(const RateGroupState& group,
                                        const fw::SchedulingContext& context) {
  const auto command = fw::CreateSchedElem()
                           .set_scheduling_hierarchy(fw::kNicHierarchy)
                           .set_scheduling_context(context);
  fw::CreateSchedElem::Reply reply;
  WICK_ASSIGN_OR_RETURN(
      auto object, group.device->channel->Create(fw::AsBytes(command), fw::AsMutableBytes(reply)));
  return NewObject{std::move(object), reply.element_id()};
}

absl::StatusOr<fw::SchedulingContext> ContextOf(const RateGroupState& group,
                                                const RateGroupLimits& limits) {
  if (limits.max_mbps != 0) WICK_CHECK_CAPABILITY(group.caps, nic_rate_limit, 1, "a group's limit");
  const bool has_share = group.parent && group.caps.nic_bw_share();
  WICK_RETURN_IF_ERROR(internal::CheckRange("share", limits.share, 1,
                                            has_share ? group.caps.max_tsar_bw_share() : 1));
  return fw::SchedulingContext()
      .set_parent_element_id(group.parent ? group.parent->arbiter.number : 0)
      .set_bw_share(has_share ? limits.share : 0)
      .set_max_average_bw(limits.max_mbps);
}

absl::StatusOr<std::shared_ptr<RateGroupState>> CreateGroup(
    const std::shared_ptr<internal::DeviceState>& device, std::shared_ptr<RateGroupState> parent,
    const RateGroupLimits& limits) {
  const fw::GeneralCaps& caps = device->caps;
  WICK_RETURN_IF_ERROR(internal::CheckOffered(
      caps.qos() && caps.qpc_extension() &&
          (caps.general_obj_types() >> fw::CreateSchedElem::kObjectType & 1) != 0,
      "rate groups"));
  const internal::Lock lock(device->mutex);
  auto group = internal::MakeState<RateGroupState>(device);
  group->parent = std::move(parent);
  WICK_ASSIGN_OR_RETURN(
      group->caps, internal::QueryCaps<fw::QosCaps>(*device->channel, fw::CapabilityType::kQos));
  WICK_CHECK_CAPABILITY(group->caps, nic_qp_scheduling, 1, "rate groups");
  WICK_ASSIGN_OR_RETURN(const auto context, ContextOf(*group, limits));
  WICK_ASSIGN_OR_RETURN(group->arbiter, CreateElement(*group, context));
  return group;
}

absl::Status Join(const Qp& qp, std::shared_ptr<RateGroupState> group) {
  WICK_ASSIGN_OR_RETURN(const fw::QpState state, qp.QueryState());
  if (state != fw::QpState::kInit && state != fw::QpState::kRts) {
    return absl::FailedPreconditionError(
        "a QP that has failed or stopped cannot change its rate group");
  }
  const uint32_t leaf = group ? group->leaf.number : 0;
  WICK_RETURN_IF_ERROR(StateOf(qp)->Extend(
      state == fw::QpState::kRts, fw::optional::kRateGroups,
      fw::QpExtension().set_qos_queue_group_id_requester(leaf).set_qos_queue_group_id_responder(
          leaf)));
  StateOf(qp)->rate_group = std::move(group);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<RateGroup> RateGroup::Create(const Device& device, uint32_t max_mbps) {
  WICK_ASSIGN_OR_RETURN(auto state, CreateGroup(StateOf(device), nullptr, {max_mbps}));
  return RateGroup(std::move(state));
}

absl::StatusOr<RateGroup> RateGroup::Create(const RateGroup& parent,
                                            const RateGroupLimits& limits) {
  WICK_ASSIGN_OR_RETURN(auto state, CreateGroup(parent.state_->device, parent.state_, limits));
  return RateGroup(std::move(state));
}

absl::Status RateGroup::Change(const RateGroupLimits& limits) {
  WICK_ASSIGN_OR_RETURN(const auto context, ContextOf(*state_, limits));
  const auto command = fw::ModifySchedElem()
                           .set_element_id(state_->arbiter.number)
                           .set_modify_field_select(fw::kSelectShare | fw::kSelectMaxRate)
                           .set_scheduling_hierarchy(fw::kNicHierarchy)
                           .set_scheduling_context(context);
  fw::ModifySchedElem::Reply reply;
  const internal::Lock lock(state_->device->mutex);
  return state_->arbiter.object->Modify(fw::AsBytes(command), fw::AsMutableBytes(reply));
}

absl::Status RateGroup::Add(const Qp& qp) {
  if (StateOf(qp)->device != state_->device)
    return absl::InvalidArgumentError("a QP and its rate group must be of one device");
  const internal::Lock lock(state_->device->mutex);
  if (!state_->leaf.object) {
    const auto leaf = fw::SchedulingContext()
                          .set_element_type(fw::ElementType::kQueueGroup)
                          .set_parent_element_id(state_->arbiter.number);
    WICK_ASSIGN_OR_RETURN(state_->leaf, CreateElement(*state_, leaf));
  }
  return Join(qp, state_);
}

absl::Status RateGroup::Remove(const Qp& qp) {
  const internal::Lock lock(StateOf(qp)->device->mutex);
  return StateOf(qp)->rate_group ? Join(qp, nullptr) : absl::OkStatus();
}

}  // namespace wick
