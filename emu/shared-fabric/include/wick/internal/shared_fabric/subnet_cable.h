// A member's way through the subnet. It walks the tables once for each route, and adds up the
// route's traffic before it passes that on to the ports' counters.
#pragma once

#include "wick/emu/route.h"
#include "wick/internal/network/subnet_attachment.h"
#include "wick/internal/shared_fabric/shared_subnet.h"

namespace wick::emu::internal {

class SubnetCable {
 public:
  SubnetCable(std::unique_ptr<SharedSubnet> shared, u32 node, MemberId id, Management::Hosts hosts)
      : subnet(std::move(shared)),
        management(*subnet, std::move(hosts)),
        attachment{*subnet, management, subnet->PortOfNode(node), id},
        generation_(subnet->generation()) {}
  ~SubnetCable() { PublishCounters(); }

  // Gives the node at which a unicast packet arrives, or zero.
  WICK_INLINE u32 Cross(const Packet& packet) {
    Way& way = ways_[DestinationLid(packet) % ways_.size()];
    if (way.key != KeyOf(packet) || way.generation != generation_.load(std::memory_order_relaxed) ||
        packet.payload_size > way.largest_payload) [[unlikely]] {
      return FindWay(way, packet);
    }
    ++way.packets;
    way.octets += packet.size;
    return way.node;
  }
  // The same, but nothing is counted.
  u32 Probe(const Packet& packet) const;
  // The nodes that get a multicast packet, the sender's among them.
  std::bitset<kSharedNodes + 1> Spread(const Packet& packet) const;
  void PublishCounters();

  const std::unique_ptr<SharedSubnet> subnet;
  Management management;
  SubnetAttachment attachment;

 private:
  struct Way {
    u64 key = 0;
    u32 generation = 0, largest_payload = 0, node = 0;
    u64 packets = 0, octets = 0;
    Subnet::Exits exits;
  };

  // The service level, the DLID and the P_Key.
  WICK_INLINE static u64 KeyOf(const Packet& packet) {
    return u64{ReadBth(packet).pkey()} << 32 | fw::Load<u32>(packet.header);
  }
  u32 FindWay(Way& way, const Packet& packet);
  u32 NodeOf(u32 port) const;
  void Publish(Way& way) const;

  const std::atomic<u32>& generation_;
  std::array<Way, kSharedNodes + 2> ways_;
};

}  // namespace wick::emu::internal
