#include "transport/demultiplexer.h"

#include "transport/dc_target.h"
#include "transport/early_requests.h"
#include "wick/emu/frame.h"

namespace wick::emu::internal {

WICK_INLINE u64 Demultiplexer::AddressWordsOf(const Packet& packet) {
  return Load<u64>(packet.header + packet.transport_offset) >> 16;
}

WICK_INLINE Qp* Demultiplexer::Predict(const Packet& packet) const {
  if (AddressWordsOf(packet) != predicted_words_ || core_.halted()) return nullptr;
  if (predicted_qp_ == nullptr) __builtin_unreachable();
  return predicted_qp_;
}

WICK_APART void Demultiplexer::DeliverOffloaded(Qp& qp, const Packet& packet) {
  TransportHeaders headers;
  ReadTransport(packet, headers);
  if (headers.service() != qp.wire_service) return;
  if (!qp.IsInPartition(headers.bth.pkey())) {
    ++vport_.port().counters.pkey_violations;
  } else if (headers.traits() & trait::kResponse) {
    qp.requester.OnResponse(packet, headers);
  } else if (qp.early_requests) {
    qp.early_requests->OnRequest(packet, headers);
  } else {
    qp.responder.OnOffloadedRequest(packet, headers);
  }
}

WICK_INLINE bool Demultiplexer::Admit(Qp& qp, const Packet& packet,
                                      const TransportHeaders& headers) {
  if (!qp.can_receive()) return false;
  if (headers.service() != qp.plain_service) [[unlikely]] {
    DeliverOffloaded(qp, packet);
    return false;
  }
  if (!qp.IsInPartition(headers.bth.pkey()) && qp.service != fw::ServiceType::kQp0) [[unlikely]] {
    ++vport_.port().counters.pkey_violations;
    return false;
  }
  if (headers.service() == Service::kRc) {
    predicted_words_ = AddressWordsOf(packet);
    predicted_qp_ = &qp;
  }
  return true;
}

WICK_INLINE void Demultiplexer::DeliverTo(Qp& qp, const Packet& packet,
                                          const TransportHeaders& headers) {
  if (!Admit(qp, packet, headers)) return;
  if (headers.traits() & trait::kResponse) {
    qp.requester.OnResponse(packet, headers);
  } else if (headers.service() == Service::kUd) {
    qp.responder.OnDatagram(packet, headers);
  } else {
    qp.responder.OnRequest(packet, headers);
  }
}

WICK_INLINE void Demultiplexer::DeliverAs(uint8_t opcode, const Packet& packet) {
  TransportHeaders headers;
  headers.bth = ReadBth(packet).set_opcode(opcode);
  ReadExtendedHeaders(packet, headers);
  const u32 qpn = headers.bth.dest_qpn();
  if (core_.halted() || headers.traits() == 0) [[unlikely]]
    return;
  if (headers.service() == Service::kDc && !(headers.traits() & trait::kResponse)) {
    const Qp* holder = objects_.qps.Find(headers.dc.dctn());
    if (holder == nullptr || !holder->dc_target) return;
    if (Qp* responder = holder->dc_target->Find(packet, headers))
      DeliverTo(*responder, packet, headers);
    return;
  }
  const bool is_datagram = headers.service() == Service::kUd;
  if (Qp* qp = is_datagram && qpn < objects_.management_qps.size() ? objects_.management_qps[qpn]
                                                                   : objects_.qps.Find(qpn))
      [[likely]] {
    DeliverTo(*qp, packet, headers);
  } else if (is_datagram && qpn == fw::kMulticastQpn && packet.framing != Framing::kLocal) {
    DeliverToGroup(packet, headers);
  }
}

template <Service kService, Operation kOperation>
void Demultiplexer::DeliverOnly(const Packet& packet) {
  DeliverAs(MakeOpcode(kService, kOperation), packet);
}

void Demultiplexer::DeliverWriteOnly(const Packet& packet) {
  Qp* qp = Predict(packet);
  if (qp == nullptr || !qp->responder.TakeExpectedWrite(packet)) [[unlikely]]
    DeliverOnly<Service::kRc, Operation::kWriteOnly>(packet);
}

void Demultiplexer::DeliverAck(const Packet& packet) {
  Qp* qp = Predict(packet);
  if (qp == nullptr || !qp->requester.TakeExpectedAck(packet)) [[unlikely]]
    DeliverOnly<Service::kRc, Operation::kAck>(packet);
}

WICK_APART void Demultiplexer::DeliverAny(const Packet& packet) {
  const Bth bth = ReadBth(packet);
  if (trait::kOf[bth.opcode()] == trait::kCongestion) [[unlikely]]
    return notifications_.OnNotification(bth.dest_qpn());
  DeliverAs(bth.opcode(), packet);
}

WICK_APART void Demultiplexer::DeliverOther(const Packet& packet) {
  using enum Operation;
  switch (packet.header[packet.transport_offset]) {
    case MakeOpcode(Service::kRc, kWriteFirst):
      return DeliverOnly<Service::kRc, kWriteFirst>(packet);
    case MakeOpcode(Service::kRc, kWriteLast): return DeliverOnly<Service::kRc, kWriteLast>(packet);
    case MakeOpcode(Service::kDc, kAck): return DeliverOnly<Service::kDc, kAck>(packet);
    case MakeOpcode(Service::kDc, kWriteFirst):
      return DeliverOnly<Service::kDc, kWriteFirst>(packet);
    case MakeOpcode(Service::kDc, kWriteLast): return DeliverOnly<Service::kDc, kWriteLast>(packet);
    case MakeOpcode(Service::kDc, kWriteMiddle):
      return DeliverOnly<Service::kDc, kWriteMiddle>(packet);
    default: return DeliverAny(packet);
  }
}

// The commonest opcodes get copies of the same code, compiled for them alone.
void Demultiplexer::Deliver(const Packet& packet) {
  using enum Operation;
  static_assert(MakeOpcode(Service::kRc, kAck) == static_cast<u8>(kAck));
  switch (static_cast<Operation>(packet.header[packet.transport_offset])) {
    case kAck: return DeliverAck(packet);
    case kWriteOnly: return DeliverWriteOnly(packet);
    case kWriteMiddle: return DeliverOnly<Service::kRc, kWriteMiddle>(packet);
    case kSendOnly: return DeliverOnly<Service::kRc, kSendOnly>(packet);
    default: return DeliverOther(packet);
  }
}

WICK_COLD void Demultiplexer::Report(const Packet& packet) const {
  core_.dma.Report({Transaction::Kind::kPacketIn, 0, ToFrame(packet)});
}

void Demultiplexer::Take(const Packet& packet) {
  if (is_reported_) [[unlikely]]
    Report(packet);
  if (IsPlain(packet)) [[unlikely]] {
    if (is_ethernet_) objects_.frames->Receive(FrameOf(packet));
  } else if (vport_.Accept(packet)) {
    notifications_.OnPacket(packet);
    Deliver(packet);
  }
}

void Demultiplexer::ReceiveOther(const Packet& packet) {
  if (!vport_.diverts() || !Divert(packet)) Take(packet);
}

void Demultiplexer::ReceiveOwn(const Packet& packet) { Take(packet); }

void Demultiplexer::DeliverToGroup(const Packet& packet, const TransportHeaders& headers) {
  const Route route = ParseRoute(packet);
  const auto group = objects_.multicast_groups.find(route.dgid);
  if (group == objects_.multicast_groups.end()) return;
  const bool from_here = is_ethernet_ ? vport_.FindRoceAddress(route.sgid) != nullptr
                                      : route.slid == vport_.port().lid();
  for (const Ref<Qp>& member : group->second) {
    const bool is_echo = from_here && member->number == headers.source_qpn;
    if (!is_echo || !member->context.block_lb_mc()) DeliverTo(*member, packet, headers);
  }
}

}  // namespace wick::emu::internal
