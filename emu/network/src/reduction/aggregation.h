// The switches' aggregation nodes, and the trees that they form. Each has its switch's LID.
#pragma once

#include <set>

#include "reduction/switch_qp.h"
#include "timed/timed_network.h"

namespace wick::emu::internal {

class Aggregation {
 public:
  Aggregation(const Subnet& subnet, TimedNetwork& network) : subnet_(subnet), network_(network) {}

  absl::StatusOr<std::vector<Switches::TreeEnd>> AddTree(
      std::span<const Switches::TreeEnd> members);
  // Takes a packet that has come to a switch's port 0.
  void OnPacket(u32 port, const Packet& packet);

  void AdvanceTo(Time now);
  Time NextDeadline() const { return deadlines_.empty() ? kNever : deadlines_.begin()->first; }

 private:
  static constexpr u32 kFirstQpn = 0x100;

  // One tree's node on one switch. QPs go by their numbers, which are unique in the subnet.
  struct TreeNode {
    u32 port;
    std::vector<u32> children{};
    std::optional<u32> parent{};
  };
  struct Connection {
    SwitchQp qp;
    size_t node;
  };

  absl::StatusOr<u32> ChooseRoot(const std::set<u32>& leaves) const;
  Switches::TreeEnd NextEnd(size_t node, u32 ahead = 0) const;
  u32 Connect(size_t node, const Switches::TreeEnd& peer);
  void Serve(const TreeNode& node);
  // Does something to a QP, and notes its new deadline.
  void Use(u32 qpn, absl::FunctionRef<void(SwitchQp&)> action);
  SwitchQp& QpAt(u32 qpn) { return connections_[qpn - kFirstQpn].qp; }

  const Subnet& subnet_;
  TimedNetwork& network_;
  std::vector<TreeNode> nodes_;
  std::deque<Connection> connections_;
  std::set<std::pair<Time, u32>> deadlines_;
};

}  // namespace wick::emu::internal
