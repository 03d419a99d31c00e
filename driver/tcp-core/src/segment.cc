#include "wick/internal/tcp_core/segment.h"

#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

#include <algorithm>

namespace wick::internal::tcp {
namespace {

// An option that is unknown or of the wrong length is skipped, and one that is cut short ends the
// list, as on Linux.
void ReadOptions(Bytes options, Segment& segment) {
  while (!options.empty() && options[0] != TCPOPT_EOL) {
    if (options[0] == TCPOPT_NOP) {
      options = options.subspan(1);
      continue;
    }
    if (options.size() < 2 || options[1] < 2 || options[1] > options.size()) return;
    const uint8_t kind = options[0];
    Bytes value = options.subspan(2, options[1] - 2);
    options = options.subspan(options[1]);
    if (kind == TCPOPT_MAXSEG && value.size() == 2) segment.mss = Get16(value.data());
    if (kind == TCPOPT_WINDOW && value.size() == 1) {
      segment.window_scale = std::min(value[0], kLargestWindowScale);
    }
    if (kind == TCPOPT_SACK_PERMITTED && value.empty()) segment.permits_sack = true;
    if (kind != TCPOPT_SACK || value.size() % sizeof(Segment::Block) != 0) continue;
    for (; !value.empty() && segment.sack_count < Segment::kMostBlocks; value = value.subspan(8)) {
      segment.sacks[segment.sack_count++] = {Get32(value.data()), Get32(&value[4])};
    }
  }
}

// Each option is padded to a whole word. Gives where they end.
uint8_t* WriteOptions(const Segment& segment, uint8_t* at) {
  const auto put = [&at](uint32_t word) { Put32(std::exchange(at, at + 4), word); };
  constexpr uint32_t kOneNop = TCPOPT_NOP << 24, kTwoNops = kOneNop | TCPOPT_NOP << 16;
  if (segment.mss) put(TCPOPT_MAXSEG << 24 | TCPOLEN_MAXSEG << 16 | *segment.mss);
  if (segment.permits_sack) put(kTwoNops | TCPOPT_SACK_PERMITTED << 8 | TCPOLEN_SACK_PERMITTED);
  if (segment.window_scale) {
    put(kOneNop | TCPOPT_WINDOW << 16 | TCPOLEN_WINDOW << 8 | *segment.window_scale);
  }
  if (segment.sack_count != 0) put(kTwoNops | TCPOPT_SACK << 8 | (segment.sack_bytes() - 2));
  for (const Segment::Block& block : std::span(segment.sacks).first(segment.sack_count)) {
    put(block.start);
    put(block.end);
  }
  return at;
}

}  // namespace

bool ParseFrame(Bytes frame, Path& path, Segment& segment) {
  const std::optional<LinkHeader> link = ReadLinkHeader(frame);
  if (!link || link->ethertype != ETH_P_IP) return false;
  const Bytes packet = frame.subspan(link->size);
  if (packet.size() < kIpHeaderBytes) return false;
  const auto ip = fw::Load<iphdr>(packet.data());
  const size_t start = size_t{ip.ihl} * 4, end = fw::Be16(ip.tot_len);
  if (ip.version != 4 || ip.protocol != IPPROTO_TCP || start < kIpHeaderBytes ||
      start + kTcpHeaderBytes > end || end > packet.size() ||
      (fw::Be16(ip.frag_off) & (IP_MF | IP_OFFMASK)) != 0) {
    return false;
  }
  const Bytes bytes = packet.subspan(start, end - start);
  const auto header = fw::Load<tcphdr>(bytes.data());
  const size_t header_size = size_t{header.th_off} * 4;
  if (header_size < kTcpHeaderBytes || header_size > bytes.size()) return false;
  path = {{fw::Load<Mac>(frame.data()), fw::Be32(ip.daddr), fw::Be16(header.th_dport)},
          {fw::Load<Mac>(&frame[sizeof(Mac)]), fw::Be32(ip.saddr), fw::Be16(header.th_sport)},
          link->vlan};
  segment = {.sequence = fw::Be32(header.th_seq),
             .ack = fw::Be32(header.th_ack),
             .flags = header.th_flags,
             .window = fw::Be16(header.th_win),
             .payload = bytes.subspan(header_size)};
  ReadOptions(bytes.first(header_size).subspan(kTcpHeaderBytes), segment);
  return true;
}

size_t WriteHeaders(const Path& path, const Segment& segment, size_t payload_size, uint8_t* frame) {
  uint8_t* const packet =
      WriteLinkHeader(frame, path.remote.mac, path.local.mac, path.vlan, ETH_P_IP);
  uint8_t* const bytes = packet + kIpHeaderBytes;
  uint8_t* const end = WriteOptions(segment, bytes + kTcpHeaderBytes);
  iphdr ip{};
  ip.version = 4;
  ip.ihl = kIpHeaderBytes / 4;
  ip.tot_len = fw::Be16(end - packet + payload_size);
  ip.frag_off = fw::Be16(IP_DF);  // Such a packet needs no identification (RFC 6864).
  ip.ttl = IPDEFTTL;
  ip.protocol = IPPROTO_TCP;
  ip.saddr = fw::Be32(path.local.address);
  ip.daddr = fw::Be32(path.remote.address);
  fw::Store(packet, ip);
  tcphdr header{};
  header.th_sport = fw::Be16(path.local.port);
  header.th_dport = fw::Be16(path.remote.port);
  header.th_seq = fw::Be32(segment.sequence);
  header.th_ack = fw::Be32(segment.ack);
  header.th_off = (end - bytes) / 4;
  header.th_flags = segment.flags;
  header.th_win = fw::Be16(segment.window);
  fw::Store(bytes, header);
  return end - frame;
}

}  // namespace wick::internal::tcp
