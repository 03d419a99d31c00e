// The control channel that goes through the kernel's driver, by DevX.
#pragma once

#include "wick/internal/channel/control_channel.h"

namespace wick::internal {

// `name` is such as "mlx5_0".
ControlChannel::Made<ControlChannel> OpenDevxChannel(std::string_view name,
                                                     const DeviceOptions& options);

}  // namespace wick::internal
