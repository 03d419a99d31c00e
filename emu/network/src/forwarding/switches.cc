// Joins adapters to a subnet, whose packets then cross it at once or hop by hop.
#include "wick/emu/switches.h"

#include <unordered_map>

#include "absl/strings/str_format.h"
#include "reduction/aggregation.h"
#include "wick/emu/route.h"
#include "wick/internal/network/manager.h"
#include "wick/internal/network/opensm_dumps.h"
#include "wick/internal/network/owned_subnet.h"
#include "wick/internal/network/subnet_attachment.h"
#include "wick/internal/network/subnet_routes.h"
#include "wick/node_address.h"
#include "wick/status_macros.h"

namespace wick::emu {

using internal::kNoPort;
using internal::kSubnetLanes;
using internal::Tally;

// An Ethernet fabric has a subnet too. No adapter sees it: it holds the cables and their counters,
// and its LIDs stand for the ports' MAC addresses.
class Switches::Model {
 public:
  Model(const Topology& topology, const Setup& its_setup)
      : memory_(topology),
        setup(its_setup),
        subnet(*memory_),
        management(subnet,
                   {std::bind_front(&Model::Deliver, this), std::bind_front(&Model::Sync, this),
                    [this] { SweepSoon(); }, [this] { return network.links.now(); }}),
        network(subnet, setup,
                {std::bind_front(&Model::Arrive, this), std::bind_front(&Model::Hold, this)}),
        aggregation(subnet, network) {
    StartManager(subnet, setup.options.lmc);
    if (setup.options.congestion_control && !is_ethernet()) EnableCongestionControl(subnet);
  }

  bool is_ethernet() const { return setup.link == LinkType::kRoce; }

  void Attach(uint32_t port_id, Adapter& adapter, const Profile& model) {
    if (wick::internal::NodeOfPortId(port_id) > subnet.adapter_count()) return;
    const uint32_t port = subnet.PortOf(port_id);
    Host& host = hosts_.emplace(port_id, Host{adapter, {subnet, management, port}}).first->second;
    if (!is_ethernet()) {
      adapter.AttachPort(host.attachment);
      if (!setup.timed) routes_.try_emplace(port_id, subnet, port, subnet.adapter_count());
      return;
    }
    Profile on_ethernet = model;
    on_ethernet.link_rate = PortRate(model, LinkType::kRoce);
    subnet.FitAdapter(port, on_ethernet);
    adapter.AttachCable(subnet.ports[port].physical);
    adapter.SetLineRate(RateOf(port));
  }

  void Send(uint32_t port_id, const Packet& packet) {
    if (!hosts_.contains(port_id)) return;
    const uint32_t port = subnet.PortOf(port_id);
    if (is_ethernet()) return SendOnEthernet(port, packet);
    if (ReadBth(packet).dest_qpn() <= 1) {
      PublishCounters();  // It may be a question to a performance agent.
      return management.Carry(port, packet);
    }
    const auto cargo = internal::Cargo::Of(packet);
    // The management lane is for QP 0 alone, and MayCross would not check such a packet's lane.
    if (cargo.is_smp) return;
    if (!setup.timed) return SendAtOnce(routes_.at(port_id), packet);
    if (subnet.ports[port].HasLid(cargo.dlid)) return Deliver(port_id, packet);
    if (IsMulticast(packet)) Deliver(port_id, packet);
    network.Send(port, packet, cargo);
  }

  void PublishCounters() {
    for (auto& [port_id, routes] : routes_) routes.PublishCounters();
  }

  void SyncAll() {
    for (auto& [port_id, host] : hosts_) host.adapter.SyncPort();
  }

  double RateOf(uint32_t port) const {
    return LinkRate::Of(subnet.ports[port].info).data_gbps() * 1e9;
  }

  void AdvanceTo(Time now) {
    network.links.AdvanceTo(now);
    aggregation.AdvanceTo(now);
    if (sweep_at_ <= now) {
      sweep_at_ = kNever;
      Sweep(subnet);
      SyncAll();
    }
  }

  Time NextDeadline() const {
    return std::min({network.links.NextDeadline(), aggregation.NextDeadline(), sweep_at_});
  }

 private:
  struct Host {
    Adapter& adapter;
    internal::SubnetAttachment attachment;
  };

  void SweepSoon() {
    if (dumped_levels) return;
    if (setup.options.sweep_delay <= Time::zero() || is_ethernet()) return Sweep(subnet);
    sweep_at_ = std::min(sweep_at_, network.links.now() + setup.options.sweep_delay);
  }

  void Sync(uint32_t port_id) {
    if (const auto host = hosts_.find(port_id); host != hosts_.end())
      host->second.adapter.SyncPort();
  }

  void Deliver(uint32_t port_id, const Packet& packet) {
    if (const auto host = hosts_.find(port_id); host != hosts_.end())
      host->second.adapter.Receive(packet);
  }

  void Arrive(uint32_t port, const Packet& packet) {
    if (subnet.IsRouter(port)) {
      Packet routed = packet;
      const uint32_t out = subnet.CrossRouter(port, routed);
      if (out != internal::kNoPort) network.Send(out, routed, internal::Cargo::Of(routed));
      return;
    }
    subnet.IsSwitch(port) ? aggregation.OnPacket(port, packet)
                          : Deliver(subnet.PortIdOf(port), packet);
  }

  void Hold(internal::Channel channel, bool holds) {
    if (subnet.IsRouter(channel.port)) return;
    Adapter& adapter = hosts_.at(subnet.PortIdOf(channel.port)).adapter;
    holds ? adapter.HoldSender(channel.lane) : adapter.ReleaseSenders(channel.lane);
  }

  void SendAtOnce(internal::SubnetRoutes& routes, const Packet& packet) {
    if (!IsMulticast(packet)) {
      if (const uint32_t port_id = routes.Cross(packet)) return Deliver(port_id, packet);
      Packet routed = packet;
      return Deliver(routes.CrossRouters(routed), routed);
    }
    routes.Spread(packet, [&](uint32_t port_id) { Deliver(port_id, packet); });
  }

  void SendOnEthernet(uint32_t port, const Packet& packet) {
    const auto receiver = hosts_.find(wick::internal::PortIdOfMac(DestinationMac(packet)));
    if (receiver == hosts_.end()) return;
    const internal::SubnetPort& far = receiver->second.attachment.port();
    const internal::Cargo cargo = {far.info.lid(), 0xffff, 0, false, /*payload=*/0, packet.size};
    if (setup.timed && &far != &subnet.ports[port]) return network.Send(port, packet, cargo);
    if (subnet.Forward(port, cargo) != kNoPort) receiver->second.adapter.Receive(packet);
  }

  internal::OwnedSubnet memory_;

 public:
  const Setup setup;
  internal::Subnet& subnet;
  internal::Management management;
  internal::TimedNetwork network;
  internal::Aggregation aggregation;
  std::vector<Place> deadlock;
  std::optional<internal::PathLevels> dumped_levels;  // Set if the tables are OpenSM's.

 private:
  std::unordered_map<uint32_t, Host> hosts_;
  std::map<uint32_t, internal::SubnetRoutes> routes_;  // By PortId, unless it is timed.
  Time sweep_at_ = kNever;
};

Switches::Switches(const Topology& topology) : Switches(topology, Setup()) {}
Switches::Switches(const Topology& topology, bool timed)
    : Switches(topology, Setup{.timed = timed}) {}
Switches::Switches(const Topology& topology, const Setup& setup)
    : model_(std::make_unique<Model>(topology, setup)) {}
Switches::~Switches() = default;

void Switches::Attach(uint32_t node, Adapter& adapter) { Attach(node, adapter, Profile()); }
void Switches::Attach(uint32_t node, Adapter& adapter, const Profile& model) {
  model_->Attach(node, adapter, model);
}
void Switches::Send(uint32_t node, const Packet& packet) { model_->Send(node, packet); }
void Switches::AdvanceTo(Time now) { model_->AdvanceTo(now); }
Time Switches::NextDeadline() const { return model_->NextDeadline(); }

uint32_t Switches::CablesOf(uint32_t node) const { return model_->subnet.CablesOf(node); }

absl::Status Switches::SetLink(const Place& place, bool up) {
  return ChangeCable(place, {.is_cut = !up});
}

absl::Status Switches::ChangeCable(const Place& place, const CableChange& change) {
  WICK_RETURN_IF_ERROR(internal::CheckCableChange(change));
  WICK_ASSIGN_OR_RETURN(const uint32_t port, model_->subnet.FindPort(place.node, place.port));
  model_->management.ChangeCable(port, change);
  return absl::OkStatus();
}

absl::Status Switches::SetLaneWeights(const std::vector<uint8_t>& weights) {
  if (weights.size() > kSubnetLanes) return absl::InvalidArgumentError("a link has four lanes");
  for (internal::SubnetPort& port : model_->subnet.ports) {
    for (size_t lane = 0; lane < weights.size(); ++lane) port.low[lane].weight = weights[lane];
  }
  return absl::OkStatus();
}

absl::Status Switches::SetRoute(const Place& place, uint16_t lid) {
  const internal::Subnet& subnet = model_->subnet;
  WICK_ASSIGN_OR_RETURN(const uint32_t port, subnet.FindPort(place.node, place.port));
  if (!subnet.IsSwitch(port) || lid >= kFirstMulticastLid) {
    return absl::InvalidArgumentError("a route needs a switch and a unicast LID");
  }
  subnet.LinearTable(subnet.NodeAt(port))[lid] = ~place.port;
  subnet.NoteChange();
  return absl::OkStatus();
}

absl::StatusOr<std::string> Switches::LoadTables(const std::string& folder) {
  if (model_->is_ethernet())
    return absl::FailedPreconditionError("only InfiniBand has such tables");
  WICK_ASSIGN_OR_RETURN(model_->dumped_levels, internal::LoadTables(model_->subnet, folder));
  model_->SyncAll();
  return model_->dumped_levels->origin;
}

absl::StatusOr<Switches::Path> Switches::FindPath(uint32_t from, uint32_t to) const {
  const internal::Subnet& subnet = model_->subnet;
  for (const uint32_t node : {from, to}) {
    if (CablesOf(node) == 0)
      return absl::NotFoundError(absl::StrFormat("node %d has no cable", node));
  }
  const uint32_t near = subnet.PortOf(from), far = subnet.PortOf(to);
  const uint8_t level = model_->dumped_levels ? model_->dumped_levels->Between(near, far) : 0;
  internal::Subnet::Exits exits;
  if (const auto path = TracePath(subnet, near, far, level, /*offset=*/0, exits)) {
    return Path{path->dlid, path->level, path->needs_grh, {}};
  }
  return Path{subnet.ports[far].info.lid(), level, false,
              ExplainNoPath(subnet, near, far, level, /*offset=*/0)};
}

absl::StatusOr<std::map<std::string, uint64_t>> Switches::Counters(const Place& place) const {
  WICK_ASSIGN_OR_RETURN(const uint32_t index, model_->subnet.FindPort(place.node, place.port));
  model_->PublishCounters();
  internal::SubnetPort& port = model_->subnet.ports[index];
  using enum Tally;
  return std::map<std::string, uint64_t>{
      {"PortXmitData", port[kSentOctets] / 4},
      {"PortRcvData", port[kReceivedOctets] / 4},
      {"PortXmitPkts", port[kSentUnicast] + port[kSentMulticast]},
      {"PortRcvPkts", port[kReceivedUnicast] + port[kReceivedMulticast]},
      {"PortXmitWait", port[kSendWait]},
      {"PortXmitDiscards", port[kDiscards]},
      {"PortRcvSwitchRelayErrors", port[kRelayErrors]},
      {"SymbolErrorCounter", port[kSymbolErrors]},
      {"LinkErrorRecoveryCounter", port[kRecoveries]},
      {"PortRcvErrors", port[kReceiveErrors]},
      {"LinkDownedCounter", port[kLinkDowned]},
      {"MarkedPackets", port[kMarks]},
      {"Pauses", port[kPauses]}};
}

std::vector<Switches::Load> Switches::Loads() {
  using enum Tally;
  model_->PublishCounters();
  std::vector<Load> loads;
  for (uint32_t index = 0; index < model_->subnet.ports.size(); ++index) {
    internal::SubnetPort& port = model_->subnet.ports[index];
    if (port.peer == kNoPort) continue;
    loads.push_back({.node = port.node,
                     .port = port.number,
                     .bits_per_second = model_->RateOf(index),
                     .packets = port[kSentUnicast] + port[kSentMulticast],
                     .bytes = port[kSentOctets],
                     .lost_packets = port[kDiscards] + port[kRelayErrors] + port[kReceiveErrors] +
                                     port[kSendConstraints] + port[kReceiveConstraints],
                     .marks = port[kMarks],
                     .pauses = port[kPauses],
                     .busy = {},
                     .stalled = Time(port[kSendWait]),
                     .queue_bytes = 0});
    model_->network.links.Measure(index, loads.back());
  }
  return loads;
}

const std::vector<Switches::Place>& Switches::deadlock() const {
  const std::vector<internal::Channel>& loop = model_->network.links.deadlock();
  for (size_t i = model_->deadlock.size(); i < loop.size(); ++i) {
    const internal::SubnetPort& port = model_->subnet.ports[loop[i].port];
    model_->deadlock.push_back({model_->subnet.nodes[port.node].name, port.number});
  }
  return model_->deadlock;
}

absl::StatusOr<std::vector<Switches::TreeEnd>> Switches::AddReductionTree(
    std::span<const TreeEnd> members) {
  if (model_->is_ethernet() || !model_->setup.timed) {
    return absl::FailedPreconditionError(
        "only InfiniBand's switches have aggregation nodes, and only while they take time");
  }
  return model_->aggregation.AddTree(members);
}

}  // namespace wick::emu
