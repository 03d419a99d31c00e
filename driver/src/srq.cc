#include "wick/driver/srq.h"

#include "state.h"

namespace wick {

absl::StatusOr<Srq> Srq::Create(const Pd& pd, const SrqOptions& options) {
  using internal::CheckRange;
  const auto& device = StateOf(pd)->device;
  const DeviceInfo& info = device->info;
  WICK_RETURN_IF_ERROR(CheckRange("the SRQ's depth", options.depth, 1, info.max_srq_depth));
  WICK_RETURN_IF_ERROR(CheckRange("the SRQ's max_sges", options.max_sges, 1,
                                  info.max_receive_wqe_bytes / fw::kSegmentBytes - 1));
  const uint32_t entries = std::bit_ceil(options.depth + 1);
  const uint32_t stride = std::bit_ceil((options.max_sges + 1) * fw::kSegmentBytes);

  const internal::Lock lock(device->mutex);
  Srq srq(internal::MakeState<internal::SrqState>(device));
  internal::SrqState& state = *srq.state_;
  state.pd = StateOf(pd);
  state.depth = options.depth;
  WICK_RETURN_IF_ERROR(state.Allocate(size_t{entries} * stride));
  state.receives = internal::SharedRing(state.ring->bytes(), entries, stride, state.record->words(),
                                        options.depth);
  const auto wq = fw::WorkQueueContext()
                      .set_wq_type(fw::WorkQueueType::kLinkedList)
                      .set_pd(pd.number())
                      .set_log_wq_sz(internal::Log2(entries))
                      .set_log_wq_stride(internal::Log2(stride))
                      .set_dbr_umem_valid(state.record->in_umem())
                      .set_dbr_umem_id(state.record->umem())
                      .set_dbr_addr(state.record->address())
                      .set_wq_umem_valid(state.ring->in_umem())
                      .set_wq_umem_id(state.ring->umem())
                      .set_wq_umem_offset(state.ring->umem_offset());
  WICK_ASSIGN_OR_RETURN(
      const auto reply,
      state.Create(
          fw::CreateRmp().set_ctx(fw::RmpContext().set_state(fw::RmpState::kReady).set_wq(wq)),
          {fw::EventType::kSrqLimit, fw::EventType::kSrqError}));
  state.number = reply.rmpn();
  device->srq_rings[state.number] = {.receive = {state.ring->bytes(), size_t{entries} * stride},
                                     .receive_stride = stride};
  srq.ring_ = &state.receives;
  return srq;
}

absl::Status Srq::ArmLimit(uint32_t limit) {
  WICK_RETURN_IF_ERROR(internal::CheckRange("the SRQ's limit", limit, 1, state_->depth));
  const internal::Lock lock(state_->device->mutex);
  return state_->Modify(internal::ArmRmp(state_->number, limit));
}

fw::ModifyRmp internal::ArmRmp(uint32_t number, uint32_t limit) {
  return fw::ModifyRmp()
      .set_rmpn(number)
      .set_rmp_state(fw::RmpState::kReady)
      .set_select_lwm(true)
      .set_ctx(fw::RmpContext()
                   .set_state(fw::RmpState::kReady)
                   .set_wq(fw::WorkQueueContext().set_lwm(limit)));
}

uint32_t Srq::number() const { return state_->number; }

}  // namespace wick
