// What a host does for a port beside the fast path: ARP, IGMP, and a way to the kernel's sockets.
#pragma once

#include <set>

#include "ethernet_state.h"

namespace wick::internal {

// An IPv4 address on a VLAN, which is zero for untagged frames.
struct VlanAddress {
  auto operator<=>(const VlanAddress&) const = default;

  uint16_t vlan = 0;
  uint32_t address = 0;
};

struct Membership {
  VlanAddress group;
  uint32_t source = 0;  // Zero stands for all.
};

// Serve, ServeAndArm, TryToServe and Resolve take the device's lock. The other calls need it held.
class HostStack : public Child, public Chore {
 public:
  virtual absl::StatusOr<Gid> AddressOn(uint16_t vlan) = 0;
  // The port is a member until the result is destroyed.
  virtual ControlChannel::Made<Resource> Join(const Membership& membership) = 0;
  // Installs a rule whose frames go to the host.
  virtual ControlChannel::Made<Resource> Claim(FlowRule rule) = 0;
  // Fills in the counters whose names end in _phy.
  virtual absl::Status ReadCounters(EthernetCounters& counters) = 0;
  virtual absl::Status AskFor(const VlanAddress& neighbour) = 0;
  virtual std::optional<Mac> FindNeighbour(const VlanAddress& neighbour) = 0;
  // Whether the kernel's sockets use the port's addresses too.
  virtual bool shares_with_kernel() const = 0;
  // Readable when there is something to serve, once that has been armed.
  virtual int wake_fd() const = 0;
  // From now on, every serving arms the descriptor again.
  absl::Status StayArmed();

  absl::Status Serve(absl::Duration wait);
  // Serves without waiting, and has any further frame make wake_fd and the device's event_fd
  // readable.
  absl::Status ServeAndArm() { return ServeOnce(/*arms=*/true).status(); }
  bool TryToServe() override;
  absl::StatusOr<Mac> Resolve(const VlanAddress& neighbour, absl::Duration timeout);

  std::set<std::pair<uint16_t, uint16_t>> tcp_ports;  // The VLAN and number of each reserved port.
  uint64_t link_returns =
      0;  // As many as the device had counted when the groups were last reported.

 protected:
  // True if there was anything to do.
  virtual absl::StatusOr<bool> Work(bool arms) = 0;
  // A switch forgets a port's groups when its link goes down.
  virtual absl::Status ReportGroupsAgain() = 0;

 private:
  absl::StatusOr<bool> ServeOnce(bool arms);

  bool stays_armed_ = false;
  absl::Time look_for_events_at_ = absl::InfinitePast();
};

// The rules, without a priority or a destination, that match ARP and IGMP.
std::array<FlowRule, 2> ArpAndIgmp();

// CreateOwnStack speaks ARP and IGMP itself. CreateKernelStack leaves them to the kernel's network
// device.
absl::StatusOr<std::shared_ptr<HostStack>> CreateOwnStack(
    const std::shared_ptr<EthernetPortState>& port, const EthernetOptions& options);
absl::StatusOr<std::shared_ptr<HostStack>> CreateKernelStack(const EthernetPortState& port);

}  // namespace wick::internal
