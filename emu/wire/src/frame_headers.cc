#include "wick/internal/wire/frame_headers.h"

#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include "wick/internet.h"

namespace wick::emu::internal {
namespace {

using wick::internal::Get16;
using wick::internal::Get32;
using wick::internal::InternetSum;
using wick::internal::Put16;
using wick::internal::Put32;

constexpr u32 kTcpFlagsOffset = 13, kTcpCongestionReduced = 0x80;

u32 Ipv4HeaderBytes(const u8* ip) { return (ip[0] & 0xf) * 4; }

Gid InLastBytes(const u8* ipv4_address) {
  Gid field{};
  std::copy_n(ipv4_address, 4, field.end() - 4);
  return field;
}

// Each gives where the next header starts, or zero.
WICK_INLINE u32 DissectIpv4(Bytes frame, u32 at, FrameHeaders& headers) {
  if (frame.size() < at + sizeof(iphdr) || frame[at] >> 4 != 4) return 0;
  const u8* ip = &frame[at];
  const u32 next = at + Ipv4HeaderBytes(ip), end = at + Get16(ip + offsetof(iphdr, tot_len));
  const bool is_whole = next >= at + sizeof(iphdr) && next <= frame.size();
  headers.network = at;
  headers.length_fits = is_whole && end >= next && end <= frame.size();
  headers.end = std::min<u32>(end, frame.size());
  headers.fields.set_ip_version(4)
      .set_traffic_class(ip[offsetof(iphdr, tos)])
      .set_frag((Get16(ip + offsetof(iphdr, frag_off)) & (IP_MF | IP_OFFMASK)) != 0)
      .set_ttl_hoplimit(ip[offsetof(iphdr, ttl)])
      .set_ip_protocol(ip[offsetof(iphdr, protocol)])
      .set_source_ip(InLastBytes(ip + offsetof(iphdr, saddr)))
      .set_destination_ip(InLastBytes(ip + offsetof(iphdr, daddr)));
  return is_whole ? next : 0;
}

WICK_INLINE u32 DissectIpv6(Bytes frame, u32 at, FrameHeaders& headers) {
  if (frame.size() < at + sizeof(ip6_hdr) || frame[at] >> 4 != 6) return 0;
  const auto ip = Load<ip6_hdr>(&frame[at]);
  u32 next = at + sizeof(ip);
  const u32 end = next + fw::Be16(ip.ip6_plen);
  headers.network = at;
  headers.length_fits = end <= frame.size();
  headers.end = std::min<u32>(end, frame.size());
  u8 protocol = ip.ip6_nxt;
  while ((protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
          protocol == IPPROTO_DSTOPTS || protocol == IPPROTO_FRAGMENT) &&
         next + 8 <= frame.size() && !headers.fields.frag()) {
    headers.fields.set_frag(protocol == IPPROTO_FRAGMENT);
    protocol = frame[next];
    next += (frame[next + 1] + 1) * 8;
  }
  headers.fields.set_ip_version(6)
      .set_traffic_class(fw::Be32(ip.ip6_flow) >> 20)
      .set_ipv6_flow_label(fw::Be32(ip.ip6_flow))
      .set_ttl_hoplimit(ip.ip6_hlim)
      .set_ip_protocol(protocol)
      .set_source_ip(Load<Gid>(&ip.ip6_src))
      .set_destination_ip(Load<Gid>(&ip.ip6_dst));
  return next;
}

WICK_INLINE void DissectTransport(Bytes frame, u32 at, FrameHeaders& headers) {
  fw::HeaderMatch& fields = headers.fields;
  if (fields.ip_protocol() == IPPROTO_UDP && at + sizeof(udphdr) <= frame.size()) {
    fields.set_udp_sport(Get16(&frame[at])).set_udp_dport(Get16(&frame[at + 2]));
    headers.payload = at + sizeof(udphdr);
    headers.transport = at;
  } else if (fields.ip_protocol() == IPPROTO_TCP && at + sizeof(tcphdr) <= frame.size()) {
    const u16 size_and_flags = Get16(&frame[at + kTcpFlagsOffset - 1]);
    fields.set_tcp_sport(Get16(&frame[at]))
        .set_tcp_dport(Get16(&frame[at + 2]))
        .set_tcp_flags(size_and_flags);
    headers.payload = at + std::max<u32>((size_and_flags >> 12) * 4, sizeof(tcphdr));
    headers.transport = at;
  }
}

WICK_INLINE void DissectNetwork(Bytes frame, u32 at, u16 type, FrameHeaders& headers) {
  headers.fields.set_ethertype(type);
  const u32 next = type == ETH_P_IP     ? DissectIpv4(frame, at, headers)
                   : type == ETH_P_IPV6 ? DissectIpv6(frame, at, headers)
                                        : 0;
  if (next != 0 && !headers.fields.frag()) DissectTransport(frame, next, headers);
}

bool HasWholeTransport(const FrameHeaders& headers) {
  return headers.transport != 0 && headers.length_fits && headers.payload <= headers.end;
}

u32 TransportChecksumAt(const FrameHeaders& headers) {
  return headers.transport + (headers.is_tcp() ? offsetof(tcphdr, check) : offsetof(udphdr, check));
}

u16 TransportSum(Bytes frame, const FrameHeaders& headers) {
  const Bytes covered = frame.subspan(headers.transport, headers.end - headers.transport);
  // The rest of the pseudo-header.
  const u32 protocol_and_length[] = {fw::Be32(headers.fields.ip_protocol()),
                                     fw::Be32(covered.size())};
  const u16 addresses =
      InternetSum(headers.fields.source_ip(), InternetSum(headers.fields.destination_ip()));
  return InternetSum(covered, InternetSum(fw::AsBytes(protocol_and_length), addresses));
}

}  // namespace

bool FrameHeaders::is_tcp() const { return transport != 0 && fields.ip_protocol() == IPPROTO_TCP; }

FrameHeaders Dissect(Bytes frame) {
  // Copied, out of the compiler's sight, since it would clear so many bytes with a slow `rep stos`.
  static constexpr FrameHeaders kBlank;
  const FrameHeaders* blank = &kBlank;
  asm("" : "+r"(blank));
  FrameHeaders headers = *blank;
  fw::HeaderMatch& fields = headers.fields;
  fields.set_dmac(Load<Mac>(frame.data())).set_smac(Load<Mac>(&frame[sizeof(Mac)]));
  u32 at = ETH_HLEN;
  u16 type = Get16(&frame[at - 2]);
  for (int tags = 0; tags < 2 && (type == ETH_P_8021Q || type == ETH_P_8021AD) &&
                     at + wick::internal::kVlanTagBytes <= frame.size();
       ++tags) {
    if (tags == 0) {
      fields.set_cvlan_tag(type == ETH_P_8021Q)
          .set_svlan_tag(type == ETH_P_8021AD)
          .set_vlan_tci(Get16(&frame[at]));
    }
    at += wick::internal::kVlanTagBytes;
    type = Get16(&frame[at - 2]);
  }
  DissectNetwork(frame, at, type, headers);
  return headers;
}

FrameHeaders DissectPacket(Bytes packet, u16 ethertype) {
  FrameHeaders headers;
  DissectNetwork(packet, 0, ethertype, headers);
  return headers;
}

bool NetworkHeaderHolds(Bytes frame, const FrameHeaders& headers) {
  if (!headers.length_fits || headers.fields.ip_version() == 6) return headers.length_fits;
  const Bytes ip = frame.subspan(headers.network);
  return InternetSum(ip.first(Ipv4HeaderBytes(ip.data()))) == 0xffff;
}

bool TransportHeaderHolds(Bytes frame, const FrameHeaders& headers) {
  if (!HasWholeTransport(headers)) return false;
  if (!headers.is_tcp()) {
    const u32 length = Get16(&frame[headers.transport + offsetof(udphdr, len)]);
    if (length != headers.end - headers.transport) return false;
    // Over IPv4, a sender may leave the checksum out.
    if (Get16(&frame[TransportChecksumAt(headers)]) == 0) return headers.fields.ip_version() == 4;
  }
  return TransportSum(frame, headers) == 0xffff;
}

void FillNetworkChecksum(MutableBytes frame, const FrameHeaders& headers) {
  if (headers.fields.ip_version() != 4) return;
  const MutableBytes ip = frame.subspan(headers.network);
  Put16(&ip[offsetof(iphdr, check)], 0);
  const u16 sum = InternetSum(ip.first(std::min<size_t>(Ipv4HeaderBytes(ip.data()), ip.size())));
  Put16(&ip[offsetof(iphdr, check)], ~sum);
}

void FillTransportChecksum(MutableBytes frame, const FrameHeaders& headers) {
  if (!HasWholeTransport(headers)) return;
  u8* field = &frame[TransportChecksumAt(headers)];
  Put16(field, 0);
  const u16 checksum = ~TransportSum(frame, headers);
  Put16(field, checksum == 0 && !headers.is_tcp() ? 0xffff : checksum);
}

void FitHeadersToSegment(MutableBytes frame, FrameHeaders& headers, u32 index, u32 offset,
                         bool is_last) {
  u8* ip = &frame[headers.network];
  u8* transport = &frame[headers.transport];
  headers.end = frame.size();
  headers.length_fits = true;
  if (headers.fields.ip_version() == 4) {
    Put16(ip + offsetof(iphdr, tot_len), headers.end - headers.network);
    Put16(ip + offsetof(iphdr, id), Get16(ip + offsetof(iphdr, id)) + index);
  } else {
    Put16(ip + offsetof(ip6_hdr, ip6_plen), headers.end - headers.network - sizeof(ip6_hdr));
  }
  if (!headers.is_tcp()) {
    return Put16(transport + offsetof(udphdr, len), headers.end - headers.transport);
  }
  Put32(transport + offsetof(tcphdr, seq), Get32(transport + offsetof(tcphdr, seq)) + offset);
  if (index != 0) transport[kTcpFlagsOffset] &= ~kTcpCongestionReduced;
  if (!is_last) transport[kTcpFlagsOffset] &= ~(TH_FIN | TH_PUSH);
}

}  // namespace wick::emu::internal
