#include "cooked.h"

#include <linux/if_ether.h>
#include <pcap/pcap.h>
#include <pcap/sll.h>

#include "wick/internal/wire/frame_headers.h"
#include "wick/internet.h"

namespace wick::emu::internal {
namespace {

// The header keeps no destination. That of a group follows from its IP address.
std::optional<Mac> GroupAddressOf(Bytes frame) {
  const fw::HeaderMatch fields = Dissect(frame).fields;
  const Gid ip = fields.destination_ip();
  const Gid address = fields.ip_version() == 4 ? Ipv4Gid(Ipv4Of(ip)) : ip;
  if (!wick::internal::IsGroup(address)) return std::nullopt;
  return wick::internal::GroupMac(address);
}

}  // namespace

bool Uncook(bool is_version_2, CapturedFrame& frame, std::vector<uint8_t>& room) {
  const size_t header_size = is_version_2 ? SLL2_HDR_LEN : SLL_HDR_LEN;
  if (frame.bytes.size() < header_size) return false;
  room.assign(ETH_HLEN, 0);
  bool is_broadcast = false;
  const auto take = [&](const uint8_t* source, size_t source_size, uint16_t protocol, int kind) {
    if (source_size == ETH_ALEN) std::copy_n(source, ETH_ALEN, &room[ETH_ALEN]);
    fw::Store(&room[offsetof(ethhdr, h_proto)], protocol);
    is_broadcast = kind == LINUX_SLL_BROADCAST;
  };
  if (is_version_2) {
    const auto header = fw::Load<sll2_header>(frame.bytes.data());
    take(header.sll2_addr, header.sll2_halen, header.sll2_protocol, header.sll2_pkttype);
  } else {
    const auto header = fw::Load<sll_header>(frame.bytes.data());
    take(header.sll_addr, fw::Be16(header.sll_halen), header.sll_protocol,
         fw::Be16(header.sll_pkttype));
  }
  const Bytes rest = frame.bytes.subspan(header_size);
  room.insert(room.end(), rest.begin(), rest.end());
  const std::optional<Mac> destination =
      is_broadcast ? wick::internal::kBroadcastMac : GroupAddressOf(room);
  if (destination) fw::Store(room.data(), *destination);
  frame.lacks_destination = !destination;
  frame.size_on_wire = std::max<size_t>(frame.size_on_wire, header_size) - header_size + ETH_HLEN;
  frame.bytes = room;
  return true;
}

}  // namespace wick::emu::internal
