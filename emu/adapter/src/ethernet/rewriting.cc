#include "ethernet/rewriting.h"

#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include "wick/internet.h"

namespace wick::emu::internal {
namespace {

using Field = fw::HeaderField;

// The header that a field lies in. Those of IP addresses count for the transport's checksum too.
enum class Layer : u8 { kLink, kVlan, kLinkEnd, kIp, kIpv4Address, kIpv6Address, kPorts, kTcp };

// Where a field lies in its header: the offset of a big-endian word, and the field's shift in that.
// The word has 16 bits, or 32 if the field is that wide.
struct Spot {
  u32 offset, shift = 0;
};

struct FieldPlace {
  Field field;
  u32 width;
  Layer layer;
  Spot spot, in_ipv6{};
  u32 words = 1;  // How many such fields follow each other.
};

// The adapter has one place for TCP's and UDP's ports, and one for the TTL and the hop limit.
constexpr FieldPlace kFieldPlaces[] = {
    {Field::kDestinationMacHigh, 32, Layer::kLink, {0}},
    {Field::kDestinationMacLow, 16, Layer::kLink, {4}},
    {Field::kSourceMacHigh, 32, Layer::kLink, {6}},
    {Field::kSourceMacLow, 16, Layer::kLink, {10}},
    {Field::kVlanTci, 16, Layer::kVlan, {ETH_HLEN}},
    {Field::kEthertype, 16, Layer::kLinkEnd, {0}},
    {Field::kDscp, 6, Layer::kIp, {0, 2}, {0, 6}},
    {Field::kEcn, 2, Layer::kIp, {0, 0}, {0, 4}},
    {Field::kTtl, 8, Layer::kIp, {8, 8}, {6, 0}},
    {Field::kHopLimit, 8, Layer::kIp, {8, 8}, {6, 0}},
    {Field::kSourceIpv4, 32, Layer::kIpv4Address, {offsetof(iphdr, saddr)}},
    {Field::kDestinationIpv4, 32, Layer::kIpv4Address, {offsetof(iphdr, daddr)}},
    {Field::kSourceIpv6, 32, Layer::kIpv6Address, {offsetof(ip6_hdr, ip6_src)}, {}, 4},
    {Field::kDestinationIpv6, 32, Layer::kIpv6Address, {offsetof(ip6_hdr, ip6_dst)}, {}, 4},
    {Field::kTcpSourcePort, 16, Layer::kPorts, {0}},
    {Field::kUdpSourcePort, 16, Layer::kPorts, {0}},
    {Field::kTcpDestinationPort, 16, Layer::kPorts, {2}},
    {Field::kUdpDestinationPort, 16, Layer::kPorts, {2}},
    {Field::kTcpSequence, 32, Layer::kTcp, {offsetof(tcphdr, seq)}},
    {Field::kTcpAcknowledgement, 32, Layer::kTcp, {offsetof(tcphdr, ack_seq)}},
    {Field::kTcpFlags, 9, Layer::kTcp, {12}}};

u32 PlacesAfter(Field first, Field field) {
  return static_cast<u32>(field) - static_cast<u32>(first);
}

const FieldPlace* PlaceOfField(Field field) {
  const auto* found = std::ranges::find_if(kFieldPlaces, [&](const FieldPlace& each) {
    return PlacesAfter(each.field, field) < each.words;
  });
  return found != std::end(kFieldPlaces) ? found : nullptr;
}

u32* RegisterOf(Transit::Notes& notes, Field field) {
  const u32 index = PlacesAfter(Field::kRegisterC0, field);
  return field == Field::kRegisterA         ? &notes.register_a
         : field == Field::kRegisterB       ? &notes.register_b
         : index < notes.registers_c.size() ? &notes.registers_c[index]
                                            : nullptr;
}

// A field of one frame. Offsets count from the frame's start, and a checksum's is zero if none
// covers the field.
struct FoundField {
  u32 Read(Bytes frame) const {
    return is_wide ? wick::internal::Get32(&frame[at]) : wick::internal::Get16(&frame[at]);
  }

  u32 at, shift;
  bool is_wide;
  u32 network_checksum = 0, transport_checksum = 0;
};

std::optional<FoundField> FindField(Transit& frame, Field field) {
  const FieldPlace& place = *PlaceOfField(field);
  const FrameHeaders& headers = frame.outer();
  const u8 version = headers.fields.ip_version();
  const Spot spot = place.layer == Layer::kIp && version == 6 ? place.in_ipv6 : place.spot;
  const u32 offset = spot.offset + PlacesAfter(place.field, field) * 4;
  const u32 network_sum = version == 4 ? headers.network + offsetof(iphdr, check) : 0;
  const u32 transport_sum = headers.transport == 0
                                ? 0
                                : headers.transport + (headers.is_tcp() ? offsetof(tcphdr, check)
                                                                        : offsetof(udphdr, check));
  const auto in = [&](bool is_there, u32 header, u32 network = 0, u32 transport = 0) {
    const FoundField found = {header + offset, spot.shift, place.width == 32, network, transport};
    return is_there && frame.bytes().size() >= ETH_HLEN ? std::optional(found) : std::nullopt;
  };
  switch (place.layer) {
    case Layer::kLink: return in(true, 0);
    case Layer::kVlan: return in(frame.LinkBytes() > ETH_HLEN, 0);
    case Layer::kLinkEnd: return in(true, frame.LinkBytes() - 2);
    case Layer::kIp: return in(version != 0, headers.network, network_sum);
    case Layer::kIpv4Address: return in(version == 4, headers.network, network_sum, transport_sum);
    case Layer::kIpv6Address: return in(version == 6, headers.network, 0, transport_sum);
    case Layer::kPorts: return in(headers.transport != 0, headers.transport, 0, transport_sum);
    case Layer::kTcp: return in(headers.is_tcp(), headers.transport, 0, transport_sum);
  }
  return std::nullopt;
}

// The checksum after a word that it covers has changed, by RFC 1624.
u16 AdjustedChecksum(const u8* checksum, u32 before, u32 after) {
  const u32 difference[] = {fw::Be32(~before), fw::Be32(after)};
  return ~wick::internal::InternetSum(fw::AsBytes(difference), ~wick::internal::Get16(checksum));
}

u32 ReadPart(Transit& frame, FieldChange::Part part) {
  if (const u32* kept = RegisterOf(frame.notes, part.field)) return *kept >> part.offset;
  const std::optional<FoundField> found = FindField(frame, part.field);
  return found ? found->Read(frame.bytes()) >> (found->shift + part.offset) : 0;
}

u32 WithBits(u32 word, u32 shift, u32 length, u32 value) {
  const auto mask = static_cast<u32>(((u64{1} << length) - 1) << shift);
  return (word & ~mask) | (value << shift & mask);
}

}  // namespace

u32 WidthOf(Field field) {
  Transit::Notes notes;
  const FieldPlace* place = PlaceOfField(field);
  return place != nullptr ? place->width : RegisterOf(notes, field) != nullptr ? 32 : 0;
}

void Rewrite(Transit& frame, const FieldChange& change) {
  using wick::internal::Put16;
  const auto [field, offset] = change.target;
  const u32 value = change.type == fw::ChangeType::kCopy ? ReadPart(frame, change.source)
                    : change.type == fw::ChangeType::kAdd
                        ? ReadPart(frame, change.target) + change.data
                        : change.data;
  if (u32* kept = RegisterOf(frame.notes, field)) {
    *kept = WithBits(*kept, offset, change.length, value);
    return;
  }
  const std::optional<FoundField> found = FindField(frame, field);
  if (!found) return;
  const bool is_udp = !frame.outer().is_tcp();
  const u32 before = found->Read(frame.bytes());
  const u32 after = WithBits(before, found->shift + offset, change.length, value);
  if (after == before) return;
  u8* const bytes = frame.Edit().data();
  found->is_wide ? wick::internal::Put32(bytes + found->at, after)
                 : Put16(bytes + found->at, after);
  if (found->network_checksum != 0) {
    u8* checksum = bytes + found->network_checksum;
    Put16(checksum, AdjustedChecksum(checksum, before, after));
  }
  // For UDP, zero says that there is no checksum.
  u8* checksum = bytes + found->transport_checksum;
  if (found->transport_checksum == 0 || (is_udp && Load<u16>(checksum) == 0)) return;
  const u16 adjusted = AdjustedChecksum(checksum, before, after);
  Put16(checksum, is_udp && adjusted == 0 ? 0xffff : adjusted);
}

}  // namespace wick::emu::internal
