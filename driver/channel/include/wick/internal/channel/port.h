// Sets up and describes a port that no kernel driver looks after.
#pragma once

#include "wick/internal/channel/control_channel.h"

namespace wick::internal {

class OwnedPort {
 public:
  // The options must outlive it.
  explicit OwnedPort(const DeviceOptions& options) : options_(options) {}

  absl::Status BringUp(ControlChannel& channel, const fw::GeneralCaps& caps, bool virtual_function);
  absl::StatusOr<PortInfo> Query(ControlChannel& channel) const;
  uint64_t node_guid() const { return node_guid_; }

 private:
  absl::Status SetUpVport(ControlChannel& channel, const fw::GeneralCaps& caps);
  absl::Status SetRoceAddress(ControlChannel& channel, const fw::GeneralCaps& caps) const;

  const DeviceOptions& options_;

  PortInfo fixed_;  // What does not change while the port is ours.
  uint64_t node_guid_ = 0;
  bool has_vport_commands_ = false;
};

}  // namespace wick::internal
