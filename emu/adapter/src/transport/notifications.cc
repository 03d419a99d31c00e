#include "transport/notifications.h"

#include "congestion/algorithms.h"
#include "transport/engine.h"
#include "transport/throttle.h"
#include "wick/internal/wire/congestion_marks.h"

namespace wick::emu::internal {

Notifications::Notifications(Engine& engine)
    : dcqcn(engine.core.config.options.dcqcn),
      engine_(engine),
      timer_(engine.core.timers, [this] { SendOwed(); }) {}

void Notifications::OnPacket(const Packet& packet) {
  const Bth bth = ReadBth(packet);
  if (engine_.core.halted() || (trait::kOf[bth.opcode()] & trait::kCongestion) != 0) return;
  if (IsMarkedCongested(packet)) OnMarked(packet);
  if (bth.becn() && !engine_.port.is_ethernet()) OnNotification(bth.dest_qpn());
}

void Notifications::OnMarked(const Packet& packet) {
  ++engine_.core.counters.marked_packets;
  const bool is_ethernet = engine_.port.is_ethernet();
  const Qp* qp = engine_.objects.qps.Find(DestinationNumber(packet));
  if (qp == nullptr || !(qp->can_receive() || qp->dc_target) || IsMulticast(packet) ||
      (is_ethernet && (dcqcn.np_priorities >> PriorityOf(packet) & 1) == 0)) {
    return;
  }
  TransportHeaders headers;
  ReadTransport(packet, headers);
  // A DC target's responders have no number that a CNP could name.
  if (headers.service() == Service::kDc && (headers.traits() & trait::kResponse) != 0) return;
  const u32 peer = headers.service() == Service::kUd   ? headers.source_qpn
                   : headers.service() == Service::kDc ? headers.dc.source_qpn()
                                                       : qp->context.remote_qpn();
  const Route route = RouteBack(packet);
  if (is_ethernet && !IsTimeToNotify({route.dlid, route.dgid, peer})) return;
  owed_.push_back({route, Bth()
                              .set_opcode(is_ethernet ? kRoceCnp : kInfiniBandCnp)
                              .set_pkey(headers.bth.pkey())
                              .set_becn(true)
                              .set_dest_qpn(peer)});
  timer_.Arm(engine_.core.now);
}

bool Notifications::IsTimeToNotify(const Sender& sender) {
  const Time now = engine_.core.now;
  const auto has_lapsed = [&](const auto& entry) {
    return now - entry.second >= std::chrono::microseconds(dcqcn.np_min_time_between_cnps);
  };
  if (notified_at_.size() > prune_at_size_) {
    std::erase_if(notified_at_, has_lapsed);
    prune_at_size_ = 2 * notified_at_.size() + 64;
  }
  const auto [entry, is_new] = notified_at_.try_emplace(sender, now);
  if (!is_new && !has_lapsed(*entry)) return false;
  entry->second = now;
  return true;
}

Route Notifications::RouteBack(const Packet& packet) const {
  constexpr u8 kHopLimit = 64;
  Route route = ParseRoute(packet);
  std::swap(route.dlid, route.slid);
  std::swap(route.dmac, route.smac);
  std::swap(route.dgid, route.sgid);
  route.hop_limit = kHopLimit;
  if (!engine_.port.is_ethernet()) return route;
  route.traffic_class = dcqcn.np_cnp_dscp << 2 | kEcnCapable;
  route.udp_source_port = 0;  // As a real adapter's CNP has.
  if (dcqcn.np_cnp_prio_mode == 0) route.service_level = dcqcn.np_cnp_prio;
  return route;
}

void Notifications::SendOwed() {
  static constexpr std::array<u8, 16> kReserved{};
  const Bytes payload = kReserved;
  for (const Owed& owed : std::exchange(owed_, {})) {
    if (engine_.core.halted()) return;
    Packet packet{};
    packet.payload = {&payload, 1};
    packet.payload_size = payload.size();
    RouteHeader(owed.route).CopyTo(packet);
    TransportHeaders headers;
    headers.bth = owed.bth;
    WriteTransport(headers, packet);
    ++engine_.core.counters.notifications_sent;
    engine_.vport.WayOut(0, owed.bth.dest_qpn()).Send(packet, /*multicast=*/false);
    engine_.scheduler.ForgetFullWay();
  }
}

std::unique_ptr<RateControl> Notifications::MakeControl(const Qp& qp) const {
  const Port& port = engine_.port;
  const AdapterConfig& config = engine_.core.config;
  const RateControl::Flow flow = {config.node, qp.number, port.line_bits_per_second()};
  if (config.options.rate_control) return config.options.rate_control(flow);
  if (port.is_ethernet()) return MakeDcqcn(flow, dcqcn);
  return MakeTableControl(flow, port.congestion_tables(), qp.context.primary_address_path().sl());
}

void Notifications::OnNotification(u32 qpn) {
  Qp* qp = engine_.objects.qps.Find(qpn);
  const auto reacts = [&] {
    const std::optional<Packet> probe = qp->ProbeOfPeer();
    return !engine_.port.is_ethernet() ||
           (dcqcn.rp_priorities >> (probe ? PriorityOf(*probe) : 0) & 1) != 0;
  };
  if (qp != nullptr && (!qp->can_receive() || qp->dc_target || !reacts())) qp = nullptr;
  if (qp != nullptr && !qp->throttle) {
    if (std::unique_ptr<RateControl> control = MakeControl(*qp)) {
      qp->throttle = std::make_unique<Throttle>(engine_, *qp, std::move(control),
                                                engine_.port.line_bits_per_second());
    }
  }
  if (qp == nullptr || !qp->throttle) {
    ++engine_.core.counters.notifications_ignored;
    return;
  }
  ++engine_.core.counters.notifications_handled;
  qp->throttle->OnNotification();
}

}  // namespace wick::emu::internal
