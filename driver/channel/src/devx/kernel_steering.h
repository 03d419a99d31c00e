// Rules that the kernel's driver installs, ahead of those of its own network device.
#pragma once

#include <infiniband/mlx5dv.h>

#include <list>

#include "wick/internal/channel/control_channel.h"

namespace wick::internal {

class KernelSteering {
 public:
  // The options must outlive it, and it must outlive its rules.
  explicit KernelSteering(const DeviceOptions& options) : options_(options) {}

  // `destination` is the rule's TIR or table. Both it and `counter` may be null.
  ControlChannel::Made<Resource> Add(ibv_context* context, const FlowRule& rule,
                                     mlx5dv_devx_obj* destination, mlx5dv_devx_obj* counter);

 private:
  struct Installed;

  const DeviceOptions& options_;
  std::list<FlowRule> rules_;
};

}  // namespace wick::internal
