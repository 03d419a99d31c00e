#include "ethernet/tunnels.h"

#include <linux/if_ether.h>
#include <netinet/ip6.h>

#include "wick/fw/flow_actions.h"
#include "wick/internet.h"

namespace wick::emu::internal {
namespace {

using wick::internal::Get16;
using wick::internal::Get32;

constexpr u16 kVxlanGpePort = 4790, kGenevePort = 6081;
constexpr u32 kUdpTunnelHeaderBytes = 8;

// Each of these two fills in the tunnel's own header, and gives the ethertype of what it carries.
u16 ReadUdpTunnel(Bytes frame, const FrameHeaders& outer, const std::set<u16>& vxlan_ports,
                  Tunnel& tunnel) {
  if (outer.payload + kUdpTunnelHeaderBytes > frame.size()) return 0;
  const u16 port = outer.fields.udp_dport();
  const u8* header = &frame[outer.payload];
  tunnel.header = outer.payload;
  tunnel.payload = tunnel.header + kUdpTunnelHeaderBytes;
  if (port == fw::kVxlanUdpPort || vxlan_ports.contains(port)) {
    tunnel.kind = Tunnel::Kind::kVxlan;
    return ETH_P_TEB;
  }
  if (port == kVxlanGpePort) {
    constexpr u16 kByNextProtocol[] = {ETH_P_TEB, ETH_P_IP, ETH_P_IPV6, ETH_P_TEB};
    tunnel.kind = Tunnel::Kind::kVxlanGpe;
    return header[3] < std::size(kByNextProtocol) ? kByNextProtocol[header[3]] : 0;
  }
  if (port != kGenevePort) return 0;
  tunnel.kind = Tunnel::Kind::kGeneve;
  tunnel.payload += (header[0] & 0x3f) * 4;
  return Get16(header + 2);
}

u16 ReadGre(Bytes frame, u32 at, Tunnel& tunnel) {
  constexpr u8 kChecksum = 0x80, kKey = 0x20, kSequence = 0x10;
  if (at + 4 > frame.size()) return 0;
  const auto bytes_of = [&](u8 flag) { return (frame[at] & flag) != 0 ? 4 : 0; };
  const u32 key = at + 4 + bytes_of(kChecksum);
  tunnel.kind = Tunnel::Kind::kGre;
  tunnel.header = at;
  tunnel.payload = key + bytes_of(kKey) + bytes_of(kSequence);
  if (bytes_of(kKey) != 0 && tunnel.payload <= frame.size()) tunnel.gre_key = Get32(&frame[key]);
  return Get16(&frame[at + 2]);
}

}  // namespace

u32 UpperLayerOf(Bytes frame, const FrameHeaders& headers) {
  const fw::HeaderMatch& fields = headers.fields;
  if (headers.transport != 0 || fields.ip_version() == 0 || fields.frag()) return headers.transport;
  const u8* ip = &frame[headers.network];
  if (fields.ip_version() == 4) return (ip[0] & 0xf) >= 5 ? headers.network + (ip[0] & 0xf) * 4 : 0;
  const bool is_next = ip[offsetof(ip6_hdr, ip6_nxt)] == fields.ip_protocol();
  return is_next ? headers.network + sizeof(ip6_hdr) : 0;
}

Tunnel FindTunnel(Bytes frame, const FrameHeaders& outer, const std::set<u16>& vxlan_ports) {
  Tunnel tunnel;
  const u32 upper = UpperLayerOf(frame, outer);
  const u8 protocol = outer.fields.ip_protocol();
  if (upper == 0) return tunnel;
  u16 type = 0;
  if (protocol == IPPROTO_UDP && outer.transport != 0) {
    type = ReadUdpTunnel(frame, outer, vxlan_ports, tunnel);
  } else if (protocol == IPPROTO_GRE) {
    type = ReadGre(frame, upper, tunnel);
  } else if (protocol == IPPROTO_IPIP || protocol == IPPROTO_IPV6) {
    tunnel.kind = Tunnel::Kind::kIpInIp;
    tunnel.header = tunnel.payload = upper;
    type = protocol == IPPROTO_IPIP ? ETH_P_IP : ETH_P_IPV6;
  }
  if (!tunnel || tunnel.payload > frame.size()) return {};
  const Bytes inside = frame.subspan(tunnel.payload);
  tunnel.carries_frame = type == ETH_P_TEB && inside.size() >= ETH_HLEN;
  tunnel.inner = tunnel.carries_frame ? Dissect(inside) : DissectPacket(inside, type);
  return tunnel;
}

}  // namespace wick::emu::internal
