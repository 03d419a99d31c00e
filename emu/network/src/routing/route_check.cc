#include "wick/internal/network/route_check.h"

#include "routing/route_walker.h"

namespace wick::emu::internal {
namespace {

class RouteChecker {
 public:
  RouteChecker(const Subnet& subnet, const PathLevels* levels)
      : subnet_(subnet), levels_(levels), ends_(subnet.subnet_count()) {
    for (const u32 port : subnet.end_ports()) ends_[subnet.ports[port].subnet].push_back(port);
    for (std::vector<u32>& ends : ends_) std::ranges::sort(ends);
  }

  RouteCheck Check() && {
    const std::vector<SwitchGraph> graphs = SwitchGraph::AllOf(subnet_);
    for (size_t i = 0; i < graphs.size(); ++i) CheckWithin(graphs[i], ends_[i]);
    for (size_t near = 0; near < ends_.size(); ++near) {
      for (size_t far = 0; far < ends_.size(); ++far) {
        if (near != far) CheckBetween(ends_[near], ends_[far]);
      }
    }
    return std::move(found_);
  }

 private:
  u8 LevelOf(u32 from, u32 to, u8 offset) const {
    return levels_ != nullptr ? levels_->Between(from, to, offset) : 0;
  }

  bool Arrives(u32 from, u32 to, u8 offset) const {
    Subnet::Exits exits;
    return TracePath(subnet_, from, to, LevelOf(from, to, offset), offset, exits).has_value();
  }

  // All the senders but `to` itself.
  void Note(std::span<const u32> senders, u32 to, u8 offset, bool arrives) {
    const bool has_switch = subnet_.IsSwitch(to) || subnet_.IsSwitch(senders[0]);
    const u64 count = senders.size() - std::ranges::count(senders, to);
    if (!has_switch) found_.pairs += count;
    if (arrives) return;
    (has_switch ? found_.unreachable_switches : found_.unreachable) += count;
    for (const u32 from : senders) {
      if (has_switch || found_.examples.size() == RouteCheck::kMostExamples) return;
      if (from == to) continue;
      found_.examples.push_back(
          {from, to, static_cast<u16>(subnet_.ports[to].info.lid() + offset),
           ExplainNoPath(subnet_, from, to, LevelOf(from, to, offset), offset)});
    }
  }

  void CheckWithin(const SwitchGraph& graph, const std::vector<u32>& ends) {
    RouteWalker walker(subnet_, graph, /*needs_active=*/true);
    auto senders = walker.FindSenders(/*joins=*/levels_ == nullptr || !levels_->find);
    for (u32 at = 0; at < graph.size(); ++at)
      senders.push_back({at, {graph.switches[at].first_port}});
    std::vector<u32> without_switch;
    std::ranges::copy_if(ends, std::back_inserter(without_switch), [this](u32 port) {
      return !subnet_.IsSwitch(port) && !subnet_.IsSwitch(subnet_.ports[port].peer);
    });
    for (const u32 to : ends) {
      const mad::PortInfo& info = subnet_.ports[to].info;
      for (u32 offset = 0; offset >> info.lmc() == 0; ++offset) {
        walker.Aim(to, info.lid() + offset);
        for (const auto& [at, ports] : senders) {
          const u32 from = ports[0];
          const RouteWalker::Traffic level = RouteWalker::OfLevel(LevelOf(from, to, offset));
          Note(ports, to, offset, walker.Probe(at, from, level) != 0);
          if (subnet_.IsSwitch(from) || subnet_.IsSwitch(to)) continue;
          walker.Send(at, from, levels_ != nullptr ? level : RouteWalker::kAllLevels);
        }
        walker.Carry();
        for (const u32& from : without_switch)
          Note({&from, 1}, to, offset, Arrives(from, to, offset));
      }
    }
    if (found_.loop.empty()) found_.loop = walker.FindLoop();
  }

  // Each adapter's path to the router has been checked, so one that has it stands for all.
  void CheckBetween(const std::vector<u32>& near, const std::vector<u32>& far) {
    const auto is_adapter = [this](u32 port) { return subnet_.NodeAt(port).number != 0; };
    std::vector<u32> senders;
    std::ranges::copy_if(near, std::back_inserter(senders), is_adapter);
    if (senders.empty() || far.empty()) return;
    const u32 gateway =
        subnet_.Gateway(subnet_.ports[near[0]].subnet, subnet_.ports[far[0]].subnet);
    const auto split = std::stable_partition(senders.begin(), senders.end(), [&](u32 from) {
      return gateway != kNoPort && Arrives(from, gateway, 0);
    });
    const std::span<const u32> joined(senders.begin(), split), cut_off(split, senders.end());
    for (const u32 to : far) {
      if (!is_adapter(to)) continue;
      if (!joined.empty()) Note(joined, to, 0, Arrives(joined[0], to, 0));
      if (!cut_off.empty()) Note(cut_off, to, 0, false);
    }
  }

  const Subnet& subnet_;
  const PathLevels* levels_;
  std::vector<std::vector<u32>> ends_;  // Of each subnet.
  RouteCheck found_;
};

}  // namespace

RouteCheck CheckRoutes(const Subnet& subnet, const PathLevels* levels) {
  return RouteChecker(subnet, levels).Check();
}

}  // namespace wick::emu::internal
