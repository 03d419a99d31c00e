#include "wick/internal/network/subnet_routes.h"

namespace wick::emu::internal {

u32 SubnetRoutes::NodeOf(u32 port) const {
  const u32 node = subnet_.NodeOfPort(port);
  return node <= last_node_ ? node : 0;
}

// A packet that is dropped leaves no route behind, so that each one is counted where it ends.
u32 SubnetRoutes::Walk(Known& route, const Packet& packet) {
  Publish(route);
  route.key = KeyOf(packet);
  route.generation = generation_;
  route.packets = 1;
  route.octets = packet.size;
  route.exits.clear();
  const u32 port = subnet_.Trace(port_, Cargo::Of(packet), route.exits);
  route.largest_payload = packet.payload_size;
  if (port == kNoPort) route.generation = 0;
  return route.node = NodeOf(port);
}

u32 SubnetRoutes::Probe(const Packet& packet) const {
  Cargo cargo = Cargo::Of(packet);
  cargo.is_probe = true;
  Subnet::Exits exits;
  return IsMulticast(packet) ? 0 : NodeOf(subnet_.Trace(port_, cargo, exits));
}

void SubnetRoutes::Spread(const Packet& packet, absl::FunctionRef<void(u32)> arrive) const {
  arrive(NodeOf(port_));
  subnet_.Spread(port_, Cargo::Of(packet), [&](u32 port) {
    if (const u32 node = NodeOf(port)) arrive(node);
  });
}

void SubnetRoutes::Publish(Known& route) const {
  if (route.packets == 0) return;
  for (const u32 exit : route.exits) subnet_.Count(exit, route.packets, route.octets);
  route.packets = route.octets = 0;
}

void SubnetRoutes::PublishCounters() {
  for (Known& route : routes_) Publish(route);
}

}  // namespace wick::emu::internal
