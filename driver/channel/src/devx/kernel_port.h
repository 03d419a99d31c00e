// A port that the kernel's driver looks after.
#pragma once

#include <infiniband/verbs.h>

#include <set>

#include "devx/owned.h"
#include "wick/internal/channel/control_channel.h"

namespace wick::internal {

class KernelPort {
 public:
  // All three must outlive it.
  KernelPort(ControlChannel& channel, ibv_context& context, const DeviceOptions& options)
      : channel_(channel), context_(context), options_(options) {}

  absl::Status CheckOptions() const;
  absl::StatusOr<PortInfo> Query() const;
  std::optional<Mac> FindNextHop(const PortInfo& port, const Gid& peer);
  // Call it when the port has changed.
  void ForgetSilentPeers() { silent_peers_.clear(); }

 private:
  absl::StatusOr<ibv_port_attr> QueryAttributes() const;
  absl::StatusOr<uint32_t> QueryLinkMtu(const ibv_port_attr& attributes) const;
  absl::Status ChooseGid(int table_size, PortInfo& port) const;
  absl::Status DescribeWithoutRoce(PortInfo& port) const;

  ControlChannel& channel_;
  ibv_context& context_;
  const DeviceOptions& options_;
  Owned<ibv_pd, ibv_dealloc_pd> pd_;  // For address handles. Null until one is needed.
  std::set<Gid> silent_peers_;        // The kernel takes a second to give each of them up.
};

}  // namespace wick::internal
