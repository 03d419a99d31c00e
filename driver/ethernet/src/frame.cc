#include "wick/driver/frame.h"

#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "ethernet_state.h"

namespace wick {

// It checks no bounds, since the CQE says that the adapter found every header sound.
const uint8_t* Frame::FindUdp() const {
  const uint8_t* at = bytes_ + ETH_HLEN;
  while (internal::Get16(at - 2) == ETH_P_8021Q || internal::Get16(at - 2) == ETH_P_8021AD) {
    at += internal::kVlanTagBytes;
  }
  if (cqe_->network_kind() == fw::NetworkKind::kIpv4) return at + size_t{at[0] & 0xfU} * 4;
  uint8_t next = at[offsetof(ip6_hdr, ip6_nxt)];
  for (at += sizeof(ip6_hdr); next != IPPROTO_UDP; at += (size_t{at[1]} + 1) * 8) next = at[0];
  return at;
}

absl::StatusOr<UdpAddress> UdpAddress::Parse(std::string_view text) {
  const size_t colon = std::min(text.find(':'), text.size());
  const std::optional<Gid> ip = ParseGid(text.substr(0, colon));
  uint32_t port = 0;
  if (!ip || colon == text.size() ||
      !absl::SimpleAtoi(std::string(text.substr(colon + 1)), &port) || port > UINT16_MAX) {
    return absl::InvalidArgumentError(
        absl::StrFormat("'%s' is not an IPv4 address and a port, as in 239.1.1.1:5000", text));
  }
  return UdpAddress{*ip, static_cast<uint16_t>(port)};
}

std::vector<uint8_t> internal::Ipv4Frame(const UdpAddress& from, const UdpAddress& to,
                                         IpProtocol protocol, uint8_t time_to_live, Bytes options,
                                         size_t payload_size, uint16_t vlan) {
  const size_t header_size = sizeof(iphdr) + options.size();
  std::vector<uint8_t> frame(ETH_HLEN + (vlan != 0 ? kVlanTagBytes : 0) + header_size +
                             payload_size);
  uint8_t* const packet = WriteLinkHeader(frame.data(), to.mac, from.mac, vlan, ETH_P_IP);
  iphdr ip{};
  ip.version = 4;
  ip.ihl = header_size / 4;
  ip.tot_len = fw::Be16(header_size + payload_size);
  ip.frag_off = fw::Be16(IP_DF);
  ip.ttl = time_to_live;
  ip.protocol = static_cast<uint8_t>(protocol);
  ip.saddr = fw::Be32(Ipv4Of(from.ip));
  ip.daddr = fw::Be32(Ipv4Of(to.ip));
  ip.check = fw::Be16(~InternetSum(fw::AsBytes(ip), InternetSum(options)));
  fw::Store(packet, ip);
  std::ranges::copy(options, packet + sizeof(ip));
  return frame;
}

absl::Status internal::CheckVlan(uint16_t vlan) {
  return CheckRange("the VLAN id", vlan, 0, kVlanIdMask - 1);
}

absl::StatusOr<std::vector<uint8_t>> TaggedFrame(Bytes frame, uint16_t vlan, uint8_t priority) {
  constexpr int kPriorityShift = 13;
  WICK_RETURN_IF_ERROR(internal::CheckVlan(vlan));
  WICK_RETURN_IF_ERROR(internal::CheckRange("the tag's priority", priority, 0, 7));
  if (frame.size() < ETH_HLEN)
    return absl::InvalidArgumentError("the frame lacks an Ethernet header");
  std::vector<uint8_t> tagged(frame.begin(), frame.end());
  const auto tag = tagged.insert(tagged.begin() + 2 * sizeof(Mac), kVlanTagSize, 0);
  internal::Put32(&*tag, internal::kVlanEthertype << 16 | priority << kPriorityShift | vlan);
  return tagged;
}

absl::StatusOr<std::vector<uint8_t>> UdpFrame(const UdpAddress& from, const UdpAddress& to,
                                              Bytes payload) {
  if (!IsIpv4(from.ip) || !IsIpv4(to.ip)) {
    return absl::InvalidArgumentError("UdpFrame takes IPv4 addresses");
  }
  WICK_RETURN_IF_ERROR(internal::CheckRange("the size of a UDP payload", payload.size(), 0,
                                            IP_MAXPACKET - sizeof(iphdr) - sizeof(udphdr)));
  UdpAddress target = to;
  if (internal::IsIpv4Group(to.ip)) target.mac = internal::GroupMac(Ipv4Of(to.ip));
  const size_t size = sizeof(udphdr) + payload.size();
  std::vector<uint8_t> frame =
      internal::Ipv4Frame(from, target, IpProtocol::kUdp, IPDEFTTL, {}, size);
  uint8_t* udp = &frame[frame.size() - size];
  internal::Put16(udp + offsetof(udphdr, source), from.port);
  internal::Put16(udp + offsetof(udphdr, dest), to.port);
  internal::Put16(udp + offsetof(udphdr, len), size);
  std::ranges::copy(payload, udp + sizeof(udphdr));
  return frame;
}

}  // namespace wick
