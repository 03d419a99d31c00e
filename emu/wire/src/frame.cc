#include "wick/emu/frame.h"

#include <isa-l/crc.h>

#include <algorithm>

#include "wick/emu/route.h"
#include "wick/emu/transport_headers.h"
#include "wick/internal/wire/pieces.h"

namespace wick::emu {
namespace {

constexpr uint32_t kIcrcBytes = 4, kVcrcBytes = 2;

// The CRC of a frame up to its ICRC, with all ones in each field that a switch or router may
// change.
uint32_t Icrc(const Packet& packet, Bytes covered) {
  constexpr uint32_t kLrhBytes = 8;
  const uint32_t network_bytes = packet.transport_offset - packet.network_offset;
  uint8_t masked[Packet::kMaxHeaderBytes];
  uint8_t* network = masked + kLrhBytes;
  uint8_t* bth = network + network_bytes;
  std::memcpy(network, &covered[packet.network_offset], network_bytes + sizeof(Bth));
  if (packet.framing == Framing::kLocal) {
    std::memcpy(masked, covered.data(), kLrhBytes);
    masked[0] |= 0xf0;  // Lane.
  } else {
    std::memset(masked, 0xff, kLrhBytes);
    if (packet.framing == Framing::kRoceIpv4) {
      network[1] = network[8] = network[10] = network[11] = 0xff;  // TOS, TTL, checksum.
    } else {
      network[0] |= 0x0f;  // Traffic class, flow label, hop limit.
      network[1] = network[2] = network[3] = network[7] = 0xff;
    }
    if (packet.framing >= Framing::kRoceIpv4) bth[-1] = bth[-2] = 0xff;  // UDP checksum.
  }
  bth[4] = 0xff;  // Congestion bits.
  const Bytes rest = covered.subspan(packet.transport_offset + sizeof(Bth));
  const uint32_t crc = crc32_gzip_refl(0, masked, bth + sizeof(Bth) - masked);
  return crc32_gzip_refl(crc, rest.data(), rest.size());
}

// No library has this polynomial, 0x100b.
uint16_t Vcrc(Bytes covered) {
  static constexpr auto kTable = [] {
    std::array<uint16_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      uint32_t crc = byte;
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0xd008 : 0);
      table[byte] = static_cast<uint16_t>(crc);
    }
    return table;
  }();
  uint16_t crc = 0xffff;
  for (const uint8_t byte : covered) crc = crc >> 8 ^ kTable[(crc ^ byte) & 0xff];
  return ~crc;
}

}  // namespace

std::vector<uint8_t> ToFrame(const Packet& packet) {
  if (IsPlain(packet)) return {FrameOf(packet).begin(), FrameOf(packet).end()};
  const uint32_t end = packet.size;
  const bool has_vcrc = LinkOf(packet.framing) == LinkType::kInfiniBand;
  std::vector<uint8_t> frame(end + (has_vcrc ? kVcrcBytes : 0));
  internal::Flatten(packet.payload, std::copy_n(packet.header, packet.header_size, frame.data()));
  fw::Store(&frame[end - kIcrcBytes], Icrc(packet, Bytes(frame).first(end - kIcrcBytes)));
  if (has_vcrc) fw::Store(&frame[end], Vcrc(Bytes(frame).first(end)));
  return frame;
}

ParsedFrame::ParsedFrame(LinkType link, Bytes frame) : verdict_(Parse(link, frame)) {}

ParsedFrame::Verdict ParsedFrame::Parse(LinkType link, Bytes frame) {
  const bool has_vcrc = link == LinkType::kInfiniBand;
  const std::optional<uint32_t> end = LocateTransport(link, frame, packet_);
  if (!end) return has_vcrc ? Verdict::kMalformed : Verdict::kNotRdma;

  std::memcpy(packet_.header, frame.data(), std::min<size_t>(*end, sizeof(packet_.header)));
  TransportHeaders headers;
  packet_.header_size = ReadTransport(packet_, headers);
  const uint32_t overhead = packet_.header_size + headers.bth.pad() + kIcrcBytes;
  if (headers.traits() == 0 || headers.bth.version() != 0 || *end < overhead ||
      (*end - packet_.transport_offset) % 4 != 0 ||
      (has_vcrc && frame.size() < *end + kVcrcBytes)) {
    return Verdict::kMalformed;
  }
  packet_.size = *end;
  packet_.payload_size = *end - overhead;
  payload_ = frame.subspan(packet_.header_size, packet_.payload_size);
  packet_.payload = {&payload_, payload_.empty() ? 0U : 1U};

  if (has_vcrc && fw::Load<uint16_t>(&frame[*end]) != Vcrc(frame.first(*end))) {
    return Verdict::kBadVcrc;
  }
  const uint32_t icrc = Icrc(packet_, frame.first(*end - kIcrcBytes));
  return fw::Load<uint32_t>(&frame[*end - kIcrcBytes]) == icrc ? Verdict::kGood : Verdict::kBadIcrc;
}

}  // namespace wick::emu
