#include "routing/route_walker.h"

#include <map>

namespace wick::emu::internal {
namespace {

static_assert(kSubnetLanes == 4 && kServiceLevels == 16);
constexpr RouteWalker::Traffic kOnLaneZero = 0x1111'1111'1111'1111;

// The same levels on all lanes.
constexpr RouteWalker::Traffic LevelsIn(RouteWalker::Traffic traffic) {
  return ((traffic | traffic >> 1 | traffic >> 2 | traffic >> 3) & kOnLaneZero) * 0xf;
}

}  // namespace

RouteWalker::RouteWalker(const Subnet& subnet, const SwitchGraph& graph, bool needs_active)
    : subnet_(subnet),
      graph_(graph),
      needs_active_(needs_active),
      link_of_port_(subnet.ports.size(), kNoLink),
      switch_of_node_(subnet.nodes.size()),
      steps_(graph.size()) {
  size_t turns = 0;
  for (u32 at = 0; at < graph.size(); ++at) {
    const SwitchGraph::Switch& each = graph.switches[at];
    switch_of_node_[subnet.ports[each.first_port].node] = at;
    for (size_t i = 0; i < each.links.size(); ++i)
      link_of_port_[each.first_port + each.links[i].port] = i;
    first_turn_.push_back(std::exchange(turns, turns + each.links.size() * each.links.size()));
  }
  turns_.resize(turns);
}

bool RouteWalker::Works(u32 port) const {
  return needs_active_ ? subnet_.IsActive(port) && subnet_.IsActive(subnet_.ports[port].peer)
                       : subnet_.IsUp(port);
}

RouteWalker::Traffic RouteWalker::LanesOf(u32 in, u32 out) const {
  constexpr Traffic kUntouchedMap = 0x8421'8421'8421'8421;
  const u32 lanes = std::min(1U << (subnet_.ports[out].info.lanes_in_use() - 1), kSubnetLanes);
  const std::span<const u8> map = subnet_.LaneMap(in, out);
  if (fw::Load<u64>(map.data()) == 0) return kUntouchedMap & kOnLaneZero * ((1 << lanes) - 1);
  Traffic traffic = 0;
  for (u32 level = 0; level < kServiceLevels; ++level) {
    const u32 lane = Subnet::LaneIn(map, level);
    if (lane < lanes) traffic |= Traffic{1} << (4 * level + lane);
  }
  return traffic;
}

bool RouteWalker::FareAlike(u32 a, u32 b) const {
  if (Works(a) != Works(b) || LevelsIn(LanesOf(a, a)) != LevelsIn(LanesOf(b, b)) ||
      (subnet_.ports[a].info.lid() == 0) != (subnet_.ports[b].info.lid() == 0)) {
    return false;
  }
  const auto maps = [this](u32 end) {
    const u32 in = subnet_.ports[end].peer;
    const std::span<u8> first = subnet_.LaneMap(in, subnet_.EndPort(in));
    return std::span(first.data(), first.size() * (subnet_.NodeAt(in).port_count + 1));
  };
  return std::ranges::equal(maps(a), maps(b));
}

std::vector<RouteWalker::Senders> RouteWalker::FindSenders(bool joins) const {
  std::vector<Senders> all;
  for (u32 at = 0; at < graph_.size(); ++at) {
    for (const u32 end : graph_.switches[at].ends) {
      if (!joins || all.empty() || all.back().at != at || !FareAlike(all.back().ports[0], end))
        all.push_back({at, {}});
      all.back().ports.push_back(end);
    }
  }
  return all;
}

void RouteWalker::Aim(u32 to, u16 lid) {
  std::ranges::fill(steps_, Step{kNoPort, kNoLink, 0, 0, 0});
  for (u32 at = 0; at < graph_.size() && lid != 0; ++at) {
    Step& step = steps_[at];
    const u32 first = graph_.switches[at].first_port;
    const SubnetNode& node = subnet_.NodeAt(first);
    if (subnet_.ports[first].HasLid(lid)) {
      step.exit = first;
      step.arriving = first == to ? kAllLevels : 0;
      continue;
    }
    const u8 number = lid <= node.info.linear_top() ? ~subnet_.LinearTable(node)[lid] : kNoRoute;
    if (number == 0 || number > node.port_count || !Works(first + number)) continue;
    step.exit = first + number;
    step.link = link_of_port_[step.exit];
    if (subnet_.ports[step.exit].peer == to) step.arriving = kAllLevels;
    if (step.link != kNoLink) ++steps_[graph_.LinksOf(at)[step.link].peer].feeders;
  }
  // Switches that send in a circle always have a feeder left, so nothing arrives from them.
  order_.clear();
  for (u32 at = 0; at < graph_.size(); ++at) {
    if (steps_[at].feeders == 0) order_.push_back(at);
  }
  for (size_t i = 0; i < order_.size(); ++i) {
    const u8 link = steps_[order_[i]].link;
    if (link == kNoLink) continue;
    const u32 next = graph_.LinksOf(order_[i])[link].peer;
    if (--steps_[next].feeders == 0) order_.push_back(next);
  }
  for (size_t i = needs_active_ ? order_.size() : 0; i-- > 0;) {
    Step& step = steps_[order_[i]];
    if (step.link == kNoLink) continue;
    const Step& next = steps_[graph_.LinksOf(order_[i])[step.link].peer];
    if (next.arriving == 0) continue;
    step.arriving =
        next.exit == to
            ? kAllLevels
            : next.arriving & LevelsIn(LanesOf(subnet_.ports[step.exit].peer, next.exit));
  }
}

RouteWalker::Traffic RouteWalker::Enter(u32 at, u32 from, Traffic levels) const {
  const u32 exit = steps_[at].exit;
  if (exit == kNoPort || subnet_.ports[from].info.lid() == 0) return 0;
  u32 in = from;
  if (from != graph_.switches[at].first_port) {
    if (!Works(from)) return 0;
    levels &= LevelsIn(LanesOf(from, from));
    in = subnet_.ports[from].peer;
  }
  return exit == graph_.switches[at].first_port ? levels : levels & LanesOf(in, exit);
}

RouteWalker::Traffic RouteWalker::Probe(u32 at, u32 from, Traffic levels) const {
  return LevelsIn(Enter(at, from, levels)) & steps_[at].arriving;
}

void RouteWalker::Send(u32 at, u32 from, Traffic levels) {
  if (steps_[at].link != kNoLink) steps_[at].leaving |= Enter(at, from, levels);
}

void RouteWalker::Carry() {
  for (const u32 at : order_) {
    const Step& step = steps_[at];
    if (step.link == kNoLink || step.leaving == 0) continue;
    const SwitchGraph::Link& link = graph_.LinksOf(at)[step.link];
    Step& next = steps_[link.peer];
    if (next.link == kNoLink || next.link == link.back) continue;
    turns_[TurnOf(link.peer, link.back, next.link)] |= step.leaving;
    next.leaving |= LevelsIn(step.leaving) & LanesOf(subnet_.ports[step.exit].peer, next.exit);
  }
}

std::vector<u32> RouteWalker::AwaitedBy(u32 channel) const {
  const u32 in = subnet_.ports[channel / kSubnetLanes].peer,
            at = switch_of_node_[subnet_.ports[in].node];
  const SwitchGraph::Switch& each = graph_.switches[at];
  std::vector<u32> awaited;
  for (size_t link = 0; link < each.links.size(); ++link) {
    const Traffic passing =
        turns_[TurnOf(at, link_of_port_[in], link)] & kOnLaneZero << channel % kSubnetLanes;
    if (passing == 0) continue;
    const u32 out = each.first_port + each.links[link].port;
    const Traffic onwards = LevelsIn(passing) & LanesOf(in, out);
    for (u32 lane = 0; lane < kSubnetLanes; ++lane) {
      if ((onwards & kOnLaneZero << lane) != 0) awaited.push_back(out * kSubnetLanes + lane);
    }
  }
  return awaited;
}

u32 RouteWalker::FindChannelOnLoop() const {
  enum State : u8 { kNew, kOnPath, kDone };
  std::vector<State> states(subnet_.ports.size() * kSubnetLanes, kNew);
  std::vector<std::pair<u32, std::vector<u32>>> path;
  const auto visit = [&](u32 channel) {
    states[channel] = kOnPath;
    path.emplace_back(channel, AwaitedBy(channel));
  };
  for (u32 first = 0; first < states.size(); ++first) {
    if (states[first] != kNew || link_of_port_[first / kSubnetLanes] == kNoLink) continue;
    for (visit(first); !path.empty();) {
      std::vector<u32>& left = path.back().second;
      if (left.empty()) {
        states[path.back().first] = kDone;
        path.pop_back();
        continue;
      }
      const u32 next = left.back();
      left.pop_back();
      if (states[next] == kOnPath) return next;
      if (states[next] == kNew) visit(next);
    }
  }
  return kUnreached;
}

// The shortest through a channel that is on one.
std::vector<LinkLane> RouteWalker::FindLoop() const {
  const u32 first = FindChannelOnLoop();
  if (first == kUnreached) return {};
  std::map<u32, u32> waiter_of;
  std::vector<u32> queue = {first};
  for (size_t i = 0; !waiter_of.contains(first); ++i) {
    for (const u32 next : AwaitedBy(queue[i])) {
      if (waiter_of.emplace(next, queue[i]).second) queue.push_back(next);
    }
  }
  std::vector<LinkLane> loop;
  for (u32 at = first; loop.empty() || at != first;) {
    at = waiter_of[at];
    loop.push_back({at / kSubnetLanes, static_cast<u8>(at % kSubnetLanes)});
  }
  std::ranges::reverse(loop);
  return loop;
}

bool HasCreditLoop(const Subnet& subnet, const SwitchGraph& graph) {
  RouteWalker walker(subnet, graph, /*needs_active=*/false);
  const std::vector<RouteWalker::Senders> senders = walker.FindSenders(/*joins=*/true);
  for (const SwitchGraph::Switch& target : graph.switches) {
    for (const u32 to : target.ends) {
      const mad::PortInfo& info = subnet.ports[to].info;
      for (u32 offset = 0; offset >> info.lmc() == 0; ++offset) {
        walker.Aim(to, info.lid() + offset);
        for (const auto& [at, ports] : senders) walker.Send(at, ports[0], RouteWalker::kAllLevels);
        walker.Carry();
      }
    }
  }
  return !walker.FindLoop().empty();
}

}  // namespace wick::emu::internal
