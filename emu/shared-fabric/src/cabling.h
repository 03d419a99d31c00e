// The service's hand on the cables: it cuts and degrades them, and takes a link down with its card
// or its network device.
#pragma once

#include "subnet_service.h"

namespace wick::emu::internal {

class Cabling {
 public:
  // `subnet` is null on Ethernet without a topology.
  Cabling(Directory& directory, SubnetService* subnet) : directory_(directory), subnet_(subnet) {}

  // `node` is a number, or a name from the topology.
  absl::Status ChangeCable(const std::string& node, const message::ChangeCable& request);
  absl::Status MoveCard(const message::MoveCard& request);
  // Call it when the network device of a port, or of its bond, has been set up or down.
  void FollowInterfaces(uint32_t port_id);
  // Call it before a port is used. One that an Ethernet topology leaves unwired has no link.
  void FollowWiring(uint32_t port_id);

 private:
  bool is_ethernet() const { return directory_.link == LinkType::kRoce; }
  absl::Status ChangeWiredCable(const std::string& node, const message::ChangeCable& request);
  void ChangeStation(uint32_t port_id, const CableChange& change);
  bool IsOff(uint32_t port_id) const;
  void FollowHost(uint32_t port_id);
  void FollowCable(u32 port);
  void HoldStation(uint32_t port_id, bool is_held);
  void AfterChange(uint32_t port_id, bool had_link, bool trains_again);

  Directory& directory_;
  SubnetService* const subnet_;
};

}  // namespace wick::emu::internal
