#include "wick/driver/uar.h"

#include "wick/internal/objects/qp_state.h"

namespace wick {

internal::UarState::~UarState() { --device->own_doorbells; }

absl::StatusOr<std::shared_ptr<internal::UarState>> internal::CreateUar(
    const std::shared_ptr<DeviceState>& device) {
  const Lock lock(device->mutex);
  auto uar = MakeState<UarState>(device);
  ++device->own_doorbells;
  WICK_RETURN_IF_ERROR(device->OpenDoorbell(uar->doorbell, device->info.blueflame));
  return uar;
}

absl::StatusOr<Uar> Uar::Create(const Device& device) {
  WICK_ASSIGN_OR_RETURN(auto state, internal::CreateUar(StateOf(device)));
  return Uar(std::move(state));
}

uint32_t Uar::index() const { return state_->doorbell.page->index; }

bool Uar::blueflame() const { return state_->doorbell.send.max_copy_bytes != 0; }

}  // namespace wick
