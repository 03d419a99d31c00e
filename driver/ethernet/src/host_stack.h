// What a host does for a port beside the fast path: ARP, IGMP, and a way to the kernel's sockets.
#pragma once

#include "ethernet_state.h"

namespace wick::internal {

// Every call but Serve and Resolve needs the device's lock.
class HostStack : public Child {
 public:
  virtual ~HostStack() = default;

  // The port is a member until the result is destroyed.
  virtual ControlChannel::Made<Resource> Join(uint32_t group) = 0;
  // Fills in the counters whose names end in _phy.
  virtual absl::Status ReadCounters(EthernetCounters& counters) = 0;
  virtual absl::Status AskFor(uint32_t neighbour) = 0;
  virtual std::optional<Mac> FindNeighbour(uint32_t neighbour) = 0;
  virtual absl::Status Serve(absl::Duration wait) = 0;
  // Serves without waiting, and has any further frame make the device's event_fd readable.
  virtual absl::Status ServeAndArm() { return absl::OkStatus(); }

  absl::StatusOr<Mac> Resolve(uint32_t address, absl::Duration timeout);
};

// CreateOwnStack speaks ARP and IGMP itself. CreateKernelStack leaves them to the kernel's network
// device.
absl::StatusOr<std::shared_ptr<HostStack>> CreateOwnStack(
    const std::shared_ptr<EthernetPortState>& port, const EthernetOptions& options);
absl::StatusOr<std::shared_ptr<HostStack>> CreateKernelStack(const EthernetPortState& port);

}  // namespace wick::internal
