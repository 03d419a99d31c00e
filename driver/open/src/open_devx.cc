// In a file of its own, so that only a program that calls it links rdma-core.
#include "wick/driver/device.h"
#include "wick/internal/channel/devx_channel.h"
#include "wick/internal/objects/state.h"

namespace wick {

absl::StatusOr<Device> Device::OpenDevx(std::string_view name, const DeviceOptions& options) {
  auto channel = internal::OpenDevxChannel(name, options);
  WICK_RETURN_IF_ERROR(internal::FinishStage(options, "DevX", channel.status()));
  WICK_ASSIGN_OR_RETURN(auto state, internal::StartDevice(*std::move(channel), nullptr, options));
  if (options.progress_thread) state->StartProgressThread();
  return Device(std::move(state));
}

}  // namespace wick
