// A function's way onto a port: its RoCE addresses, the routes that follow from them, and the door
// through which its packets come and go.
#pragma once

#include <map>

#include "card/port.h"
#include "core/core.h"
#include "wick/emu/route.h"
#include "wick/fw/contexts.h"
#include "wick/internal/wire/congestion_marks.h"
#include "wick/internal/wire/ipv4_template.h"

namespace wick::emu::internal {

inline constexpr u32 kRoceTableSize = 255;
inline constexpr u16 kMinRoceSourcePort = 0xc000;

fw::AddressPath PathOf(const fw::AddressVector& vector, bool ethernet);

class Vport {
 public:
  struct Traffic {
    u64 packets = 0;
    u64 octets = 0;
  };
  struct Counters {
    Traffic received[2], sent[2];  // Unicast, then multicast.
    Traffic received_when_cleared[2], sent_when_cleared[2];
  };

  Vport(Core& core, Port& port, Link& link);
  Vport(const Vport&) = delete;
  ~Vport();

  // Forgets what the driver set.
  void Reset();

  // Null for an empty entry.
  const fw::RoceAddress* RoceAddressAt(u32 index) const;
  void SetRoceAddress(u32 index, const fw::RoceAddress& address);
  const fw::RoceAddress* FindRoceAddress(const Gid& gid) const;
  // The entry that a packet is addressed to.
  std::optional<u8> RoceIndexOf(const Packet& packet) const;

  // Nothing if the path names an empty entry of the address table.
  std::optional<Route> RouteFor(const fw::AddressPath& path) const;

  // Seals the route and sends.
  WICK_INLINE void Send(Packet& packet, bool multicast) {
    if (packet.framing == Framing::kRoceIpv4) SetIpId(packet, next_ip_id_++);
    SealRoute(packet);
    if (port_.state() != fw::PortState::kActive) [[unlikely]]
      return SendWhileInactive(packet);
    Count(counters.sent[multicast ? 1 : 0], packet);
    link_.Send(packet);
  }
  // Short cuts for unicast packets: on InfiniBand with no GRH, and on RoCE by an ipv4_template. The
  // port must be active.
  WICK_INLINE void SendLocal(Packet& packet) {
    SealRoute(packet);
    Count(counters.sent[0], packet);
    link_.Send(packet);
  }
  WICK_INLINE void SendIpv4(Packet& packet, uint16_t route_sum) {
    ipv4_template::Seal(packet, route_sum, next_ip_id_++);
    Count(counters.sent[0], packet);
    link_.Send(packet);
  }
  // Sends the packet that either has just sent, now with other contents of the same size.
  WICK_INLINE void SendLikeLast(Packet& packet, uint16_t route_sum) {
    if (packet.framing != Framing::kLocal) ipv4_template::Seal(packet, route_sum, next_ip_id_++);
    Count(counters.sent[0], packet);
    link_.SendLikeLast(packet);
  }

  // Each counts the packet if it is for this vport. AcceptCommon knows only the packets of those
  // short cuts, to the base LID or the first IPv4 address, that tell of no congestion.
  WICK_INLINE bool AcceptCommon(const Packet& packet) {
    const Port& port = *common_port_;
    const bool is_here =
        packet.framing == Framing::kLocal ? IsToLid(packet, port.lid()) : IsToFirstIpv4(packet);
    if (!is_here || port.state() != fw::PortState::kActive) return false;
    Count(counters.received[0], packet);
    return true;
  }
  bool Accept(const Packet& packet) { return AcceptFor(*this, packet); }
  // In a bond, a port also takes and counts the packets of the other port's function.
  bool AcceptFor(const Vport& addressee, const Packet& packet);

  // Whether a packet that comes in may be lost to bit errors, be for another function, or have to
  // wake this one.
  bool diverts() const { return diverts_; }
  bool is_asleep() const { return is_asleep_; }
  void SetAsleep(bool is_asleep) {
    is_asleep_ = is_asleep;
    ChooseWayIn();
  }
  // Call it when the cable or the card's bond has changed.
  void ChooseWayIn();
  // The vport by which a queue of that number and affinity sends: this one, unless its function has
  // a bond. Affinity 0 leaves the choice to the adapter.
  Vport& WayOut(u8 affinity, u32 number) {
    return is_bonded_ ? WayOutOfBond(affinity, number) : *this;
  }

  u64 octets_sent() const { return counters.sent[0].octets + counters.sent[1].octets; }
  Port& port() const { return port_; }
  Link& link() { return link_; }

  std::function<void()> on_wake;
  Counters counters;
  bool roce_enabled = false;
  bool takes_source_ports = false;  // If not, a path's UDP source port is ignored.
  u16 mtu = kDefaultEthernetMtu;

 private:
  WICK_INLINE static void Count(Traffic& total, const Packet& packet) {
    ++total.packets;
    total.octets += packet.size;
  }

  WICK_INLINE static bool IsToLid(const Packet& packet, u16 lid) {
    constexpr u32 kLrhBytes = 8;
    return DestinationLid(packet) == lid && packet.header[kLrhBytes + kCongestionByte] == 0;
  }
  WICK_INLINE bool IsToFirstIpv4(const Packet& packet) const {
    // Adapters send with ECN's lowest bit clear, and a mark sets it.
    return ipv4_template::Fits(packet) &&
           (packet.header[ipv4_template::kNetworkOffset + 1] & 1) == 0 &&
           Load<u32>(packet.header + ipv4_template::kDestinationOffset) == first_ipv4_.address &&
           Load<u64>(packet.header) << 16 == first_ipv4_.mac && roce_enabled;
  }
  void FindFirstIpv4();

  WICK_COLD void SendWhileInactive(const Packet& packet);
  Vport& WayOutOfBond(u8 affinity, u32 number) const;
  bool PassesAsSmp(const Packet& packet) const;
  bool IsAddressedHere(const Packet& packet) const;

  const fw::RoceAddress* SourceAt(u32 index) const;

  Core& core_;
  Port& port_;
  // The port as AcceptCommon sees it. If its packets are reported or diverted it is one that is
  // always down, which sends them all the general way at no cost to the quick one.
  const Port* common_port_ = &port_;
  Link& link_;
  u16 next_ip_id_ = 0;
  bool diverts_ = false, is_bonded_ = false, is_asleep_ = false;
  // The table's first RoCEv2 address of IPv4, as IsToFirstIpv4 loads it from a packet.
  struct Ipv4Entry {
    u32 address = 0;
    u64 mac = 1;  // No packet's has the low bits set.
  } first_ipv4_;
  std::vector<fw::RoceAddress> roce_table_;           // Only as long as the highest index set.
  std::map<u32, fw::RoceAddress> deleted_addresses_;  // What each index last held.
};

}  // namespace wick::emu::internal
