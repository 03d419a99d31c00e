#include "wick/internal/shared_fabric/subnet_cable.h"

namespace wick::emu::internal {

u32 SubnetCable::NodeOf(u32 port) const {
  const u32 node = subnet->NodeOfPort(port);
  return node <= kSharedNodes ? node : 0;
}

// A packet that is dropped leaves no way behind, so that each one is counted where it ends.
u32 SubnetCable::FindWay(Way& way, const Packet& packet) {
  Publish(way);
  way.key = KeyOf(packet);
  way.generation = generation_;
  way.packets = 1;
  way.octets = packet.size;
  way.exits.clear();
  const u32 port = subnet->Trace(attachment.index, Cargo::Of(packet), way.exits);
  way.largest_payload = packet.payload_size;
  if (port == kNoPort) way.generation = 0;
  return way.node = NodeOf(port);
}

u32 SubnetCable::Probe(const Packet& packet) const {
  Cargo cargo = Cargo::Of(packet);
  cargo.is_probe = true;
  Subnet::Exits exits;
  return IsMulticast(packet) ? 0 : NodeOf(subnet->Trace(attachment.index, cargo, exits));
}

std::bitset<kSharedNodes + 1> SubnetCable::Spread(const Packet& packet) const {
  std::bitset<kSharedNodes + 1> nodes;
  nodes.set(NodeOf(attachment.index));
  subnet->Spread(attachment.index, Cargo::Of(packet), [&](u32 port) { nodes.set(NodeOf(port)); });
  return nodes.reset(0);
}

void SubnetCable::Publish(Way& way) const {
  if (way.packets == 0) return;
  for (const u32 exit : way.exits) subnet->Count(exit, way.packets, way.octets);
  way.packets = way.octets = 0;
}

void SubnetCable::PublishCounters() {
  for (Way& way : ways_) Publish(way);
}

}  // namespace wick::emu::internal
