// Takes one port's packets across a subnet at once. It walks the tables once for each route, and
// adds up the route's traffic before it passes that on to the ports' counters.
#pragma once

#include "wick/emu/route.h"
#include "wick/emu/transport_headers.h"
#include "wick/internal/network/subnet.h"

namespace wick::emu::internal {

class SubnetRoutes {
 public:
  // A packet for a node above `last_node` crosses the subnet, and arrives nowhere.
  SubnetRoutes(const Subnet& subnet, u32 port, u32 last_node)
      : subnet_(subnet), generation_(subnet.generation()), port_(port), last_node_(last_node) {}
  SubnetRoutes(const SubnetRoutes&) = delete;
  ~SubnetRoutes() { PublishCounters(); }

  // Gives the PortId at which a unicast packet arrives, or zero.
  WICK_INLINE u32 Cross(const Packet& packet) {
    Known& route = routes_[DestinationLid(packet) % routes_.size()];
    if (route.key != KeyOf(packet) ||
        route.generation != generation_.load(std::memory_order_relaxed) ||
        packet.payload_size > route.largest_payload) [[unlikely]] {
      return Walk(route, packet);
    }
    route.Count(packet);
    return route.port_id;
  }
  // After Cross has given zero. If the packet has come to a router, this rewrites its headers, and
  // gives the PortId at which it arrives. Otherwise it gives zero.
  u32 CrossRouters(Packet& packet);
  // Counts a packet like the one that has just crossed and arrived.
  WICK_INLINE void CrossAgain(const Packet& packet) {
    routes_[DestinationLid(packet) % routes_.size()].Count(packet);
  }
  // Gives the PortId at which a unicast packet would arrive, or zero. Nothing is counted.
  u32 Probe(const Packet& packet) const;
  // Visits the ports that get a multicast packet, the sender's first.
  void Spread(const Packet& packet, absl::FunctionRef<void(u32 port_id)> arrive) const;
  void PublishCounters();

 private:
  struct Known {
    WICK_INLINE void Count(const Packet& packet) { ++packets, octets += packet.size; }

    u64 key = 0;
    u32 generation = 0, largest_payload = 0, port_id = 0;
    u64 packets = 0, octets = 0;
    Subnet::Exits exits;
  };

  // The service level, the DLID and the P_Key.
  WICK_INLINE static u64 KeyOf(const Packet& packet) {
    return u64{ReadBth(packet).pkey()} << 32 | fw::Load<u32>(packet.header);
  }
  u32 Walk(Known& route, const Packet& packet);
  u32 PortIdOf(u32 port) const;
  void Publish(Known& route) const;

  const Subnet& subnet_;
  const std::atomic<u32>& generation_;
  const u32 port_, last_node_;
  u32 router_ = kNoPort;           // The port of the one at which the last packet waits.
  std::array<Known, 256> routes_;  // By the low byte of the DLID.
};

}  // namespace wick::emu::internal
