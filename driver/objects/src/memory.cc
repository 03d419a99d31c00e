#include "wick/driver/memory.h"

#include "absl/strings/str_format.h"
#include "wick/internal/hw/pager.h"
#include "wick/internal/objects/qp_state.h"

namespace wick {

absl::StatusOr<std::shared_ptr<internal::PdState>> internal::CreatePd(
    const std::shared_ptr<DeviceState>& device) {
  const Lock lock(device->mutex);
  auto pd = MakeState<PdState>(device);
  WICK_ASSIGN_OR_RETURN(pd->domain, device->channel->AllocateDomain());
  return pd;
}

absl::StatusOr<Pd> Pd::Create(const Device& device) {
  WICK_ASSIGN_OR_RETURN(auto state, internal::CreatePd(StateOf(device)));
  return Pd(std::move(state));
}

uint32_t Pd::number() const { return state_->domain->number; }

namespace {

Access WithImpliedRights(Access access) {
  const bool changes = Allows(access, Access::kRemoteWrite | Access::kRemoteAtomic);
  return changes ? access | Access::kLocalWrite : access;
}

std::shared_ptr<internal::MrState> StateFor(const std::shared_ptr<internal::PdState>& pd,
                                            std::unique_ptr<internal::Region> region) {
  auto state = internal::MakeState<internal::MrState>(pd->device);
  state->pd = pd;
  state->region = std::move(region);
  return state;
}

}  // namespace

Mr::Mr(std::shared_ptr<internal::MrState> state, uint64_t address, size_t size)
    : Handle(std::move(state)),
      address_(address),
      size_(size),
      lkey_(state_->region->lkey),
      rkey_(state_->region->rkey) {}

absl::Status internal::CheckRegistrable(const void* address, size_t size) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  if (size != 0 && size <= (uint64_t{1} << 56) && start <= (uint64_t{1} << 62))
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "cannot register %d bytes at %#x: the range is empty or outside the address space", size,
      start));
}

absl::StatusOr<Mr> Mr::Make(const std::shared_ptr<internal::PdState>& pd, Kind kind,
                            const void* address, size_t size, Access access) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  const std::string what = kind == Kind::kImplicit
                               ? "cannot register all of memory"
                               : absl::StrFormat("cannot register %d bytes at %#x", size, start);
  WICK_RETURN_IF_ERROR(internal::CheckRegistrable(address, size));
  const bool is_remote_only = Allows(access, Access::kAll) && !Allows(access, Access::kLocalWrite);
  access = WithImpliedRights(access);

  const auto& device = pd->device;
  const internal::Domain& domain = *pd->domain;
  const internal::Lock lock(device->mutex);
  const auto make = [&]() -> internal::ControlChannel::Made<internal::Region> {
    if (kind == Kind::kPinned) return device->channel->Register(domain, address, size, access);
    if (kind == Kind::kPinnedAnew)
      return device->channel->RegisterAnew(domain, address, size, access);
    if (device->channel->kernel_serves_faults() && is_remote_only) {
      return device->channel->RegisterPaged(domain, address,
                                            kind == Kind::kImplicit ? SIZE_MAX : size, access);
    }
    WICK_ASSIGN_OR_RETURN(internal::Pager * pager, internal::Pager::Of(*device));
    return kind == Kind::kImplicit ? pager->RegisterImplicit(domain.number, access)
                                   : pager->Register({domain.number, start, start, size, access});
  };
  auto region = make();
  WICK_RETURN_IF_ERROR(internal::Annotate(region.status(), what));
  return Mr(StateFor(pd, *std::move(region)), start, size);
}

absl::StatusOr<Mr> Mr::Register(const Pd& pd, const void* address, size_t size, Access access) {
  return Make(StateOf(pd), Kind::kPinned, address, size, access);
}

absl::StatusOr<Mr> Mr::Register(const Pd& pd, const DeviceMemory& memory, Access access) {
  const auto& device = StateOf(pd)->device;
  if (StateOf(memory)->device != device) {
    return absl::InvalidArgumentError("the PD and the device memory must be of one device");
  }
  const internal::Lock lock(device->mutex);
  WICK_ASSIGN_OR_RETURN(auto region, device->channel->RegisterDeviceMemory(
                                         *StateOf(pd)->domain, *StateOf(memory)->block, 0,
                                         memory.size(), WithImpliedRights(access)));
  auto state = StateFor(StateOf(pd), std::move(region));
  state->device_memory = StateOf(memory);
  return Mr(std::move(state), 0, memory.size());
}

absl::StatusOr<Mr> Mr::RegisterDmaBuf(const Pd& pd, const DmaBuf& range, Access access) {
  const std::string what = absl::StrFormat("cannot register %d bytes at offset %#x of a dma-buf",
                                           range.size, range.offset);
  const uint64_t start = range.address.value_or(range.offset);
  if ((start ^ range.offset) % fw::kPageSize != 0 || start + range.size < start) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%s: the address %#x must lie as far into its page as the offset, and "
                        "leave room for the range",
                        what, start));
  }
  const auto& device = StateOf(pd)->device;
  const internal::Lock lock(device->mutex);
  auto region =
      device->channel->RegisterDmaBuf(*StateOf(pd)->domain, range, WithImpliedRights(access));
  WICK_RETURN_IF_ERROR(internal::Annotate(region.status(), what));
  return Mr(StateFor(StateOf(pd), *std::move(region)), start, range.size);
}

absl::StatusOr<Mr> Mr::Null(const Pd& pd) {
  const auto& device = StateOf(pd)->device;
  WICK_RETURN_IF_ERROR(internal::CheckOffered(device->caps.dump_fill_mkey(), "a null key"));
  const internal::Lock lock(device->mutex);
  WICK_ASSIGN_OR_RETURN(auto region, device->channel->RegisterNull(*StateOf(pd)->domain));
  return Mr(StateFor(StateOf(pd), std::move(region)), 0, SIZE_MAX);
}

absl::StatusOr<Mr> Mr::RegisterOnDemand(const Pd& pd, const void* address, size_t size,
                                        Access access) {
  return Make(StateOf(pd), Kind::kOnDemand, address, size, access);
}

absl::StatusOr<Mr> Mr::RegisterImplicit(const Pd& pd, Access access) {
  return Make(StateOf(pd), Kind::kImplicit, nullptr, size_t{1} << 47, access);
}

absl::Status Mr::Prefetch(const void* address, size_t size, const PrefetchOptions& options) const {
  internal::DeviceState& device = *state_->device;
  const internal::Lock lock(device.mutex);
  if (state_->region->prefetch) return state_->region->prefetch(address, size, options);
  internal::Pager* pager = internal::Pager::Find(device);
  if (pager == nullptr) return absl::NotFoundError("only an on-demand region can be prefetched");
  return pager->Prefetch(state_->pd->domain->number,
                         {lkey_, reinterpret_cast<uintptr_t>(address), size}, options);
}

absl::Status Device::Invalidate(const void* address, size_t size) const {
  const internal::Lock lock(state_->mutex);
  internal::Pager* pager = internal::Pager::Find(*state_);
  if (pager == nullptr) return absl::OkStatus();
  return pager->cache().Invalidate(reinterpret_cast<uintptr_t>(address), size);
}

PagingCounters Device::QueryPaging() const {
  const internal::Lock lock(state_->mutex);
  internal::Pager* pager = internal::Pager::Find(*state_);
  return pager != nullptr ? pager->cache().counters : PagingCounters();
}

}  // namespace wick
