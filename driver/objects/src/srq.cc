#include "wick/driver/srq.h"

#include "wick/internal/objects/hardware_of.h"
#include "wick/internal/objects/qp_state.h"

namespace wick {
namespace internal {
namespace {

// A plain SRQ has neither a domain nor a CQ.
absl::StatusOr<std::shared_ptr<SrqState>> CreateSrq(std::shared_ptr<PdState> pd,
                                                    const SrqOptions& options,
                                                    std::shared_ptr<XrcDomainState> domain = {},
                                                    std::shared_ptr<CqState> cq = {},
                                                    uint32_t tags = 0) {
  const std::shared_ptr<DeviceState> device = pd->device;
  const DeviceInfo& info = device->info;
  if (domain && (domain->device != device || cq->device != device)) {
    return absl::InvalidArgumentError("an SRQ's PD, XRC domain and CQ must all be of one device");
  }
  WICK_RETURN_IF_ERROR(CheckRange("the SRQ's depth", options.depth, 1, info.max_srq_depth));
  WICK_RETURN_IF_ERROR(CheckRange("the SRQ's max_sges", options.max_sges, 1,
                                  info.max_receive_wqe_bytes / fw::kSegmentBytes - 1));
  // An entry that took a page fault must rest for a while, which needs spare ones.
  const uint32_t spare = info.paging ? options.depth : 1;
  const uint32_t entries = std::min(std::bit_ceil(options.depth + spare), info.max_srq_depth + 1);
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
  SrqShape shape = {srq->pd->domain->number, entries, stride};
  if (srq->cq) {
    srq->xrc_rings.shared = &srq->receives;
    WICK_ASSIGN_OR_RETURN(srq->user_index, TakeUserIndex(*device, srq->xrc_rings));
    srq->matches_tags = tags != 0;
    if (srq->domain) shape.xrc = {srq->domain->number, srq->cq->number, *srq->user_index};
    if (srq->matches_tags) shape.tags = {tags, srq->cq->number, *srq->user_index};
  }
  WICK_RETURN_IF_ERROR(srq->Adopt(CreateSrqAt(*device, 0, srq->place(), shape)));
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

absl::StatusOr<std::shared_ptr<SrqState>> CreateTaggedSrq(std::shared_ptr<PdState> pd,
                                                          std::shared_ptr<CqState> cq,
                                                          uint32_t depth, uint32_t tags) {
  return CreateSrq(std::move(pd), {.depth = depth}, nullptr, std::move(cq), tags);
}

void SharedRing::PostLastAgain() {
  constexpr size_t kHeader = sizeof(fw::NextSegment);
  std::memcpy(Entry(head_) + kHeader, Entry(tail_) + kHeader, stride_ - kHeader);
  ids_[head_] = ids_[tail_];
  head_ = fw::Load<fw::NextSegment>(Entry(head_)).next_wqe_index();
  DmaWriteBarrier();  // The adapter may fetch the entry as soon as the record counts it.
  StoreOnce(record_, fw::Be32(++posted_ & 0xffff));
}

SrqState::~SrqState() {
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

absl::StatusOr<std::shared_ptr<SrqState>> DcPlaceholder(
    const std::shared_ptr<DeviceState>& device) {
  if (auto known = device->dc_placeholder.lock()) return known;
  WICK_ASSIGN_OR_RETURN(auto pd, CreatePd(device));
  WICK_ASSIGN_OR_RETURN(auto srq, CreateSrq(pd, {.depth = 1}));
  device->dc_placeholder = srq;
  return srq;
}

XrcStandIns StandInsOf(const SrqState& placeholder) {
  return {placeholder.number, placeholder.cq->number, placeholder.domain->number,
          placeholder.pd->domain->number, placeholder.record->address()};
}

absl::StatusOr<std::shared_ptr<const XrcStandIns>> HoldXrcStandIns(const Device& device) {
  WICK_ASSIGN_OR_RETURN(auto placeholder, XrcPlaceholder(StateOf(device)));
  const XrcStandIns numbers = StandInsOf(*placeholder);
  const auto both = std::make_shared<std::pair<XrcStandIns, std::shared_ptr<SrqState>>>(
      numbers, std::move(placeholder));
  return std::shared_ptr<const XrcStandIns>(both, &both->first);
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
