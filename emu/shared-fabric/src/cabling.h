// The service's hand on the cables: it cuts and degrades them, and takes a link down with its card
// or its network device.
#pragma once

#include "subnet_service.h"

namespace wick::emu::internal {

class Cabling {
 public:
  // `subnet` is null on Ethernet.
  Cabling(Directory& directory, SubnetService* subnet) : directory_(directory), subnet_(subnet) {}

  // `node` is a number, or on InfiniBand a name from the topology.
  absl::Status ChangeCable(const std::string& node, const message::ChangeCable& request);
  absl::Status MoveCard(const message::MoveCard& request);
  // Call it when the network device of a port, or of its bond, has been set up or down.
  void FollowInterfaces(uint32_t port_id);

 private:
  void FollowHost(uint32_t port_id);
  void AfterChange(uint32_t port_id, bool had_link, bool trains_again);

  Directory& directory_;
  SubnetService* const subnet_;
};

}  // namespace wick::emu::internal
