#include "wick/emu/route.h"

#include "wick/internet.h"

namespace wick::emu {
namespace {

using fw::Load;
using fw::Store;

// clang-format off
WICK_LAYOUT(Lrh, 8,
  (uint8_t,  lane,          0, 31, 28)
  (uint8_t,  version,       0, 27, 24)
  (uint8_t,  service_level, 0, 23, 20)
  (uint8_t,  next_header,   0, 17, 16)
  (uint16_t, dlid,          0, 15, 0)
  (uint16_t, words,         4, 26, 16)
  (uint16_t, slid,          4, 15, 0));

// An IPv6 header has the same shape.
WICK_LAYOUT(Grh, 40,
  (uint8_t,  version,        0, 31, 28)
  (uint8_t,  traffic_class,  0, 27, 20)
  (uint32_t, flow_label,     0, 19, 0)
  (uint16_t, payload_length, 4, 31, 16)
  (uint8_t,  next_header,    4, 15, 8)
  (uint8_t,  hop_limit,      4, 7, 0)
  (Gid,      source,         8)
  (Gid,      destination,    24));

WICK_LAYOUT(Ipv4, 20,
  (uint8_t,  version_and_size, 0, 31, 24)
  (uint8_t,  tos,              0, 23, 16)
  (uint16_t, total_length,     0, 15, 0)
  (uint16_t, id,               4, 31, 16)
  (bool,     dont_fragment,    4, 14)
  (uint16_t, fragment,         4, 13, 0)
  (uint8_t,  ttl,              8, 31, 24)
  (uint8_t,  protocol,         8, 23, 16)
  (uint16_t, checksum,         8, 15, 0)
  (uint32_t, source,           12)
  (uint32_t, destination,      16));

WICK_LAYOUT(Udp, 8,
  (uint16_t, source_port,      0, 31, 16)
  (uint16_t, destination_port, 0, 15, 0)
  (uint16_t, length,           4, 31, 16));

WICK_LAYOUT(VlanTag, 4,
  (uint16_t, ethertype, 0, 31, 16)
  (uint8_t,  priority,  0, 15, 13)
  (uint16_t, id,        0, 11, 0));
// clang-format on

constexpr uint8_t kLrhBth = 2, kLrhGrh = 3, kNextIsBth = 0x1b, kNextIsUdp = 17, kPlainIpv4 = 0x45;
constexpr uint16_t kEtherIpv4 = 0x0800, kEtherIpv6 = 0x86dd, kEtherRoce = 0x8915;
constexpr uint16_t kEtherVlan = 0x8100;
constexpr uint32_t kMacsBytes = 12, kEthernetBytes = 14;

constexpr bool HasUdp(Framing framing) { return framing >= Framing::kRoceIpv4; }

constexpr uint16_t EthertypeOf(Framing framing) {
  if (framing == Framing::kRoceV1) return kEtherRoce;
  return framing == Framing::kRoceIpv4 ? kEtherIpv4 : kEtherIpv6;
}

constexpr uint32_t NetworkBytes(Framing framing) {
  if (framing == Framing::kLocal) return 0;
  return (framing == Framing::kRoceIpv4 ? sizeof(Ipv4) : sizeof(Grh)) +
         (HasUdp(framing) ? sizeof(Udp) : 0);
}

std::optional<Framing> FramingOf(uint16_t ethertype) {
  for (const Framing framing : {Framing::kRoceV1, Framing::kRoceIpv4, Framing::kRoceIpv6}) {
    if (EthertypeOf(framing) == ethertype) return framing;
  }
  return std::nullopt;
}

// The length from the start of the network header to the end of the ICRC.
std::optional<uint32_t> NetworkLength(Framing framing, const uint8_t* network) {
  if (HasUdp(framing)) {
    const auto udp = Load<Udp>(network + NetworkBytes(framing) - sizeof(Udp));
    if (udp.destination_port() != kRoceUdpPort) return std::nullopt;
  }
  if (framing == Framing::kRoceIpv4) {
    const auto ip = Load<Ipv4>(network);
    if (ip.version_and_size() != kPlainIpv4 || ip.protocol() != kNextIsUdp || ip.fragment() != 0) {
      return std::nullopt;
    }
    return ip.total_length();
  }
  const auto grh = Load<Grh>(network);
  if (grh.version() != 6 || grh.next_header() != (HasUdp(framing) ? kNextIsUdp : kNextIsBth)) {
    return std::nullopt;
  }
  return sizeof(Grh) + grh.payload_length();
}

}  // namespace

RouteHeader::RouteHeader(const Route& route) : framing(route.framing) {
  const auto append = [this](const auto& header) {
    Store(bytes + size, header);
    size += sizeof(header);
  };
  if (LinkOf(framing) == LinkType::kInfiniBand) {
    append(Lrh()
               .set_lane(route.lane)
               .set_service_level(route.service_level)
               .set_next_header(framing == Framing::kLocal ? kLrhBth : kLrhGrh)
               .set_dlid(route.dlid)
               .set_slid(route.slid));
  } else {
    append(route.dmac);
    append(route.smac);
    if (route.vlan) {
      append(VlanTag()
                 .set_ethertype(kEtherVlan)
                 .set_priority(route.service_level)
                 .set_id(*route.vlan));
    }
    append(fw::Be16(EthertypeOf(framing)));
  }
  network_offset = size;
  if (framing == Framing::kRoceIpv4) {
    append(Ipv4()
               .set_version_and_size(kPlainIpv4)
               .set_tos(route.traffic_class)
               .set_id(route.ip_id)
               .set_dont_fragment(true)
               .set_ttl(route.hop_limit)
               .set_protocol(kNextIsUdp)
               .set_source(Ipv4Of(route.sgid))
               .set_destination(Ipv4Of(route.dgid)));
  } else if (framing != Framing::kLocal) {
    append(Grh()
               .set_version(6)
               .set_traffic_class(route.traffic_class)
               .set_flow_label(route.flow_label)
               .set_next_header(HasUdp(framing) ? kNextIsUdp : kNextIsBth)
               .set_hop_limit(route.hop_limit)
               .set_source(route.sgid)
               .set_destination(route.dgid));
  }
  if (HasUdp(framing)) {
    append(Udp().set_source_port(route.udp_source_port).set_destination_port(kRoceUdpPort));
  }
}

[[gnu::noinline]] void SealNetworkHeader(Packet& packet) {
  uint8_t* network = packet.header + packet.network_offset;
  uint32_t length = packet.size - packet.transport_offset;
  if (HasUdp(packet.framing)) {
    length += sizeof(Udp);
    uint8_t* udp = packet.header + packet.transport_offset - sizeof(Udp);
    Store(udp, Load<Udp>(udp).set_length(length));
  }
  if (packet.framing == Framing::kRoceIpv4) {
    auto ip = Load<Ipv4>(network).set_total_length(sizeof(Ipv4) + length).set_checksum(0);
    Store(network, ip.set_checksum(~wick::internal::InternetSum(fw::AsBytes(ip))));
  } else {
    Store(network, Load<Grh>(network).set_payload_length(length));
  }
}

void SetIpId(Packet& packet, uint16_t id) {
  if (packet.framing != Framing::kRoceIpv4) return;
  uint8_t* network = packet.header + packet.network_offset;
  Store(network, Load<Ipv4>(network).set_id(id));
}

[[gnu::noinline]] Route ParseRoute(const Packet& packet) {
  Route route{.framing = packet.framing};
  if (LinkOf(packet.framing) == LinkType::kInfiniBand) {
    const auto lrh = Load<Lrh>(packet.header);
    route.dlid = lrh.dlid();
    route.slid = lrh.slid();
    route.lane = lrh.lane();
    route.service_level = lrh.service_level();
  } else {
    route.dmac = DestinationMac(packet);
    route.smac = Load<Mac>(packet.header + sizeof(Mac));
    if (packet.network_offset > kEthernetBytes) {
      const auto tag = Load<VlanTag>(packet.header + kMacsBytes);
      route.vlan = tag.id();
      route.service_level = tag.priority();
    }
  }
  if (packet.framing == Framing::kLocal) return route;

  const uint8_t* network = packet.header + packet.network_offset;
  route.dgid = DestinationGid(packet);
  if (packet.framing == Framing::kRoceIpv4) {
    const auto ip = Load<Ipv4>(network);
    route.sgid = Ipv4Gid(ip.source());
    route.traffic_class = ip.tos();
    route.hop_limit = ip.ttl();
    route.ip_id = ip.id();
  } else {
    const auto grh = Load<Grh>(network);
    route.sgid = grh.source();
    route.traffic_class = grh.traffic_class();
    route.hop_limit = grh.hop_limit();
    route.flow_label = grh.flow_label();
  }
  if (HasUdp(packet.framing)) {
    route.udp_source_port =
        Load<Udp>(packet.header + packet.transport_offset - sizeof(Udp)).source_port();
  }
  return route;
}

Gid DestinationGid(const Packet& packet) {
  const uint8_t* network = packet.header + packet.network_offset;
  return packet.framing == Framing::kRoceIpv4 ? Ipv4Gid(Load<Ipv4>(network).destination())
                                              : Load<Grh>(network).destination();
}

std::optional<uint32_t> LocateTransport(LinkType link, Bytes frame, Packet& packet) {
  if (frame.size() < kEthernetBytes + sizeof(VlanTag)) return std::nullopt;
  std::optional<uint32_t> length;
  if (link == LinkType::kInfiniBand) {
    const auto lrh = Load<Lrh>(frame.data());
    if (lrh.version() != 0 || lrh.next_header() < kLrhBth) return std::nullopt;
    packet.framing = lrh.next_header() == kLrhBth ? Framing::kLocal : Framing::kGlobal;
    packet.network_offset = sizeof(Lrh);
    length = lrh.words() * 4;
  } else {
    const bool tagged = Load<VlanTag>(&frame[kMacsBytes]).ethertype() == kEtherVlan;
    packet.network_offset = kEthernetBytes + (tagged ? sizeof(VlanTag) : 0);
    const auto framing = FramingOf(fw::Be16(Load<uint16_t>(&frame[packet.network_offset - 2])));
    if (!framing) return std::nullopt;
    packet.framing = *framing;
  }
  packet.transport_offset = packet.network_offset + NetworkBytes(packet.framing);
  if (frame.size() < packet.transport_offset) return std::nullopt;
  if (packet.framing != Framing::kLocal) {
    const auto network = NetworkLength(packet.framing, &frame[packet.network_offset]);
    if (!network || (length && *length != packet.network_offset + *network)) return std::nullopt;
    length = packet.network_offset + *network;
  }
  return *length <= frame.size() ? length : std::nullopt;
}

}  // namespace wick::emu
