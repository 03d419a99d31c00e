#include "wick/arp.h"

#include <netinet/if_ether.h>
#include <netinet/ip.h>

#include "wick/gid.h"

namespace wick::internal {
namespace {

struct [[gnu::packed]] ArpFrame {
  ether_header ethernet;
  arphdr header;
  Mac sender_mac;
  uint32_t sender_ip;
  Mac target_mac;
  uint32_t target_ip;
};

std::vector<uint8_t> Padded(const ArpFrame& arp) {
  std::vector<uint8_t> frame(ETH_ZLEN);
  fw::Store(frame.data(), arp);
  return frame;
}

}  // namespace

std::optional<Gid> ArpQuestion(Bytes frame) {
  if (frame.size() < sizeof(ArpFrame)) return std::nullopt;
  const auto arp = fw::Load<ArpFrame>(frame.data());
  if (arp.ethernet.ether_type != fw::Be16(ETH_P_ARP) || arp.header.ar_pro != fw::Be16(ETH_P_IP) ||
      arp.header.ar_op != fw::Be16(ARPOP_REQUEST)) {
    return std::nullopt;
  }
  return Ipv4Gid(fw::Be32(arp.target_ip));
}

std::vector<uint8_t> ArpAnswer(Bytes request, const Mac& mac) {
  const auto question = fw::Load<ArpFrame>(request.data());
  ArpFrame answer = question;
  std::memcpy(answer.ethernet.ether_dhost, question.ethernet.ether_shost, ETH_ALEN);
  std::memcpy(answer.ethernet.ether_shost, mac.data(), ETH_ALEN);
  answer.header.ar_op = fw::Be16(ARPOP_REPLY);
  answer.sender_mac = mac;
  answer.sender_ip = question.target_ip;
  answer.target_mac = question.sender_mac;
  answer.target_ip = question.sender_ip;
  return Padded(answer);
}

std::vector<uint8_t> ArpRequest(const Station& asker, uint32_t address) {
  ArpFrame request{};
  std::memset(request.ethernet.ether_dhost, 0xff, ETH_ALEN);
  std::memcpy(request.ethernet.ether_shost, asker.mac.data(), ETH_ALEN);
  request.ethernet.ether_type = fw::Be16(ETH_P_ARP);
  request.header = {fw::Be16(ARPHRD_ETHER), fw::Be16(ETH_P_IP), ETH_ALEN, sizeof(address),
                    fw::Be16(ARPOP_REQUEST)};
  request.sender_mac = asker.mac;
  request.sender_ip = fw::Be32(asker.address);
  request.target_ip = fw::Be32(address);
  return Padded(request);
}

std::optional<Station> SenderOf(Bytes frame) {
  if (frame.size() < sizeof(ArpFrame)) return std::nullopt;
  const auto arp = fw::Load<ArpFrame>(frame.data());
  const auto mac = fw::Load<Mac>(arp.ethernet.ether_shost);
  if (arp.ethernet.ether_type == fw::Be16(ETH_P_ARP)) return Station{fw::Be32(arp.sender_ip), mac};
  if (arp.ethernet.ether_type != fw::Be16(ETH_P_IP)) return std::nullopt;
  return Station{fw::Be32(fw::Load<iphdr>(&frame[ETH_HLEN]).saddr), mac};
}

}  // namespace wick::internal
