#include "ethernet/transit.h"

#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#include <tuple>

#include "wick/internet.h"

namespace wick::emu::internal {
namespace {

using wick::internal::Get16;
using wick::internal::Get32;
using wick::internal::kVlanTagBytes;
using wick::internal::Put16;

// Rules that lead in a circle must not let a frame grow without end.
constexpr size_t kLongestTransit = UINT16_MAX;

// The same for every frame of a flow, so that the network spreads a tunnel's flows over its paths.
u16 SourcePortFor(const fw::HeaderMatch& flow) {
  constexpr u16 kFirstDynamicPort = 0xc000;
  const auto steady = fw::HeaderMatch(flow).set_tcp_flags(0).set_traffic_class(0).set_frag(false);
  const u16 sum = wick::internal::InternetSum(fw::AsBytes(steady));
  return kFirstDynamicPort | (sum ^ sum >> 14);
}

void AddTunnelFields(Bytes frame, const Tunnel& tunnel, fw::FlowMatch& fields) {
  const u8* header = frame.data() + tunnel.header;
  if (tunnel.kind == Tunnel::Kind::kVxlan) {
    fields.set_vxlan_vni(Get32(header + 4) >> 8);
  } else if (tunnel.kind == Tunnel::Kind::kGeneve) {
    fields.set_geneve_opt_len(header[0])
        .set_geneve_oam((header[1] & 0x80) != 0)
        .set_geneve_protocol_type(Get16(header + 2))
        .set_geneve_vni(Get32(header + 4) >> 8);
  } else if (tunnel.kind == Tunnel::Kind::kGre) {
    fields.set_gre_c_present((header[0] & 0x80) != 0)
        .set_gre_k_present((header[0] & 0x20) != 0)
        .set_gre_s_present((header[0] & 0x10) != 0)
        .set_gre_protocol(Get16(header + 2))
        .set_gre_key(tunnel.gre_key);
  }
}

}  // namespace

void Transit::Start(Bytes frame, const Notes& first_notes) {
  Edit();
  bytes_.assign(frame.begin(), frame.end());
  notes = first_notes;
  flow_ = outer().fields;
}

MutableBytes Transit::Edit() {
  knows_outer_ = knows_tunnel_ = false;
  return bytes_;
}

const FrameHeaders& Transit::outer() {
  if (!std::exchange(knows_outer_, true)) {
    outer_ = bytes_.size() >= ETH_HLEN ? Dissect(bytes_) : FrameHeaders();
  }
  return outer_;
}

const Tunnel& Transit::tunnel() {
  if (!std::exchange(knows_tunnel_, true)) tunnel_ = FindTunnel(bytes_, outer(), vxlan_ports_);
  return tunnel_;
}

u32 Transit::LinkBytes() {
  u32 size = ETH_HLEN;
  while (size < ETH_HLEN + 2 * kVlanTagBytes && size + kVlanTagBytes <= bytes_.size() &&
         (Get16(&bytes_[size - 2]) == ETH_P_8021Q || Get16(&bytes_[size - 2]) == ETH_P_8021AD)) {
    size += kVlanTagBytes;
  }
  return size;
}

fw::FlowMatch Transit::Fields() {
  const auto& c = notes.registers_c;
  fw::FlowMatch fields = fw::WithInner(fw::Widened(outer().fields), tunnel().inner.fields);
  AddTunnelFields(bytes_, tunnel(), fields);
  return fields.set_metadata_reg_a(notes.register_a)
      .set_metadata_reg_c_0(c[0])
      .set_metadata_reg_c_1(c[1])
      .set_metadata_reg_c_2(c[2])
      .set_metadata_reg_c_3(c[3])
      .set_metadata_reg_c_4(c[4])
      .set_metadata_reg_c_5(c[5]);
}

std::optional<u32> Transit::Find(Anchor anchor) {
  const auto if_there = [](bool is_there, u32 at) {
    return is_there ? std::optional(at) : std::nullopt;
  };
  switch (anchor) {
    case Anchor::kStart: return 0;
    case Anchor::kNetwork: return if_there(outer().fields.ip_version() != 0, outer().network);
    case Anchor::kInnerLink: return if_there(tunnel().carries_frame, tunnel().payload);
    case Anchor::kInnerNetwork:
      return if_there(tunnel().inner.fields.ip_version() != 0,
                      tunnel().payload + tunnel().inner.network);
  }
  return std::nullopt;
}

bool Transit::Insert(u32 at, Bytes added) {
  if (at > bytes_.size() || bytes_.size() + added.size() > kLongestTransit) return false;
  Edit();
  bytes_.insert(bytes_.begin() + at, added.begin(), added.end());
  return true;
}

bool Transit::Remove(u32 at, u32 size) {
  if (at + size > bytes_.size()) return false;
  Edit();
  bytes_.erase(bytes_.begin() + at, bytes_.begin() + at + size);
  return true;
}

bool Transit::RemoveUpTo(Anchor anchor) {
  const std::optional<u32> end = Find(anchor);
  return end && Remove(0, *end);
}

bool Transit::Encapsulate(Bytes header) {
  if (!Insert(0, header)) return false;
  const FrameHeaders added = outer();
  const MutableBytes frame = Edit();
  const u8 version = added.fields.ip_version();
  if (version == 0 || added.network >= header.size()) return true;
  u8* ip = &frame[added.network];
  if (version == 4) {
    Put16(ip + offsetof(iphdr, tot_len), frame.size() - added.network);
    FillNetworkChecksum(frame, added);
  } else {
    Put16(ip + offsetof(ip6_hdr, ip6_plen), frame.size() - added.network - sizeof(ip6_hdr));
  }
  if (added.transport == 0 || added.is_tcp() || added.payload > header.size()) return true;
  u8* udp = &frame[added.transport];
  Put16(udp + offsetof(udphdr, source), SourcePortFor(flow_));
  Put16(udp + offsetof(udphdr, len), frame.size() - added.transport);
  Put16(udp + offsetof(udphdr, check), 0);
  return true;
}

void Transit::PopVlan() {
  if (LinkBytes() > ETH_HLEN) std::ignore = Remove(2 * sizeof(Mac), kVlanTagBytes);
}

void Transit::PadToShortest() {
  if (bytes_.size() >= wick::internal::kShortestFrame) return;
  Edit();
  bytes_.resize(wick::internal::kShortestFrame);
}

}  // namespace wick::emu::internal
