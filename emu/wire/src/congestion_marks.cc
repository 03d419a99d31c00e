#include "wick/internal/wire/congestion_marks.h"

#include "wick/emu/route.h"
#include "wick/emu/transport_headers.h"

namespace wick::emu::internal {
namespace {

// Where the ECN bits lie in the second byte of the IP header. Nothing if there is no such header.
std::optional<uint8_t> EcnShift(const Packet& packet) {
  if (packet.framing == Framing::kRoceIpv4) return 0;
  return packet.framing == Framing::kRoceIpv6 ? std::optional<uint8_t>(4) : std::nullopt;
}

}  // namespace

bool MarkCongested(Packet& packet) {
  if (LinkOf(packet.framing) == LinkType::kInfiniBand) {
    fw::Store(packet.header + packet.transport_offset, ReadBth(packet).set_fecn(true));
    return true;
  }
  const std::optional<uint8_t> shift = EcnShift(packet);
  uint8_t& bits = packet.header[packet.network_offset + 1];
  if (!shift || (bits >> *shift & kEcnMarked) == 0) return false;
  bits |= kEcnMarked << *shift;
  SealRoute(packet);
  return true;
}

bool IsMarkedCongested(const Packet& packet) {
  if (LinkOf(packet.framing) == LinkType::kInfiniBand) return ReadBth(packet).fecn();
  const std::optional<uint8_t> shift = EcnShift(packet);
  return shift && (packet.header[packet.network_offset + 1] >> *shift & kEcnMarked) == kEcnMarked;
}

uint8_t PriorityOf(const Packet& packet) {
  if (IsPlain(packet)) return 0;
  const Route route = ParseRoute(packet);
  return route.vlan ? route.service_level : route.traffic_class >> 5;
}

}  // namespace wick::emu::internal
