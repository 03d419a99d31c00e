#include "timed/shortest_ways.h"

#include "wick/emu/route.h"

namespace wick::emu::internal {

void ShortestWays::FollowSubnet() {
  if (std::exchange(generation_, subnet_.generation()) == subnet_.generation()) return;
  steps_.assign(subnet_.nodes.size(), {});
  distances_.assign(subnet_.nodes.size(), {});
  last_switches_.assign(kFirstMulticastLid, std::nullopt);
  for (u32 index = 0; index < subnet_.ports.size(); ++index) {
    const SubnetPort& port = subnet_.ports[index];
    const bool faces_switch = port.peer != kNoPort && subnet_.IsSwitch(port.peer);
    if (subnet_.IsSwitch(index) && faces_switch && port.info.state() == fw::PortState::kActive) {
      steps_[port.node].push_back({index, subnet_.ports[port.peer].node});
    }
    const u32 last = subnet_.IsSwitch(index) ? index : faces_switch ? port.peer : kNoPort;
    if (last == kNoPort) continue;
    for (u32 lid = port.info.lid(); lid < kFirstMulticastLid && port.HasLid(lid); ++lid) {
      last_switches_[lid] = subnet_.ports[last].node;
    }
  }
}

std::optional<u32> ShortestWays::LastSwitchOf(u16 lid) {
  FollowSubnet();
  return lid < last_switches_.size() ? last_switches_[lid] : std::nullopt;
}

const std::vector<u16>& ShortestWays::DistancesTo(u32 to) {
  FollowSubnet();
  std::vector<u16>& distances = distances_[to];
  if (!distances.empty()) return distances;
  distances.assign(subnet_.nodes.size(), kUnreached);
  distances[to] = 0;
  std::vector<u32> reached = {to};
  for (size_t next = 0; next < reached.size(); ++next) {
    for (const Step& step : steps_[reached[next]]) {
      if (distances[step.node] != kUnreached) continue;
      distances[step.node] = distances[reached[next]] + 1;
      reached.push_back(step.node);
    }
  }
  return distances;
}

std::span<const u32> ShortestWays::Between(u32 from, u32 to) {
  const std::vector<u16>& distances = DistancesTo(to);
  ways_.clear();
  for (const Step& step : steps_[from]) {
    if (distances[step.node] < distances[from]) ways_.push_back(step.port);
  }
  return ways_;
}

}  // namespace wick::emu::internal
