#include "port_agent.h"

namespace wick::emu::internal {
namespace {

namespace cm = wick::internal::cm;

// All zero unless the packet is a CM message.
cm::Header HeaderOf(const Packet& packet) {
  if (packet.payload_size != cm::kMadBytes || packet.payload.size() != 1) return {};
  const auto header = fw::Load<cm::Header>(packet.payload[0].data());
  return cm::IsMessage(header) ? header : cm::Header();
}

// What a process would have said to its peer, had it closed the connection itself.
cm::Mad Farewell(const cm::Header& from_peer, uint32_t local_id) {
  if (local_id == 0) {
    return std::bit_cast<cm::Mad>(cm::Reject()
                                      .set_transaction(from_peer.transaction())
                                      .set_remote_id(from_peer.local_id())
                                      .set_reason(cm::Reason::kConsumer));
  }
  const auto reply = std::bit_cast<cm::Reply>(from_peer);
  const uint32_t qpn = from_peer.kind() == cm::Kind::kRequest
                           ? std::bit_cast<cm::Request>(from_peer).qpn()
                           : reply.qpn() | reply.xrc_qpn();
  return std::bit_cast<cm::Mad>(cm::Dreq()
                                    .set_transaction(local_id)
                                    .set_local_id(local_id)
                                    .set_remote_id(from_peer.local_id())
                                    .set_remote_qpn(qpn));
}

}  // namespace

bool PortAgent::Claim(MemberId member, uint32_t port_id, uint64_t service) {
  return ports_.try_emplace({port_id, service}, member).first->second == member;
}

void PortAgent::Release(MemberId member, uint32_t port_id, uint64_t service) {
  const auto found = ports_.find({port_id, service});
  if (found != ports_.end() && found->second == member) ports_.erase(found);
}

void PortAgent::NoteSent(MemberId from, const Header& header) {
  const auto own = connections_.find(from);
  if (own == connections_.end()) return;
  const auto found = own->second.find(header.remote_id());
  if (found == own->second.end()) return;
  if (header.kind() == cm::Kind::kReply) {
    found->second.local_id = header.local_id();
  } else if (header.kind() == cm::Kind::kReject || header.kind() == cm::Kind::kDrep) {
    own->second.erase(found);
  }
}

void PortAgent::NoteReceived(MemberId to, const Header& header, const Packet& packet) {
  const cm::Kind kind = header.kind();
  if (kind == cm::Kind::kRequest || kind == cm::Kind::kReply) {
    const uint32_t local_id = kind == cm::Kind::kReply ? header.remote_id() : 0;
    connections_[to].try_emplace(header.local_id(), Connection{StoredPacket(packet), local_id});
  } else if (kind == cm::Kind::kReject || kind == cm::Kind::kDrep) {
    connections_[to].erase(header.local_id());
  }
}

std::vector<MemberId> PortAgent::Addressees(MemberId from, uint32_t port_id,
                                            const Header& header) const {
  std::vector<MemberId> found;
  const auto add = [&](MemberId member) {
    if (member != 0) found.push_back(member);
  };
  const auto& owners = directory_.StationOf(port_id).owners;
  const cm::Kind kind = header.kind();
  if (port_id == 0) {
    for (const Seat& seat : std::span(directory_.seats).first(directory_.seats_in_use)) {
      if (seat.is_uplink && seat.id != from) add(seat.id);
    }
  } else if (owners[0] != 0 && directory_.SeatOf(owners[0]).is_guest) {
    add(owners[0]);
  } else if (kind == cm::Kind::kRequest || kind == cm::Kind::kSidrRequest) {
    if (const auto port = ports_.find({port_id, header.service_id()}); port != ports_.end()) {
      add(port->second);
    }
  } else if (!cm::IsMessage(header) || (kind == cm::Kind::kReject && header.remote_id() == 0)) {
    // These go to every process: MADs of other classes, of which each picks its own, and rejections
    // from a peer that had not learnt our id.
    for (const auto& owner : owners) add(owner);
  } else {
    const uint32_t id = kind == cm::Kind::kSidrReply ? header.local_id() : header.remote_id();
    add(owners[(id >> cm::kProcessShift) % kBlocks]);
  }
  return found;
}

void PortAgent::Carry(MemberId from, uint32_t port_id, const Packet& packet) {
  const Header header = HeaderOf(packet);
  NoteSent(from, header);
  const std::vector<MemberId> addressees = Addressees(from, port_id, header);
  for (const MemberId to : addressees) {
    if (!directory_.SeatOf(to).is_guest) NoteReceived(to, header, packet);
    deliver_(to, from, packet);
  }
  if (!addressees.empty() || port_id == 0 || from == 0) return;
  if (const std::optional<cm::Mad> answer = cm::AnswerUnwanted(header)) Answer(packet, *answer);
}

void PortAgent::Answer(const Packet& asked, const cm::Mad& mad) {
  Route route = ParseRoute(asked);
  std::swap(route.dlid, route.slid);
  std::swap(route.dmac, route.smac);
  std::swap(route.dgid, route.sgid);
  TransportHeaders headers;
  headers.bth = Bth()
                    .set_opcode(MakeOpcode(Service::kUd, Operation::kSendOnly))
                    .set_pkey(ReadBth(asked).pkey())
                    .set_dest_qpn(cm::kManagementQpn);
  headers.qkey = cm::kManagementQkey;
  headers.source_qpn = cm::kManagementQpn;
  const Bytes payload = mad;
  Packet packet{};
  packet.payload = {&payload, 1};
  packet.payload_size = cm::kMadBytes;
  RouteHeader(route).CopyTo(packet);
  WriteTransport(headers, packet);
  SealRoute(packet);
  send_(packet);
}

void PortAgent::CleanUpAfter(MemberId member) {
  std::erase_if(ports_, [&](const auto& port) { return port.second == member; });
  const auto left = connections_.extract(member);
  if (left.empty()) return;
  for (const auto& [peer_id, connection] : left.mapped()) {
    const uint32_t local_id = connection.local_id;
    connection.from_peer.Visit(
        [&](const Packet& packet) { Answer(packet, Farewell(HeaderOf(packet), local_id)); });
  }
}

}  // namespace wick::emu::internal
