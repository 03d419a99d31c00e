#include "timed/timed_network.h"

#include "wick/emu/route.h"
#include "wick/emu/transport_headers.h"
#include "wick/internal/wire/congestion_marks.h"

namespace wick::emu::internal {
namespace {

// What a switch would hash: the addresses, and RoCEv2's UDP port.
u64 FlowOf(u32 sender, const Packet& packet, const Cargo& cargo) {
  const bool has_ports =
      packet.framing == Framing::kRoceIpv4 || packet.framing == Framing::kRoceIpv6;
  const u64 source_port = has_ports ? ParseRoute(packet).udp_source_port : 0;
  return Random(u64{sender} << 32 | source_port << 16 | cargo.dlid).Next();
}

// Responses keep their order, since a requester takes a gap in them for a loss.
bool MayOvertake(const Packet& packet) {
  if (IsPlain(packet)) return false;
  const Bth bth = ReadBth(packet);
  return bth.any_order() && (trait::kOf[bth.opcode()] & trait::kResponse) == 0;
}

}  // namespace

void TimedNetwork::Send(u32 port, const Packet& packet, const Cargo& cargo) {
  const bool is_from_switch = subnet_.IsSwitch(port);
  if (!is_from_switch && !subnet_.MayCross(port, port, cargo)) return;
  Flights one = links.spares.Make(packet, cargo);
  Flight& flight = one.front();
  flight.flow = FlowOf(port, packet, cargo);
  flight.may_overtake = MayOvertake(packet);
  if (is_from_switch) return Arrive(port, one);
  flight.priority = LinkOf(packet.framing) == LinkType::kRoce
                        ? PriorityOf(packet)
                        : subnet_.LaneOf(port, port, cargo.level);
  const Channel channel = {port, flight.priority};
  // Only a QP can be held back, and a raw queue is none.
  if (!links.Queue(channel, one) && !IsPlain(packet)) ends_.hold(channel, true);
}

void TimedNetwork::Spread(u32 in, Flight& flight) {
  flight.siblings = std::make_shared<bool>();
  for (const u32 out : subnet_.MulticastPorts(in, flight.cargo, flight.hops)) {
    Flights copy = {flight};
    links.Queue({out, subnet_.LaneOf(in, out, flight.cargo.level)}, copy);
  }
}

void TimedNetwork::Arrive(u32 in, Flights& one) {
  Flight& flight = one.front();
  const auto deliver = [&](u32 port) {
    flight.Visit([&](const Packet& packet) { ends_.deliver(port, packet); });
  };
  if (!subnet_.IsSwitch(in)) return deliver(in);
  if (flight.cargo.dlid >= kFirstMulticastLid) return Spread(in, flight);
  const Channel channel = steering_.Choose(in, flight);
  if (channel.port == kNoPort) return;
  if (subnet_.ports[channel.port].number == 0) return deliver(channel.port);
  links.Queue(channel, one);
}

}  // namespace wick::emu::internal
