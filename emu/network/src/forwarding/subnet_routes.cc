#include "wick/internal/network/subnet_routes.h"

#include "wick/node_address.h"

namespace wick::emu::internal {

u32 SubnetRoutes::PortIdOf(u32 port) const {
  const u32 port_id = subnet_.PortIdOf(port);
  return wick::internal::NodeOfPortId(port_id) <= last_node_ ? port_id : 0;
}

// A packet that is dropped, or may be, leaves no route behind, so that each one is counted where it
// ends. Nor does one that comes to a router, from where its GID decides.
u32 SubnetRoutes::Walk(Known& route, const Packet& packet) {
  Publish(route);
  route.key = KeyOf(packet);
  route.generation = generation_;
  route.packets = 1;
  route.octets = packet.size;
  route.exits.clear();
  const u32 port = subnet_.Trace(port_, Cargo::Of(packet), route.exits);
  route.largest_payload = packet.payload_size;
  const bool is_noisy =
      std::ranges::any_of(route.exits, [this](u32 exit) { return subnet_.LeadsIntoNoise(exit); });
  router_ = port != kNoPort && subnet_.IsRouter(port) ? port : kNoPort;
  if (port == kNoPort || router_ != kNoPort || is_noisy) route.generation = 0;
  return route.port_id = PortIdOf(port);
}

u32 SubnetRoutes::CrossRouters(Packet& packet) {
  return PortIdOf(subnet_.PassRouters(std::exchange(router_, kNoPort), packet));
}

u32 SubnetRoutes::Probe(const Packet& packet) const {
  Cargo cargo = Cargo::Of(packet);
  cargo.is_probe = true;
  Subnet::Exits exits;
  if (IsMulticast(packet)) return 0;
  Packet routed = packet;
  return PortIdOf(
      subnet_.PassRouters(subnet_.Trace(port_, cargo, exits), routed, /*is_probe=*/true));
}

void SubnetRoutes::Spread(const Packet& packet, absl::FunctionRef<void(u32)> arrive) const {
  arrive(PortIdOf(port_));
  subnet_.Spread(port_, Cargo::Of(packet), [&](u32 port) {
    if (const u32 port_id = PortIdOf(port)) arrive(port_id);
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
