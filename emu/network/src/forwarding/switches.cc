// Switches store and forward. A packet holds credits of the buffer in which it arrived until it has
// left that switch, so a full lane holds back the links before it, and at last the senders' QPs.
#include "wick/emu/switches.h"

#include <deque>

#include "forwarding/lane_arbiter.h"
#include "wick/emu/route.h"
#include "wick/emu/transport_headers.h"
#include "wick/internal/network/manager.h"
#include "wick/internal/network/subnet_attachment.h"
#include "wick/internal/network/subnet_routes.h"
#include "wick/internal/wire/record.h"
#include "wick/node_address.h"
#include "wick/status_macros.h"

namespace wick::emu {

using internal::kNoPort;
using internal::kSubnetLanes;
using internal::Tally;

class Switches::Model {
 public:
  Model(const Topology& topology, bool is_timed)
      : memory_(std::calloc(internal::Subnet::BytesFor(topology) + kAlignment, 1), std::free),
        is_timed_(is_timed),
        subnet(Aligned(memory_.get()), topology),
        management(subnet, {std::bind_front(&Model::Deliver, this), [this](uint32_t port_id) {
                              if (hosts_.contains(port_id)) hosts_.at(port_id).adapter.SyncPort();
                            }}) {
    StartManager(subnet);
  }

  void Attach(uint32_t port_id, Adapter& adapter) {
    if (wick::internal::NodeOfPortId(port_id) > subnet.adapter_count()) return;
    const uint32_t port = subnet.PortOf(port_id);
    const auto host = hosts_.emplace(port_id, Host{adapter, {subnet, management, port}});
    adapter.AttachPort(host.first->second.attachment);
    if (!is_timed_) routes_.try_emplace(port_id, subnet, port, subnet.adapter_count());
  }

  void Send(uint32_t port_id, const Packet& packet) {
    if (!hosts_.contains(port_id)) return;
    const uint32_t port = subnet.PortOf(port_id);
    if (ReadBth(packet).dest_qpn() <= 1) {
      PublishCounters();  // It may be a question to a performance agent.
      return management.Carry(port, packet);
    }
    const auto cargo = internal::Cargo::Of(packet);
    // The management lane is for QP 0 alone, and MayCross would not check such a packet's lane.
    if (cargo.is_smp) return;
    if (!is_timed_) return SendAtOnce(routes_.at(port_id), packet);
    if (subnet.ports[port].HasLid(cargo.dlid)) return Deliver(port_id, packet);
    if (IsMulticast(packet)) Deliver(port_id, packet);
    if (!subnet.MayCross(port, port, cargo)) return;
    const uint8_t lane = subnet.LaneOf(port, port, cargo.level);
    Queue(port, lane, {std::make_shared<internal::StoredPacket>(packet), cargo});
    if (outputs_[port].lanes[lane].queue.size() >= kAdapterPackets) {
      outputs_[port].lanes[lane].holds_senders = true;
      hosts_.at(port_id).adapter.HoldSender(lane);
    }
  }

  void PublishCounters() {
    for (auto& [port_id, routes] : routes_) routes.PublishCounters();
  }

  void AdvanceTo(Time now) {
    while (!events_.empty() && events_.begin()->first <= now) {
      const auto event = events_.extract(events_.begin());
      now_ = event.key();
      event.mapped()();
    }
    now_ = std::max<Picoseconds>(now_, now);
  }

  Time NextDeadline() const {
    return events_.empty() ? kNever : std::chrono::ceil<Time>(events_.begin()->first);
  }

 private:
  using Picoseconds = std::chrono::duration<__int128, std::pico>;
  static constexpr size_t kAlignment = 64, kAdapterPackets = 16;
  static constexpr uint32_t kLaneBufferBytes = 64 << 10, kVcrcBytes = 2;
  static constexpr Time kCableDelay{10}, kSwitchDelay{100};
  // A packet that has headed its queue for this long is dropped, which breaks a loop of credits.
  static constexpr Time kHeadLifetime = std::chrono::milliseconds(16);

  struct Flight {
    std::shared_ptr<const internal::StoredPacket> packet;
    internal::Cargo cargo;
    uint32_t hops = 0;
    std::shared_ptr<void> credits{};  // Given back when the last copy has left the switch.
  };
  struct Lane {
    std::deque<Flight> queue;
    uint32_t credits = kLaneBufferBytes;
    Picoseconds moved_at{};
    bool holds_senders = false;
  };
  struct Output {
    std::array<Lane, kSubnetLanes> lanes;
    internal::LaneArbiter arbiter;
    bool is_busy = false;
    std::optional<Picoseconds> waits_since;
    std::optional<std::multimap<Picoseconds, std::function<void()>>::iterator> watchdog;
  };
  struct Host {
    Adapter& adapter;
    internal::SubnetAttachment attachment;
  };

  static void* Aligned(void* memory) {
    if (memory == nullptr) throw std::bad_alloc();
    size_t room = kAlignment;
    return std::align(kAlignment, 1, memory, room);
  }

  void Deliver(uint32_t port_id, const Packet& packet) {
    if (const auto host = hosts_.find(port_id); host != hosts_.end())
      host->second.adapter.Receive(packet);
  }

  void SendAtOnce(internal::SubnetRoutes& routes, const Packet& packet) {
    if (!IsMulticast(packet)) return Deliver(routes.Cross(packet), packet);
    routes.Spread(packet, [&](uint32_t port_id) { Deliver(port_id, packet); });
  }

  auto After(Picoseconds delay, std::function<void()> action) {
    return events_.emplace(now_ + delay, std::move(action));
  }

  void Queue(uint32_t port, uint8_t index, Flight flight) {
    Lane& lane = outputs_[port].lanes[index];
    if (lane.queue.empty()) lane.moved_at = now_;
    lane.queue.push_back(std::move(flight));
    Transmit(port);
  }

  Flight Pop(uint32_t port, uint8_t index) {
    Lane& lane = outputs_[port].lanes[index];
    Flight flight = std::move(lane.queue.front());
    lane.queue.pop_front();
    lane.moved_at = now_;
    if (lane.queue.size() <= kAdapterPackets / 2 && std::exchange(lane.holds_senders, false)) {
      hosts_.at(subnet.PortIdOf(port)).adapter.ReleaseSenders(index);
    }
    return flight;
  }

  void Transmit(uint32_t port) {
    Output& output = outputs_[port];
    if (output.is_busy) return;
    if (const auto since = std::exchange(output.waits_since, std::nullopt)) {
      subnet.ports[port][Tally::kSendWait] += std::chrono::round<Time>(now_ - *since).count();
    }
    if (const auto watchdog = std::exchange(output.watchdog, std::nullopt))
      events_.erase(*watchdog);
    internal::LaneArbiter::Offers offers{};
    std::optional<Picoseconds> oldest;
    for (uint8_t i = 0; i < kSubnetLanes; ++i) {
      Lane& lane = output.lanes[i];
      const bool is_stalled = now_ - lane.moved_at >= kHeadLifetime;
      while (!lane.queue.empty() && (is_stalled || !subnet.IsUp(port))) {
        Pop(port, i);
        ++subnet.ports[port][Tally::kDiscards];
      }
      if (lane.queue.empty()) continue;
      oldest = std::min(oldest.value_or(now_), lane.moved_at);
      const uint32_t size = lane.queue.front().cargo.octets;
      offers[i] = size <= lane.credits ? size : 0;
    }
    if (const auto lane = output.arbiter.Choose(subnet.ports[port], offers)) {
      Launch(port, *lane);
    } else if (oldest) {
      output.waits_since = now_;
      output.watchdog = After(*oldest + kHeadLifetime - now_, [this, port] {
        outputs_[port].watchdog.reset();
        Transmit(port);
      });
    }
  }

  void Launch(uint32_t port, uint8_t lane) {
    Flight flight = Pop(port, lane);
    const uint32_t size = flight.cargo.octets;
    const double gbps = LinkRate::Of(subnet.ports[port].info).data_gbps();
    const Picoseconds duration(static_cast<int64_t>((size + kVcrcBytes) * 8000.0 / gbps));
    outputs_[port].is_busy = true;
    outputs_[port].lanes[lane].credits -= size;
    subnet.Count(port, 1, size, flight.cargo.dlid >= kFirstMulticastLid);
    After(duration, [this, port, held = std::move(flight.credits)] {
      outputs_[port].is_busy = false;
      Transmit(port);
    });
    flight.credits = {nullptr, [this, port, lane, size](void*) {
                        if (is_ending_) return;
                        After(kCableDelay, [this, port, lane, size] {
                          outputs_[port].lanes[lane].credits += size;
                          Transmit(port);
                        });
                      }};
    ++flight.hops;
    const uint32_t peer = subnet.ports[port].peer;
    After(duration + kCableDelay + (subnet.IsSwitch(peer) ? kSwitchDelay : Time{}),
          [this, peer, flight] { Arrive(peer, flight); });
  }

  void Arrive(uint32_t in, const Flight& flight) {
    if (!subnet.IsUp(in)) return;
    if (!subnet.IsSwitch(in)) {
      return flight.packet->Visit(std::bind_front(&Model::Deliver, this, subnet.PortIdOf(in)));
    }
    const internal::Cargo& cargo = flight.cargo;
    for (const uint32_t out :
         cargo.dlid >= kFirstMulticastLid
             ? subnet.MulticastPorts(in, cargo, flight.hops)
             : internal::Subnet::Exits{subnet.NextPort(in, cargo, flight.hops)}) {
      if (out != kNoPort && subnet.ports[out].number != 0) {
        Queue(out, subnet.LaneOf(in, out, cargo.level), flight);
      }
    }
  }

  std::unique_ptr<void, void (*)(void*)> memory_;
  const bool is_timed_;
  bool is_ending_ = false;
  Picoseconds now_{};
  std::map<uint32_t, Host> hosts_;
  std::map<uint32_t, internal::SubnetRoutes> routes_;  // By PortId, unless it is timed.
  std::map<uint32_t, Output> outputs_;                 // Of the ports that have been used.
  std::multimap<Picoseconds, std::function<void()>> events_;

 public:
  ~Model() {
    is_ending_ = true;
    events_.clear();
    outputs_.clear();
    routes_.clear();
  }

  internal::Subnet subnet;
  internal::Management management;
};

Switches::Switches(const Topology& topology) : Switches(topology, /*timed=*/true) {}
Switches::Switches(const Topology& topology, bool timed)
    : model_(std::make_unique<Model>(topology, timed)) {}
Switches::~Switches() = default;

void Switches::Attach(uint32_t node, Adapter& adapter) { model_->Attach(node, adapter); }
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
      {"LinkDownedCounter", port[kLinkDowned]}};
}

}  // namespace wick::emu
