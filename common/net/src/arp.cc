#include "wick/arp.h"

#include <netinet/if_ether.h>
#include <netinet/ip.h>

#include "wick/internet.h"

namespace wick::internal {
namespace {

struct [[gnu::packed]] ArpPacket {
  arphdr header;
  Mac sender_mac;
  uint32_t sender_ip;
  Mac target_mac;
  uint32_t target_ip;
};

std::vector<uint8_t> FrameOf(const ArpPacket& arp, const Mac& to, uint16_t vlan) {
  std::vector<uint8_t> frame(ETH_ZLEN);
  fw::Store(WriteLinkHeader(frame.data(), to, arp.sender_mac, vlan, ETH_P_ARP), arp);
  return frame;
}

// Nothing if the frame is too short for an ARP packet, which is longer than an IPv4 header.
std::optional<LinkHeader> HeaderOfWhole(Bytes frame) {
  const std::optional<LinkHeader> link = ReadLinkHeader(frame);
  return link && frame.size() >= link->size + sizeof(ArpPacket) ? link : std::nullopt;
}

}  // namespace

std::optional<Gid> ArpQuestion(Bytes frame) {
  const std::optional<LinkHeader> link = HeaderOfWhole(frame);
  if (!link || link->ethertype != ETH_P_ARP) return std::nullopt;
  const auto arp = fw::Load<ArpPacket>(&frame[link->size]);
  if (arp.header.ar_pro != fw::Be16(ETH_P_IP) || arp.header.ar_op != fw::Be16(ARPOP_REQUEST)) {
    return std::nullopt;
  }
  return Ipv4Gid(fw::Be32(arp.target_ip));
}

std::vector<uint8_t> ArpAnswer(Bytes request, const Mac& mac) {
  const LinkHeader link = ReadLinkHeader(request).value_or(LinkHeader{});
  const auto question = fw::Load<ArpPacket>(&request[link.size]);
  ArpPacket answer = {question.header, mac, question.target_ip, question.sender_mac,
                      question.sender_ip};
  answer.header.ar_op = fw::Be16(ARPOP_REPLY);
  return FrameOf(answer, fw::Load<Mac>(&request[sizeof(Mac)]), link.vlan);
}

std::vector<uint8_t> ArpRequest(const Station& asker, uint32_t address, uint16_t vlan) {
  const arphdr header = {fw::Be16(ARPHRD_ETHER), fw::Be16(ETH_P_IP), ETH_ALEN, sizeof(address),
                         fw::Be16(ARPOP_REQUEST)};
  return FrameOf({header, asker.mac, fw::Be32(asker.address), {}, fw::Be32(address)}, kBroadcastMac,
                 vlan);
}

std::optional<Station> SenderOf(Bytes frame) {
  const std::optional<LinkHeader> link = HeaderOfWhole(frame);
  if (!link || (link->ethertype != ETH_P_ARP && link->ethertype != ETH_P_IP)) return std::nullopt;
  const size_t offset =
      link->ethertype == ETH_P_ARP ? offsetof(ArpPacket, sender_ip) : offsetof(iphdr, saddr);
  return Station{Get32(&frame[link->size + offset]), fw::Load<Mac>(&frame[sizeof(Mac)])};
}

}  // namespace wick::internal
