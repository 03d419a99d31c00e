#include "wick/driver/memory.h"

#include "absl/strings/str_format.h"
#include "qp_state.h"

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

absl::StatusOr<Mr> Mr::Register(const Pd& pd, const void* address, size_t size, Access access) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  const std::string what = absl::StrFormat("cannot register %d bytes at %#x", size, start);
  if (size == 0 || size > (uint64_t{1} << 56) || start > (uint64_t{1} << 62)) {
    return absl::InvalidArgumentError(what + ": the range is empty or outside the address space");
  }
  if (Allows(access, Access::kRemoteWrite | Access::kRemoteAtomic)) {
    access = access | Access::kLocalWrite;
  }
  const auto& device = StateOf(pd)->device;
  const internal::Lock lock(device->mutex);
  auto region = device->channel->Register(*StateOf(pd)->domain, address, size, access);
  WICK_RETURN_IF_ERROR(internal::Annotate(region.status(), what));

  Mr mr(internal::MakeState<internal::MrState>(device));
  mr.address_ = start;
  mr.size_ = size;
  mr.lkey_ = (*region)->lkey;
  mr.rkey_ = (*region)->rkey;
  mr.state_->pd = StateOf(pd);
  mr.state_->region = *std::move(region);
  return mr;
}

}  // namespace wick
