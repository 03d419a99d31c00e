#include "ethernet/steering_lookups.h"

#include <linux/if_ether.h>
#include <netinet/in.h>

#include "wick/emu/route.h"
#include "wick/internet.h"

namespace wick::emu::internal {
namespace {

// One set of a frame's headers, outer or inner, and the bytes that their offsets count in.
struct Side {
  // What lies past the end reads as zero.
  u32 WordAt(u32 at) const {
    return at + 4 <= bytes.size() ? wick::internal::Get32(&bytes[at]) : 0;
  }

  Bytes bytes;
  const FrameHeaders& headers;
};

using TagWords = std::array<u32, 4>;

u32 HighOf(const Mac& mac) { return wick::internal::Get32(mac.data()); }
u32 LowOf(const Mac& mac) { return wick::internal::Get16(&mac[4]); }
u32 TransportPortsOf(const fw::HeaderMatch& fields) {
  return u32{static_cast<u16>(fields.tcp_sport() | fields.udp_sport())} << 16 | fields.tcp_dport() |
         fields.udp_dport();
}
u32 NetworkCode(const fw::HeaderMatch& fields) {
  return fields.ip_version() == 4 ? 1 : fields.ip_version() == 6 ? 2 : 0;
}
u32 VlanCode(u16 ethertype) {
  return ethertype == ETH_P_8021AD ? 1 : ethertype == ETH_P_8021Q ? 2 : 0;
}
u32 FirstVlanCode(const fw::HeaderMatch& fields) {
  return fields.svlan_tag() ? 1 : fields.cvlan_tag() ? 2 : 0;
}

// The kinds of header that follow Ethernet's, and the first tag.
u32 LinkSummary(const Side& side) {
  const fw::HeaderMatch& fields = side.headers.fields;
  const u32 transport = side.headers.is_tcp() ? 1 : side.headers.transport != 0 ? 2 : 0;
  return u32{fields.frag()} << 28 | NetworkCode(fields) << 20 | transport << 18 |
         FirstVlanCode(fields) << 16 | fields.vlan_tci();
}

TagWords WithOneMac(const Side& side, const Mac& mac) {
  const fw::HeaderMatch& fields = side.headers.fields;
  const u32 second = FirstVlanCode(fields) != 0 ? side.WordAt(2 * sizeof(Mac) + 4) : 0;
  const u32 code = VlanCode(second >> 16);
  return {LinkSummary(side), HighOf(mac), LowOf(mac) << 16 | fields.ethertype(),
          code != 0 ? code << 16 | (second & 0xffff) : 0};
}

TagWords OfDestinationMac(const Side& side) { return WithOneMac(side, side.headers.fields.dmac()); }
TagWords OfSourceMac(const Side& side) { return WithOneMac(side, side.headers.fields.smac()); }

TagWords OfBothMacs(const Side& side) {
  const fw::HeaderMatch& fields = side.headers.fields;
  return {HighOf(fields.dmac()), HighOf(fields.smac()),
          LowOf(fields.dmac()) << 16 | NetworkCode(fields) << 4 | FirstVlanCode(fields),
          u32{fields.vlan_tci()} << 16 | LowOf(fields.smac())};
}

TagWords OfAddress(const Gid& address) {
  using wick::internal::Get32;
  return {Get32(address.data()), Get32(&address[4]), Get32(&address[8]), Get32(&address[12])};
}
TagWords OfSourceIpv6(const Side& side) { return OfAddress(side.headers.fields.source_ip()); }
TagWords OfDestinationIpv6(const Side& side) {
  return OfAddress(side.headers.fields.destination_ip());
}

u32 FlagsOf(const fw::HeaderMatch& fields) {
  return u32{fields.frag()} << 25 | u32{fields.tcp_flags()} << 16;
}

TagWords OfFiveTuple(const Side& side) {
  const fw::HeaderMatch& fields = side.headers.fields;
  return {OfSourceIpv6(side)[3], OfDestinationIpv6(side)[3], TransportPortsOf(fields),
          FlagsOf(fields) | u32{fields.traffic_class()} << 8 | fields.ip_protocol()};
}

TagWords OfIpv4Rest(const Side& side) {
  if (side.headers.fields.ip_version() != 4) return {};
  const u32 ip = side.headers.network, first = side.WordAt(ip), third = side.WordAt(ip + 8);
  return {side.WordAt(ip + 4), first << 16 | (third & 0xffff),
          (first & 0xff000000) | third >> 24 << 16, 0};
}

TagWords OfTransport(const Side& side) {
  const fw::HeaderMatch& fields = side.headers.fields;
  return {u32{fields.ip_version()} << 28 | u32{fields.traffic_class()} << 16 |
              u32{fields.ttl_hoplimit()} << 8 | fields.ip_protocol(),
          TransportPortsOf(fields), fields.ipv6_flow_label(), FlagsOf(fields)};
}

// ICMP's two words lie where TCP's numbers do.
TagWords OfTransportRest(const Side& side) {
  const u32 at = UpperLayerOf(side.bytes, side.headers);
  const u8 protocol = side.headers.fields.ip_protocol();
  if (side.headers.is_tcp()) return {0, side.WordAt(at + 8), side.WordAt(at + 4), 0};
  if (at == 0 || (protocol != IPPROTO_ICMP && protocol != IPPROTO_ICMPV6)) return {};
  return {side.WordAt(at + 8), side.WordAt(at + 4), side.WordAt(at), 0};
}

TagWords OfMpls(const Side& side) {
  const u16 type = side.headers.fields.ethertype();
  if (type != ETH_P_MPLS_UC && type != ETH_P_MPLS_MC) return {};
  // A tunnel's packet has no Ethernet header before the label.
  u32 at = side.headers.fields.dmac() == Mac{} ? 0 : ETH_HLEN;
  while (at != 0 && VlanCode(side.WordAt(at - 2) >> 16) != 0) at += wick::internal::kVlanTagBytes;
  return {0, side.WordAt(at), 0, 0};
}

constexpr struct {
  u16 outer, inner;
  TagWords (*words)(const Side&);
} kLookupsOfSides[] = {
    {0x003, 0x004, OfDestinationMac},  {0x005, 0x006, OfSourceMac},  {0x007, 0x008, OfFiveTuple},
    {0x009, 0x00a, OfTransport},       {0x00b, 0x00c, OfBothMacs},   {0x00d, 0x00f, OfIpv4Rest},
    {0x107, 0x108, OfDestinationIpv6}, {0x109, 0x10a, OfSourceIpv6}, {0x10b, 0x10c, OfMpls},
    {0x113, 0x114, OfTransportRest}};

// The lookups that do not come as a pair for the outer and the inner headers.
enum SingleLookup : u16 {
  kVxlanAndInnerLink = 0x002,
  kTunnelHeader = 0x00e,
  kRoceHeader = 0x103,
  kGreHeader = 0x10d,
  kRegisterA = 0x10e,
  kLowRegisters = 0x10f,
  kHighRegisters = 0x110,
};

std::optional<TagWords> WordsOfLookup(u16 lookup, Transit& frame) {
  const Tunnel& tunnel = frame.tunnel();
  const Side outer = {frame.bytes(), frame.outer()};
  const Side inner = {frame.bytes().subspan(tunnel.payload), tunnel.inner};
  for (const auto& each : kLookupsOfSides) {
    if (lookup == each.outer) return each.words(outer);
    if (lookup == each.inner) return each.words(inner);
  }
  const auto& c = frame.notes.registers_c;
  const u32 first = outer.WordAt(tunnel.header), second = outer.WordAt(tunnel.header + 4);
  switch (lookup) {
    case kVxlanAndInnerLink: {
      const TagWords link = OfDestinationMac(inner);
      const u32 network = tunnel.kind == Tunnel::Kind::kVxlan ? second & ~0xffU : 0;
      return TagWords{network, link[1], link[2], link[0]};
    }
    case kTunnelHeader:
      return tunnel.payload != tunnel.header ? TagWords{first, second} : TagWords{};
    case kGreHeader:
      return tunnel.kind == Tunnel::Kind::kGre ? TagWords{first, 0, tunnel.gre_key} : TagWords{};
    case kRoceHeader: {
      if (outer.headers.fields.udp_dport() != kRoceUdpPort) return TagWords{};
      const u32 bth = outer.headers.payload;
      return TagWords{(outer.WordAt(bth) & 0xff000000) | (outer.WordAt(bth + 4) & 0xffffff),
                      outer.WordAt(bth + 8) >> 31 << 29};
    }
    case kRegisterA: return TagWords{frame.notes.register_a};
    case kLowRegisters: return TagWords{c[0], c[1], c[2], c[3]};
    case kHighRegisters: return TagWords{c[4], c[5]};
    default: return std::nullopt;
  }
}

}  // namespace

std::optional<LookupTag> LookUp(u16 lookup, Transit& frame) {
  std::optional<TagWords> words = WordsOfLookup(lookup, frame);
  if (!words) return std::nullopt;
  for (u32& word : *words) word = fw::Be32(word);
  return std::bit_cast<LookupTag>(*words);
}

}  // namespace wick::emu::internal
