// A function's way onto a port: its RoCE addresses, the routes that follow from them, and the door
// through which its packets come and go.
#pragma once

#include "card/port.h"
#include "core/core.h"
#include "wick/emu/route.h"
#include "wick/fw/contexts.h"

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
  // A short cut for a unicast InfiniBand packet with no GRH. The port must be active.
  WICK_INLINE void SendLocal(Packet& packet) {
    SealRoute(packet);
    Count(counters.sent[0], packet);
    link_.Send(packet);
  }

  // Each counts the packet if it is for this vport. AcceptLocal knows only InfiniBand packets that
  // have no GRH and name the base LID, which are the commonest.
  WICK_INLINE bool AcceptLocal(const Packet& packet) {
    if (packet.framing != Framing::kLocal || DestinationLid(packet) != port_.lid() ||
        port_.state() != fw::PortState::kActive) {
      return false;
    }
    Count(counters.received[0], packet);
    return true;
  }
  bool Accept(const Packet& packet);

  u64 octets_sent() const { return counters.sent[0].octets + counters.sent[1].octets; }
  Port& port() const { return port_; }
  Link& link() { return link_; }

  Counters counters;
  bool roce_enabled = false;
  u16 mtu = kDefaultEthernetMtu;

 private:
  WICK_INLINE static void Count(Traffic& total, const Packet& packet) {
    ++total.packets;
    total.octets += packet.size;
  }

  WICK_COLD void SendWhileInactive(const Packet& packet);
  bool PassesAsSmp(const Packet& packet) const;
  bool IsAddressedHere(const Packet& packet) const;

  Core& core_;
  Port& port_;
  Link& link_;
  u16 next_ip_id_ = 0;
  std::vector<fw::RoceAddress> roce_table_;  // Only as long as the highest index set.
};

}  // namespace wick::emu::internal
