#include "transport/dc_target.h"

#include "transport/engine.h"

namespace wick::emu::internal {
namespace {

constexpr Time kDrainInterval = 100us;
// An initiator may die in mid-message.
constexpr Time kLongestDrain = 100ms;
// Initiators number connections by their clock in microseconds, so this is about 16 s.
constexpr u32 kRecentIds = 1 << 24;

}  // namespace

DcTarget::DcTarget(Engine& engine, Qp& holder, const fw::DctContext& context)
    : engine_(engine),
      holder_(holder),
      context_(context),
      drain_timer_(engine.core.timers, [this] { CloseIdle(); }) {}

DcTarget::~DcTarget() {
  for (const Connection& connection : connections_) engine_.scheduler.Unlist(*connection.responder);
}

fw::AddressPath DcTarget::PathBack(const Packet& packet) const {
  const Route route = ParseRoute(packet);
  return fw::AddressPath()
      .set_pkey_index(context_.pkey_index())
      .set_grh(route.framing == Framing::kGlobal)
      .set_rlid(route.slid)
      .set_sl(route.service_level)
      .set_eth_prio(context_.eth_prio())
      .set_rmac(route.smac)
      .set_rgid_rip(route.sgid)
      .set_src_addr_index(engine_.port.is_ethernet() ? engine_.vport.RoceIndexOf(packet).value_or(0)
                                                     : 0)
      .set_udp_sport(route.udp_source_port)
      .set_hop_limit(context_.hop_limit())
      .set_tclass(context_.tclass())
      .set_dscp(context_.dscp())
      .set_flow_label(context_.flow_label());
}

void DcTarget::Answer(Qp& from, u32 psn, u8 syndrome, Bytes payload) {
  TransportHeaders headers;
  headers.bth = from.StartBth(Service::kDc, Operation::kAck, psn);
  headers.syndrome = syndrome;
  Packet packet;
  packet.payload = {&payload, payload.empty() ? 0U : 1U};
  packet.payload_size = payload.size();
  from.SendToPeer(headers, packet);
}

void DcTarget::OnOther(const Packet& packet) {
  TransportHeaders headers;
  ReadTransport(packet, headers);
  if (!holder_.IsInPartition(headers.bth.pkey())) {
    ++engine_.port.counters.pkey_violations;
  } else if (headers.operation() == Operation::kConnect) {
    OnConnect(packet, headers);
  } else if (headers.operation() == Operation::kDisconnect) {
    const u32 index = headers.bth.dest_qpn() - kFirstResponder;
    if (index < connections_.size() && IsOn(*connections_[index].responder, headers.dc))
      Close(index);
  } else if (headers.traits() & trait::kFirst) {
    holder_.Aim(PathBack(packet), headers.dc.source_qpn());
    holder_.dc_header =
        Dceth(headers.dc).set_direction(dc::kToInitiator).set_source_qpn(headers.bth.dest_qpn());
    Answer(holder_, headers.bth.psn(), aeth::kNotConnected);
  }
}

void DcTarget::OnConnect(const Packet& packet, const TransportHeaders& headers) {
  if (context_.state() != fw::DctState::kActive) return;
  if (headers.dc_key != context_.dc_access_key()) {
    context_.set_dc_access_key_violation_count(context_.dc_access_key_violation_count() + 1);
    engine_.core.Emit(Report::Kind::kFailedWork, {"DCT", holder_.number},
                      absl::StrFormat("ignored a connect from QP %#x: its access key is wrong",
                                      headers.dc.source_qpn()));
    if (std::exchange(is_armed_, false)) {
      engine_.objects.events.Raise(fw::EventType::kDctKeyViolation, holder_.number);
    }
    return;
  }
  const Route route = ParseRoute(packet);
  const Initiator initiator = {headers.dc.source_qpn(), route.slid, route.sgid};
  if (const auto known = by_initiator_.find(initiator); known != by_initiator_.end()) {
    Qp& responder = *connections_[known->second].responder;
    const u32 age = responder.dc_header.initiator_id() - headers.dc.initiator_id();
    if (age == 0)
      return Answer(responder, headers.bth.psn(), aeth::kConnected, dc::kConnectedFlags);
    if (age < kRecentIds) return;  // A late copy of an earlier connect.
    Close(known->second);
  }
  const std::optional<u32> index = TakeConnection();
  if (!index) return;  // The initiator will ask again.
  Connection& connection = connections_[*index];
  by_initiator_[connection.initiator = initiator] = *index;
  last_id_ = (last_id_ + 1) % dc::kUnassigned;
  connection.responder->dc_header = Dceth(headers.dc)
                                        .set_direction(dc::kToInitiator)
                                        .set_source_qpn(kFirstResponder + *index)
                                        .set_target_id(last_id_);
  Open(*connection.responder, packet, headers);
}

// At the limit, an idle connection makes way. Its initiator connects again when it is told.
std::optional<u32> DcTarget::TakeConnection() {
  if (closed_.empty() && connections_.size() < kMaxConnections) {
    const QpResources& shared = holder_.uses;
    QpResources uses;
    uses.pd = Ref(*shared.pd);
    uses.receive_cq = Ref(*shared.receive_cq);
    uses.srq = Ref(*shared.srq);
    connections_.push_back({std::make_unique<Qp>(engine_, holder_.context, std::move(uses))});
    connections_.back().responder->number = holder_.number;
    return connections_.size() - 1;
  }
  for (u32 tries = 0; closed_.empty() && tries < kMaxConnections; ++tries) {
    const u32 index = next_to_evict_++ % kMaxConnections;
    if (connections_[index].responder->responder.is_idle()) Close(index);
  }
  if (closed_.empty()) return std::nullopt;
  const u32 index = closed_.back();
  closed_.pop_back();
  return index;
}

void DcTarget::Open(Qp& responder, const Packet& packet, const TransportHeaders& headers) {
  responder.context.set_next_rcv_psn(PsnAdd(headers.bth.psn(), 1));
  responder.Enter(fw::QpState::kRtr);
  responder.Aim(PathBack(packet), headers.dc.source_qpn());
  Answer(responder, headers.bth.psn(), aeth::kConnected, dc::kConnectedFlags);
}

void DcTarget::Close(u32 index) {
  Connection& connection = connections_[index];
  connection.responder->responder.AbortReceive();
  connection.responder->Enter(fw::QpState::kReset);
  by_initiator_.erase(connection.initiator);
  closed_.push_back(index);
}

void DcTarget::Drain() {
  context_.set_state(fw::DctState::kDraining);
  drain_deadline_ = engine_.core.now + kLongestDrain;
  CloseIdle();
}

void DcTarget::CloseIdle() {
  for (auto next = by_initiator_.begin(); next != by_initiator_.end();) {
    const u32 index = next++->second;
    const bool is_idle = connections_[index].responder->responder.is_idle();
    if (is_idle || engine_.core.now >= drain_deadline_) Close(index);
  }
  if (!by_initiator_.empty()) return drain_timer_.Arm(engine_.core.now + kDrainInterval);
  context_.set_state(fw::DctState::kDrained);
  engine_.objects.events.Raise(fw::EventType::kDctDrained, holder_.number);
}

}  // namespace wick::emu::internal
