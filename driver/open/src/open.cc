// Opens a device that Wick owns. It stands above all else, since a gateway needs raw Ethernet.
#include "wick/internal/channel/pci_channel.h"
#include "wick/internal/channel/vfio_setup.h"
#include "wick/internal/ethernet/gateway.h"

namespace wick {

absl::StatusOr<Device> Device::Open(std::unique_ptr<PciFunction> function,
                                    const DeviceOptions& options) {
  if (!function) return absl::InvalidArgumentError("the PCI function is null");
  auto channel = std::make_unique<internal::PciChannel>(std::move(function), options);
  WICK_RETURN_IF_ERROR(channel->Boot());
  internal::PciChannel* const pci = channel.get();
  WICK_ASSIGN_OR_RETURN(auto state, internal::StartDevice(std::move(channel), pci, options));
  if (options.gateway) {
    WICK_RETURN_IF_ERROR(internal::FinishStage(options, "gateway", internal::StartGateway(*state)));
  }
  if (options.progress_thread) state->StartProgressThread();
  return Device(std::move(state));
}

absl::StatusOr<Device> Device::OpenVfio(std::string_view address, const DeviceOptions& options,
                                        const VfioPaths& paths) {
  DeviceOptions placed = options;
  auto function = internal::OpenVfioFunction(address, paths, placed);
  WICK_RETURN_IF_ERROR(internal::FinishStage(options, "VFIO", function.status()));
  return Open(*std::move(function), placed);
}

}  // namespace wick
