#include "reduction/aggregation.h"

#include "absl/strings/str_format.h"
#include "reduction/arithmetic.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {

// The switch from which the farthest leaf is nearest.
absl::StatusOr<u32> Aggregation::ChooseRoot(const std::set<u32>& leaves) const {
  std::vector<u16> farthest(subnet_.nodes.size());
  for (const u32 leaf : leaves) {
    std::ranges::transform(farthest, network_.ways.DistancesTo(leaf), farthest.begin(),
                           [](u16 a, u16 b) { return std::max(a, b); });
  }
  const auto root = std::ranges::min_element(farthest);
  if (*root != ShortestWays::kUnreached) return root - farthest.begin();
  return absl::FailedPreconditionError(
      "no switch reaches all the members; a reduction tree crosses no router or dead link");
}

Switches::TreeEnd Aggregation::NextEnd(size_t node, u32 ahead) const {
  return {subnet_.ports[nodes_[node].port].info.lid(),
          static_cast<u32>(kFirstQpn + connections_.size() + ahead), /*psn=*/0};
}

u32 Aggregation::Connect(size_t node, const Switches::TreeEnd& peer) {
  const Switches::TreeEnd own = NextEnd(node);
  const auto send = [this, port = nodes_[node].port](const Packet& packet) {
    network_.Send(port, packet, Cargo::Of(packet));
  };
  connections_.push_back({SwitchQp(own, peer, send), node});
  return own.qpn;
}

absl::StatusOr<std::vector<Switches::TreeEnd>> Aggregation::AddTree(
    std::span<const Switches::TreeEnd> members) {
  if (members.empty()) return absl::InvalidArgumentError("a reduction tree needs a member");
  std::vector<u32> leaves;
  for (const Switches::TreeEnd& member : members) {
    const std::optional<u32> leaf = network_.ways.LastSwitchOf(member.lid);
    if (!leaf) {
      return absl::NotFoundError(absl::StrFormat("no port with LID %d is on a switch", member.lid));
    }
    leaves.push_back(*leaf);
  }
  WICK_ASSIGN_OR_RETURN(const u32 root, ChooseRoot({leaves.begin(), leaves.end()}));

  std::map<u32, size_t> by_switch;
  const auto add = [&](u32 at) {
    const bool is_new = by_switch.try_emplace(at, nodes_.size()).second;
    if (is_new) nodes_.push_back({subnet_.nodes[at].first_port});
    return is_new;
  };
  std::vector<Switches::TreeEnd> ends;
  for (size_t i = 0; i < members.size(); ++i) {
    bool lacks_parent = add(leaves[i]);
    const size_t leaf = by_switch[leaves[i]];
    ends.push_back(NextEnd(leaf));
    nodes_[leaf].children.push_back(Connect(leaf, members[i]));
    for (u32 at = leaves[i]; lacks_parent && at != root;) {
      const u32 above = subnet_.ports[subnet_.ports[network_.ways.Between(at, root)[0]].peer].node;
      lacks_parent = add(above);
      const size_t child = by_switch[at], parent = by_switch[above];
      const Switches::TreeEnd lower = NextEnd(child);
      nodes_[child].parent = Connect(child, NextEnd(parent, /*ahead=*/1));
      nodes_[parent].children.push_back(Connect(parent, lower));
      at = above;
    }
  }
  return ends;
}

void Aggregation::Use(u32 qpn, absl::FunctionRef<void(SwitchQp&)> action) {
  SwitchQp& qp = QpAt(qpn);
  deadlines_.erase({qp.deadline(), qpn});
  action(qp);
  if (qp.deadline() != kNever) deadlines_.emplace(qp.deadline(), qpn);
}

void Aggregation::OnPacket(u32 port, const Packet& packet) {
  const u32 qpn = ReadBth(packet).dest_qpn();
  if (qpn - kFirstQpn >= connections_.size()) return;
  const TreeNode& node = nodes_[connections_[qpn - kFirstQpn].node];
  if (node.port != port) return;
  Use(qpn, [&](SwitchQp& qp) { qp.OnPacket(network_.links.now(), packet); });
  Serve(node);
}

void Aggregation::Serve(const TreeNode& node) {
  const auto has_message = [&](u32 qpn) { return !QpAt(qpn).received.empty(); };
  const auto take = [&](u32 qpn) {
    SwitchQp::Message message = std::move(QpAt(qpn).received.front());
    QpAt(qpn).received.pop_front();
    return message;
  };
  const auto post = [&](std::span<const u32> qpns, const SwitchQp::Message& message) {
    for (const u32 qpn : qpns) {
      Use(qpn, [&](SwitchQp& qp) { qp.Post(network_.links.now(), message); });
    }
  };
  while (node.parent && has_message(*node.parent)) post(node.children, take(*node.parent));
  while (std::ranges::all_of(node.children, has_message)) {
    // Always in the children's order, so that a sum of floats does not depend on who came first.
    SwitchQp::Message total = take(node.children[0]);
    for (const u32 child : std::span(node.children).subspan(1)) ReduceInto(total, take(child));
    post(node.parent ? std::span(&*node.parent, 1) : std::span(node.children), total);
  }
}

void Aggregation::AdvanceTo(Time now) {
  while (NextDeadline() <= now) {
    Use(deadlines_.begin()->second, [&](SwitchQp& qp) { qp.Retry(now); });
  }
}

}  // namespace wick::emu::internal
