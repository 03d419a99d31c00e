#include "wick/driver/srq.h"

#include "qp_state.h"

namespace wick {
namespace internal {
namespace {

absl::Status CreateRmp(SrqState& srq, uint32_t entries, uint32_t stride) {
  const auto wq =
      srq.RingContext(fw::WorkQueueType::kLinkedList, srq.pd->domain->number, entries, stride);
  WICK_ASSIGN_OR_RETURN(const auto reply,
                        srq.Create(fw::CreateRmp().set_ctx(
                                       fw::RmpContext().set_state(fw::RmpState::kReady).set_wq(wq)),
                                   {fw::EventType::kSrqLimit, fw::EventType::kSrqError}));
  srq.number = reply.rmpn();
  return absl::OkStatus();
}

absl::Status CreateXrcSrq(SrqState& srq, uint32_t entries, uint32_t stride) {
  srq.xrc_rings.shared = &srq.receives;
  WICK_ASSIGN_OR_RETURN(srq.user_index, TakeUserIndex(*srq.device, srq.xrc_rings));
  const auto command = fw::CreateXrcSrq()
                           .set_ctx(fw::XrcSrqContext()
                                        .set_pd(srq.pd->domain->number)
                                        .set_xrcd(srq.domain->number)
                                        .set_cqn(srq.cq->number)
                                        .set_user_index(*srq.user_index)
                                        .set_log_xrc_srq_size(Log2(entries))
                                        .set_log_rq_stride(Log2(stride / fw::kSegmentBytes))
                                        .set_dbr_umem_valid(srq.record->in_umem())
                                        .set_dbr_umem_id(srq.record->umem())
                                        .set_dbr_addr(srq.record->address()))
                           .set_xrc_srq_umem_valid(srq.ring->in_umem())
                           .set_xrc_srq_umem_id(srq.ring->umem())
                           .set_xrc_srq_umem_offset(srq.ring->umem_offset());
  WICK_ASSIGN_OR_RETURN(const auto reply,
                        srq.Create(command, {fw::EventType::kSrqLimit, fw::EventType::kSrqError}));
  srq.number = reply.xrc_srqn();
  return absl::OkStatus();
}

// A plain one has neither a domain nor a CQ.
absl::StatusOr<std::shared_ptr<SrqState>> CreateSrq(std::shared_ptr<PdState> pd,
                                                    const SrqOptions& options,
                                                    std::shared_ptr<XrcDomainState> domain = {},
                                                    std::shared_ptr<CqState> cq = {}) {
  const std::shared_ptr<DeviceState> device = pd->device;
  const DeviceInfo& info = device->info;
  if (domain && (domain->device != device || cq->device != device)) {
    return absl::InvalidArgumentError("an SRQ's PD, XRC domain and CQ must all be of one device");
  }
  WICK_RETURN_IF_ERROR(CheckRange("the SRQ's depth", options.depth, 1, info.max_srq_depth));
  WICK_RETURN_IF_ERROR(CheckRange("the SRQ's max_sges", options.max_sges, 1,
                                  info.max_receive_wqe_bytes / fw::kSegmentBytes - 1));
  const uint32_t entries = std::bit_ceil(options.depth + 1);
  const uint32_t stride = std::bit_ceil((options.max_sges + 1) * fw::kSegmentBytes);

  const Lock lock(device->mutex);
  auto srq = MakeState<SrqState>(device);
  srq->pd = std::move(pd);
  srq->domain = std::move(domain);
  srq->cq = std::move(cq);
  srq->depth = options.depth;
  WICK_RETURN_IF_ERROR(srq->Allocate(size_t{entries} * stride));
  srq->receives =
      SharedRing(srq->ring->bytes(), entries, stride, srq->record->words(), options.depth);
  WICK_RETURN_IF_ERROR((srq->domain ? CreateXrcSrq : CreateRmp)(*srq, entries, stride));
  device->srq_rings[srq->number] = {.receive = {srq->ring->bytes(), size_t{entries} * stride},
                                    .receive_stride = stride};
  return srq;
}

absl::StatusOr<std::shared_ptr<XrcDomainState>> CreateXrcDomain(
    const std::shared_ptr<DeviceState>& device) {
  WICK_RETURN_IF_ERROR(CheckOffered(device->info.xrc, "XRC"));
  const Lock lock(device->mutex);
  auto domain = MakeState<XrcDomainState>(device);
  fw::AllocXrcd::Reply reply;
  WICK_ASSIGN_OR_RETURN(domain->object, device->channel->Create(fw::AsBytes(fw::AllocXrcd()),
                                                                fw::AsMutableBytes(reply)));
  domain->number = reply.xrcd();
  return domain;
}

}  // namespace

SrqState::~SrqState() {
  if (object) device->srq_rings.erase(number);
  object.reset();
  if (user_index) ReleaseUserIndex(*device, *user_index, xrc_rings, {cq.get()});
}

absl::StatusOr<std::shared_ptr<SrqState>> XrcPlaceholder(
    const std::shared_ptr<DeviceState>& device) {
  if (auto known = device->xrc_placeholder.lock()) return known;
  WICK_ASSIGN_OR_RETURN(auto domain, CreateXrcDomain(device));
  WICK_ASSIGN_OR_RETURN(auto pd, CreatePd(device));
  WICK_ASSIGN_OR_RETURN(auto cq, CreateCq(device, 1));
  WICK_ASSIGN_OR_RETURN(auto srq, CreateSrq(pd, {.depth = 1}, domain, cq));
  device->xrc_placeholder = srq;
  return srq;
}

void AddXrcPlaceholders(const SrqState& spare, bool is_target, fw::QpContext& context) {
  context.set_rq_type(fw::ReceiveQueueType::kShared)
      .set_srqn_rmpn_xrqn(spare.number)
      .set_cqn_rcv(spare.cq->number);
  is_target ? context.set_no_sq(true).set_cqn_snd(spare.cq->number)
            : context.set_xrcd(spare.domain->number);
}

fw::ModifyRmp ArmRmp(uint32_t number, uint32_t limit) {
  return fw::ModifyRmp()
      .set_rmpn(number)
      .set_rmp_state(fw::RmpState::kReady)
      .set_select_lwm(true)
      .set_ctx(fw::RmpContext()
                   .set_state(fw::RmpState::kReady)
                   .set_wq(fw::WorkQueueContext().set_lwm(limit)));
}

fw::ArmXrcSrq ArmXrcSrq(uint32_t number, uint32_t limit) {
  constexpr uint16_t kXrcSrq = 1;
  return fw::ArmXrcSrq().set_op_mod(kXrcSrq).set_xrc_srqn(number).set_lwm(limit);
}

}  // namespace internal

absl::StatusOr<XrcDomain> XrcDomain::Create(const Device& device) {
  WICK_ASSIGN_OR_RETURN(auto state, internal::CreateXrcDomain(StateOf(device)));
  return XrcDomain(std::move(state));
}

uint32_t XrcDomain::number() const { return state_->number; }

Srq::Srq(std::shared_ptr<internal::SrqState> state)
    : Handle(std::move(state)), ring_(&state_->receives) {}

absl::StatusOr<Srq> Srq::Create(const Pd& pd, const SrqOptions& options) {
  WICK_ASSIGN_OR_RETURN(auto state, internal::CreateSrq(StateOf(pd), options));
  return Srq(std::move(state));
}

absl::StatusOr<Srq> Srq::Create(const Pd& pd, const XrcDomain& domain, const Cq& cq,
                                const SrqOptions& options) {
  WICK_ASSIGN_OR_RETURN(auto state,
                        internal::CreateSrq(StateOf(pd), options, StateOf(domain), StateOf(cq)));
  return Srq(std::move(state));
}

absl::Status Srq::ArmLimit(uint32_t limit) {
  WICK_RETURN_IF_ERROR(internal::CheckRange("the SRQ's limit", limit, 1, state_->depth));
  const internal::Lock lock(state_->device->mutex);
  return state_->domain ? state_->Modify(internal::ArmXrcSrq(number(), limit))
                        : state_->Modify(internal::ArmRmp(number(), limit));
}

uint32_t Srq::number() const { return state_->number; }

}  // namespace wick
