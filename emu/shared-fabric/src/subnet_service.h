// The service's part in a subnet: it makes it, changes its cables, and on InfiniBand carries all
// packets for QP 1.
#pragma once

#include "port_agent.h"
#include "wick/internal/network/management.h"
#include "wick/internal/shared_fabric/shared_subnet.h"

namespace wick::emu::internal {

class SubnetService {
 public:
  static absl::StatusOr<std::unique_ptr<SubnetService>> Create(const Topology& topology,
                                                               bool has_manager, u32 lmc,
                                                               Directory& directory,
                                                               PortAgent& agent);

  // `port_id` is the sender's. If it is zero, the packet's SLID says where it starts.
  void Carry(MemberId from, u32 port_id, const Packet& packet);
  // `port` is an index of the subnet's.
  void ChangeCable(u32 port, const CableChange& change) { management_.ChangeCable(port, change); }
  // As PhysicalLayer::HoldDown.
  void HoldDown(u32 port_id, bool is_held);
  // Takes back the services that a member had announced on its port.
  void CleanUpAfter(MemberId member, u32 port_id);

  const SharedSubnet& subnet() const { return *subnet_; }

 private:
  SubnetService(std::unique_ptr<SharedSubnet> subnet, Directory& directory, PortAgent& agent);

  void Deliver(u32 port_id, const Packet& packet);

  std::unique_ptr<SharedSubnet> subnet_;
  const Directory& directory_;
  PortAgent& agent_;
  Management management_;
  // The packet that is being carried, to tell it from an agent's answer to it.
  const Packet* carried_ = nullptr;
  MemberId sender_ = 0;
  u32 sender_port_ = 0;
};

}  // namespace wick::emu::internal
