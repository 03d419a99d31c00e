// How routers pass a packet on by its GID. Each knows every port's GID and LID, whoever gave them.
#include "wick/emu/route.h"
#include "wick/internal/network/subnet.h"

namespace wick::emu::internal {

std::vector<Subnet::Approach> Subnet::ApproachesTo(u32 subnet) const {
  std::vector<Approach> approaches(subnet_count());
  approaches[subnet].routers = 0;
  std::vector<u32> queue = {subnet};
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const u32 out : router_ports_) {
      if (ports[out].subnet != queue[next] || !IsActive(out)) continue;
      const SubnetNode& router = NodeAt(out);
      for (u32 in = router.first_port + 1; in <= router.first_port + router.port_count; ++in) {
        Approach& approach = approaches[ports[in].subnet];
        if (!IsActive(in) || approach.routers != UINT32_MAX) continue;
        approach = {in, approaches[queue[next]].routers + 1};
        queue.push_back(ports[in].subnet);
      }
    }
  }
  return approaches;
}

u32 Subnet::Gateway(u32 from_subnet, u32 to_subnet) const {
  return ApproachesTo(to_subnet)[from_subnet].gateway;
}

std::optional<Subnet::Relay> Subnet::RelayTo(u32 in, u32 to) const {
  if (ports[to].node == ports[in].node) return std::nullopt;
  const u32 first = NodeAt(in).first_port + 1, end = first + NodeAt(in).port_count;
  for (u32 out = first; out < end; ++out) {
    if (IsActive(out) && ports[out].subnet == ports[to].subnet) return Relay{out, to};
  }
  const std::vector<Approach> approaches = ApproachesTo(ports[to].subnet);
  std::optional<Relay> best;
  u32 fewest = UINT32_MAX;
  for (u32 out = first; out < end; ++out) {
    const Approach& approach = approaches[ports[out].subnet];
    if (!IsActive(out) || approach.routers >= fewest) continue;
    fewest = approach.routers;
    best = {out, approach.gateway};
  }
  return best;
}

u32 Subnet::CrossRouter(u32 in, Packet& packet, bool is_probe) const {
  Route route = ParseRoute(packet);
  Cargo cargo = Cargo::Of(packet);
  cargo.is_probe = is_probe;
  // A hop limit of 0 or 1 keeps a packet in its subnet.
  const bool may_leave =
      route.framing == Framing::kGlobal && route.hop_limit > 1 && ports[in].HasLid(route.dlid);
  const u32 to = may_leave ? PortOfGid(route.dgid) : kNoPort;
  const auto relay = to != kNoPort ? RelayTo(in, to) : std::nullopt;
  if (!relay) {
    Drop(in, Tally::kReceiveErrors, cargo);
    return kNoPort;
  }
  route.slid = ports[relay->out].info.lid();
  route.dlid = cargo.dlid = ports[relay->next].info.lid();
  --route.hop_limit;
  const RouteHeader header(route);
  std::copy_n(header.bytes, header.size, packet.header);
  SealRoute(packet);
  return MayCross(relay->out, relay->out, cargo) ? relay->out : kNoPort;
}

u32 Subnet::PassRouters(u32 at, Packet& packet, bool is_probe) const {
  while (at != kNoPort && IsRouter(at)) {
    const u32 out = CrossRouter(at, packet, is_probe);
    if (out == kNoPort) return kNoPort;
    Cargo cargo = Cargo::Of(packet);
    cargo.is_probe = is_probe;
    Exits exits = {out};
    at = TraceOn(ports[out].peer, cargo, exits);
    if (is_probe) continue;
    for (const u32 exit : exits) Count(exit, 1, cargo.octets);
  }
  return at;
}

}  // namespace wick::emu::internal
