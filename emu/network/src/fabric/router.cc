#include "fabric/router.h"

#include <netinet/ip.h>

#include "wick/arp.h"
#include "wick/internal/wire/frame_headers.h"
#include "wick/node_address.h"

namespace wick::emu::internal {

std::optional<std::vector<uint8_t>> AnswerForRouter(Bytes frame) {
  if (wick::internal::ArpQuestion(frame) != EthernetNetwork::RouterAddress()) return std::nullopt;
  return wick::internal::ArpAnswer(frame, EthernetNetwork::kRouterMac);
}

bool RouteInPlace(MutableBytes frame, absl::FunctionRef<bool(uint32_t)> has_node) {
  if (fw::Load<Mac>(frame.data()) != EthernetNetwork::kRouterMac) return false;
  const FrameHeaders headers = Dissect(frame);
  if (headers.fields.ip_version() != IPVERSION || !NetworkHeaderHolds(frame, headers)) return false;
  auto ip = fw::Load<iphdr>(&frame[headers.network]);
  const uint32_t node = fw::Be32(ip.daddr) - Ipv4Of(NodeGid(0));
  if (node == 0 || node > UINT16_MAX || ip.ttl <= 1) return false;
  --ip.ttl;
  fw::Store(&frame[headers.network], ip);
  FillNetworkChecksum(frame, headers);
  // An address above the first 256 is a later port's, unless a node has that number.
  const uint32_t port_id = has_node(node) ? node : wick::internal::PortId(node & 0xff, node >> 8);
  fw::Store(frame.data(),
            std::array{wick::internal::NodeMac(port_id), EthernetNetwork::kRouterMac});
  return true;
}

}  // namespace wick::emu::internal
