#include "wick/internal/network/paths.h"

#include "absl/strings/str_format.h"

namespace wick::emu::internal {
namespace {

// The part of a path that lies in one subnet.
struct Leg {
  u32 from, to;
  u16 dlid;
};

// Empty if no routers join the two. A router sends to a port's base LID.
std::vector<Leg> LegsOf(const Subnet& subnet, u32 from, u32 to, u8 offset) {
  const SubnetPort &near = subnet.ports[from], &far = subnet.ports[to];
  if (near.subnet == far.subnet) return {{from, to, static_cast<u16>(far.info.lid() + offset)}};
  u32 at = subnet.Gateway(near.subnet, far.subnet);
  if (at == kNoPort || offset != 0 || near.info.gid_prefix() == far.info.gid_prefix()) return {};
  std::vector<Leg> legs = {{from, at, subnet.ports[at].info.lid()}};
  while (at != to) {
    const auto relay = subnet.RelayTo(at, to);
    if (!relay) return {};
    at = relay->next;
    legs.push_back({relay->out, at, subnet.ports[at].info.lid()});
  }
  return legs;
}

Cargo ProbeTo(u16 dlid, u8 level) { return {dlid, 0xffff, level, false, 0, 0, /*is_probe=*/true}; }

std::string ExplainExit(const Subnet& subnet, u32 in, u32 out, u8 level) {
  const std::string name = subnet.NameOf(out);
  if (!subnet.IsUp(out)) return name + " is down";
  if (!subnet.IsActive(out) || !subnet.IsActive(subnet.ports[out].peer)) {
    return "the link at " + name + " is not active";
  }
  const u8 lane = subnet.LaneOf(in, out, level);
  if (lane >> (subnet.ports[out].info.lanes_in_use() - 1) == 0) {
    return "the link at " + name + " shuts the default partition out";
  }
  return absl::StrFormat("%s gives service level %d the lane %d, which it lacks", name, level,
                         lane);
}

std::string ExplainLeg(const Subnet& subnet, const Leg& leg, u8 level) {
  for (const u32 end : {leg.from, leg.to}) {
    if (!subnet.IsUp(end)) return subnet.NameOf(end) + " is down";
    if (subnet.ports[end].info.lid() == 0) return subnet.NameOf(end) + " has no LID";
  }
  Subnet::Exits exits;
  const u32 end = subnet.Trace(leg.from, ProbeTo(leg.dlid, level), exits);
  if (end == leg.to) return {};
  if (end != kNoPort) return absl::StrFormat("%s has LID %d too", subnet.NameOf(end), leg.dlid);
  if (exits.empty() && !subnet.IsSwitch(leg.from))
    return ExplainExit(subnet, leg.from, leg.from, level);
  const u32 at = exits.empty() ? leg.from : subnet.ports[exits.back()].peer;
  if (!subnet.IsSwitch(at))
    return absl::StrFormat("LID %d leads to %s", leg.dlid, subnet.NameOf(at));
  const SubnetNode& node = subnet.NodeAt(at);
  const u8 number =
      leg.dlid <= node.info.linear_top() ? ~subnet.LinearTable(node)[leg.dlid] : kNoRoute;
  if (number == 0 || number > node.port_count) {
    return absl::StrFormat("\"%s\" has no route to LID %d", node.Description(), leg.dlid);
  }
  const u32 out = node.first_port + number;
  if (out == at || exits.size() >= kMaxHops) {
    return absl::StrFormat("LID %d goes round in a circle, through %s", leg.dlid,
                           subnet.NameOf(out));
  }
  return ExplainExit(subnet, at, out, level);
}

}  // namespace

std::optional<Path> TracePath(const Subnet& subnet, u32 from, u32 to, u8 level, u8 offset,
                              Subnet::Exits& exits) {
  const std::vector<Leg> legs = LegsOf(subnet, from, to, offset);
  if (legs.empty()) return std::nullopt;
  for (const Leg& leg : legs) {
    Subnet::Exits passed;
    if (subnet.Trace(leg.from, ProbeTo(leg.dlid, level), passed) != leg.to) return std::nullopt;
    exits.insert(exits.end(), passed.begin(), passed.end());
  }
  return Path{legs[0].dlid, level, legs.size() > 1};
}

std::optional<Path> FindPath(const Subnet& subnet, u32 from, u32 to) {
  return FindPath(subnet, from, to, {});
}

std::optional<Path> FindPath(const Subnet& subnet, u32 from, u32 to, const PathLevels& levels) {
  Subnet::Exits exits;
  return TracePath(subnet, from, to, levels.Between(from, to), 0, exits);
}

std::string ExplainNoPath(const Subnet& subnet, u32 from, u32 to, u8 level, u8 offset) {
  const std::vector<Leg> legs = LegsOf(subnet, from, to, offset);
  for (const Leg& leg : legs) {
    if (std::string cause = ExplainLeg(subnet, leg, level); !cause.empty()) return cause;
  }
  if (!legs.empty()) return {};
  const u64 prefix = subnet.ports[to].info.gid_prefix();
  return subnet.ports[from].info.gid_prefix() == prefix
             ? absl::StrFormat("their subnets both have the prefix %#x", prefix)
             : "no router that is active joins their subnets";
}

std::string ExplainSubnets(const Subnet& subnet, u32 from, const Route& route) {
  if (subnet.subnet_count() == 1) return {};
  const bool has_grh = route.framing == Framing::kGlobal;
  const u32 own = subnet.ports[from].subnet;
  u32 to = has_grh ? subnet.PortOfGid(route.dgid) : kNoPort;
  for (const u32 port : to == kNoPort ? subnet.end_ports() : std::span<const u32>()) {
    if (subnet.ports[port].HasLid(route.dlid) &&
        (to == kNoPort || subnet.ports[port].subnet == own))
      to = port;
  }
  if (to == kNoPort) return {};
  if (subnet.ports[to].subnet == own) {
    return subnet.IsRouter(to)
               ? absl::StrFormat("LID %d is a router's, and the path %s", route.dlid,
                                 has_grh ? "has a GID that no port has" : "has no GRH")
               : "";
  }
  const std::string where = subnet.NameOf(to) + " is in another subnet";
  const std::vector<Leg> legs = LegsOf(subnet, from, to, 0);
  if (legs.empty())
    return where + ", and " + ExplainNoPath(subnet, from, to, route.service_level, 0);
  if (has_grh && subnet.ports[legs[0].to].HasLid(route.dlid) && route.hop_limit >= legs.size()) {
    return ExplainNoPath(subnet, from, to, route.service_level, 0);
  }
  return absl::StrFormat(
      "%s, so the path needs the router's LID, %d, and a GRH with a hop limit of %d or more; the "
      "subnet administrator gives such paths, as for rdma_cm",
      where, legs[0].dlid, legs.size());
}

}  // namespace wick::emu::internal
