// How a packet follows the subnet's tables, and where it is counted.
#include "wick/emu/route.h"
#include "wick/emu/transport_headers.h"
#include "wick/internal/network/subnet.h"

namespace wick::emu::internal {

Cargo Cargo::Of(const Packet& packet) {
  const Route route = ParseRoute(packet);
  return {route.dlid,          ReadBth(packet).pkey(),
          route.service_level, route.lane == kManagementLane,
          packet.payload_size, packet.size};
}

bool Subnet::Drop(u32 port, Tally why, const Cargo& cargo) const {
  if (!cargo.is_probe) ++ports[port][why];
  return false;
}

bool Subnet::IsInPartition(u32 port, u16 pkey) const {
  constexpr u16 kPartition = 0x7fff;
  return (pkey & kPartition) != 0 && std::ranges::any_of(Pkeys(port), [&](u16 own) {
           return ((own ^ pkey) & kPartition) == 0;
         });
}

u8 Subnet::LaneOf(u32 in, u32 out, u8 level) const {
  return NodeAt(out).has_lane_maps ? LaneIn(LaneMap(in, out), level) : level % kSubnetLanes;
}

bool Subnet::MayCross(u32 in, u32 out, const Cargo& cargo) const {
  if (!IsUp(out)) return Drop(out, Tally::kDiscards, cargo);
  if (cargo.is_smp) return true;
  const mad::PortInfo& info = ports[out].info;
  const u32 peer = ports[out].peer;
  if (info.state() != fw::PortState::kActive || cargo.payload > 128U << info.neighbor_mtu() ||
      ports[peer].info.state() < fw::PortState::kArmed ||
      LaneOf(in, out, cargo.level) >> (info.lanes_in_use() - 1) != 0) {
    return Drop(out, Tally::kDiscards, cargo);
  }
  if (info.enforces_outbound() && !IsInPartition(out, cargo.pkey)) {
    return Drop(out, Tally::kSendConstraints, cargo);
  }
  if (ports[peer].info.enforces_inbound() && !IsInPartition(peer, cargo.pkey)) {
    return Drop(peer, Tally::kReceiveConstraints, cargo);
  }
  return cargo.is_probe || !LeadsIntoNoise(out) ||
         ports[peer].physical.Passes(cargo.octets, LinkRate::Of(info));
}

bool Subnet::LeadsIntoNoise(u32 exit) const {
  return ports[ports[exit].peer].physical.is_noisy() && IsSwitch(ports[exit].peer);
}

// Linear tables are kept inverted, so that untouched memory means no route.
u32 Subnet::NextPort(u32 in, const Cargo& cargo, u32 hops) const {
  const SubnetNode& node = NodeAt(in);
  if (ports[node.first_port].HasLid(cargo.dlid)) return node.first_port;
  const u8 number =
      cargo.dlid <= node.info.linear_top() ? ~LinearTable(node)[cargo.dlid] : kNoRoute;
  const u32 out = node.first_port + number;
  if (number == 0 || number > node.port_count || out == in || hops >= kMaxHops) {
    Drop(in, Tally::kRelayErrors, cargo);
    return kNoPort;
  }
  return MayCross(in, out, cargo) ? out : kNoPort;
}

Subnet::Exits Subnet::MulticastPorts(u32 in, const Cargo& cargo, u32 hops) const {
  const SubnetNode& node = NodeAt(in);
  const u32 group = cargo.dlid - kFirstMulticastLid;
  Exits exits;
  if (group >= kMulticastGroups || hops >= kMaxHops) {
    Drop(in, Tally::kRelayErrors, cargo);
    return exits;
  }
  const std::span<u16> mask = MulticastMask(node, group);
  for (u32 number = 1; number <= node.port_count; ++number) {
    const u32 out = node.first_port + number;
    if ((mask[number / 16] >> number % 16 & 1) != 0 && out != in && MayCross(in, out, cargo)) {
      exits.push_back(out);
    }
  }
  return exits;
}

u32 Subnet::Trace(u32 from, const Cargo& cargo, Exits& exits) const {
  if (IsSwitch(from)) return TraceOn(from, cargo, exits);
  if (ports[from].HasLid(cargo.dlid)) return from;
  if (!MayCross(from, from, cargo)) return kNoPort;
  exits.push_back(from);
  return TraceOn(ports[from].peer, cargo, exits);
}

u32 Subnet::TraceOn(u32 at, const Cargo& cargo, Exits& exits) const {
  while (IsSwitch(at)) {
    const u32 out = NextPort(at, cargo, exits.size());
    if (out == kNoPort || ports[out].number == 0) return out;
    exits.push_back(out);
    at = ports[out].peer;
  }
  return ports[at].HasLid(cargo.dlid) || Drop(at, Tally::kReceiveErrors, cargo) ? at : kNoPort;
}

void Subnet::Count(u32 exit, u64 packets, u64 octets, bool is_multicast) const {
  SubnetPort &sender = ports[exit], &receiver = ports[sender.peer];
  sender[Tally::kSentOctets] += octets;
  sender[is_multicast ? Tally::kSentMulticast : Tally::kSentUnicast] += packets;
  receiver[Tally::kReceivedOctets] += octets;
  receiver[is_multicast ? Tally::kReceivedMulticast : Tally::kReceivedUnicast] += packets;
}

u32 Subnet::Forward(u32 from, const Cargo& cargo) const {
  Exits exits;
  const u32 to = Trace(from, cargo, exits);
  for (const u32 exit : exits) Count(exit, 1, cargo.octets);
  return to;
}

void Subnet::Spread(u32 from, const Cargo& cargo, absl::FunctionRef<void(u32)> arrive) const {
  if (!MayCross(from, from, cargo)) return;
  Exits reached;  // The switches that it has passed. A packet that comes to one again is in a loop.
  for (Exits pending = {from}; !pending.empty();) {
    const u32 exit = pending.back(), at = ports[exit].peer;
    pending.pop_back();
    Count(exit, 1, cargo.octets, /*is_multicast=*/true);
    if (!IsSwitch(at)) {
      arrive(at);
      continue;
    }
    const bool has_looped = std::ranges::count(reached, ports[at].node) != 0;
    reached.push_back(ports[at].node);
    for (const u32 out : MulticastPorts(at, cargo, has_looped ? kMaxHops : 0)) {
      pending.push_back(out);
    }
  }
}

}  // namespace wick::emu::internal
