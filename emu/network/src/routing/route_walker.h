// Follows the tables of one subnet for all senders at once, and notes which channel waits for
// which.
#pragma once

#include "routing/switch_graph.h"
#include "wick/internal/network/route_check.h"

namespace wick::emu::internal {

class RouteWalker {
 public:
  // Four bits for each service level, one for each lane on which it travels.
  using Traffic = u64;
  static constexpr Traffic kAllLevels = ~Traffic{0};
  static constexpr Traffic OfLevel(u8 level) { return Traffic{0xf} << 4 * level; }

  // End ports on one switch, whose packets fare alike.
  struct Senders {
    u32 at;
    std::vector<u32> ports;
  };

  // Unless `needs_active`, a link that is up will do.
  RouteWalker(const Subnet& subnet, const SwitchGraph& graph, bool needs_active);

  // Without `joins`, each port is by itself.
  std::vector<Senders> FindSenders(bool joins) const;

  // For each LID call Aim, then Send for each sender, and then Carry.
  void Aim(u32 to, u16 lid);
  // Gives those of the levels that arrive. `from` is on the switch `at`, or is its port 0.
  Traffic Probe(u32 at, u32 from, Traffic levels) const;
  void Send(u32 at, u32 from, Traffic levels);
  void Carry();

  std::vector<LinkLane> FindLoop() const;

 private:
  static constexpr u8 kNoLink = 0xff;
  struct Step {
    u32 exit;  // A port, which is port 0 at the target itself, or kNoPort.
    u8 link;   // If it leads to a switch.
    u32 feeders;
    Traffic arriving;  // The levels that arrive, once they are on the exit.
    Traffic leaving;
  };

  bool Works(u32 port) const;
  Traffic LanesOf(u32 in, u32 out) const;
  Traffic Enter(u32 at, u32 from, Traffic levels) const;
  bool FareAlike(u32 a, u32 b) const;
  size_t TurnOf(u32 at, u8 in, u8 out) const {
    return first_turn_[at] + size_t{in} * graph_.LinksOf(at).size() + out;
  }
  // Channels are numbered by their port and lane.
  std::vector<u32> AwaitedBy(u32 channel) const;
  u32 FindChannelOnLoop() const;

  const Subnet& subnet_;
  const SwitchGraph& graph_;
  const bool needs_active_;
  std::vector<u8> link_of_port_;
  std::vector<u32> switch_of_node_;
  std::vector<size_t> first_turn_;
  std::vector<Traffic> turns_;  // What comes in by one link and goes on by another.
  std::vector<Step> steps_;
  std::vector<u32> order_;  // Each switch comes before the one that it sends to.
};

// On any mix of service levels.
bool HasCreditLoop(const Subnet& subnet, const SwitchGraph& graph);

}  // namespace wick::emu::internal
