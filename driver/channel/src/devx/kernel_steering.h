// Rules that the kernel's driver installs, ahead of those of its own network device.
#pragma once

#include <infiniband/mlx5dv.h>

#include "wick/internal/channel/control_channel.h"

namespace wick::internal {

// `tir` and `counter` are the rule's, and either may be null.
ControlChannel::Made<Resource> SteerThroughKernel(ibv_context* context, const FlowRule& rule,
                                                  mlx5dv_devx_obj* tir, mlx5dv_devx_obj* counter);

}  // namespace wick::internal
