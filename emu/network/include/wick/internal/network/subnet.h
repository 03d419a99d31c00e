// A subnet's ports, tables and counters. They lie in one block of memory, which processes may
// share, and most of which is never touched.
#pragma once

#include <atomic>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "wick/emu/packet.h"
#include "wick/emu/profile.h"
#include "wick/emu/topology.h"
#include "wick/internal/adapter/attachment.h"
#include "wick/internal/net/link_rate.h"
#include "wick/internal/wire/vocabulary.h"

namespace wick::emu::internal {

namespace mad = wick::internal::mad;

inline constexpr u32 kNoPort = UINT32_MAX;
inline constexpr u32 kSubnetLanes = 4, kServiceLevels = 16, kArbitrationEntries = 8;
// A directed route has fewer links than the first. A route that avoids credit loops may be twice as
// long, and a packet that has crossed still more is taken to be going round.
inline constexpr u32 kMaxDirectedHops = 64, kMaxHops = 2 * kMaxDirectedHops;
inline constexpr u64 kDefaultPrefix = u64{0xfe80} << 48;
inline constexpr u32 kSwitchPkeys = 32, kMulticastGroups = 1024;
inline constexpr u8 kNoRoute = 0xff;

enum class Tally : u8 {
  kSentOctets,
  kReceivedOctets,
  kSentUnicast,
  kReceivedUnicast,
  kSentMulticast,
  kReceivedMulticast,
  kLinkDowned,
  kReceiveErrors,
  kRelayErrors,
  kDiscards,
  kSendConstraints,
  kReceiveConstraints,
  kSendWait,
  kKeyViolations,
  kPkeyViolations,
  kQkeyViolations,
  kSymbolErrors,
  kRecoveries,
  kMarks,
  kPauses,  // The times that PFC has stopped the port.
  kCount,
};

struct SubnetPort {
  struct Turn {
    u8 lane, weight;  // The weight counts blocks of 64 bytes.
  };
  using Arbitration = std::array<Turn, kArbitrationEntries>;

  std::atomic<u64>& operator[](Tally tally) {
    switch (tally) {
      case Tally::kLinkDowned: return physical.link_downs();
      case Tally::kReceiveErrors: return physical.dropped_packets();
      case Tally::kSymbolErrors: return physical.symbol_errors();
      case Tally::kRecoveries: return physical.recoveries();
      default: return tallies[static_cast<size_t>(tally)];
    }
  }
  bool HasLid(u16 lid) const { return info.lid() != 0 && (lid ^ info.lid()) >> info.lmc() == 0; }
  Gid gid() const;

  u32 node, peer;
  u8 number;
  LinkRate cable;
  bool takes_model_rate;
  bool has_builtin_manager;
  u32 subnet;  // Which of those that routers part. The first is zero.
  u32 reregistrations;
  u32 capability_owner;  // For a host, to note who last changed the mask.
  u64 guid;
  u64 pkeys_at;
  mad::PortInfo info;
  Arbitration low, high;
  PortMarking marking;
  PhysicalLayer physical;
  std::array<std::atomic<u64>, static_cast<size_t>(Tally::kCount)> tallies;
};

struct SubnetNode {
  enum class Kind : u8 { kAdapter = 1, kSwitch, kRouter };  // As NodeInfo has them.

  std::string Description() const;
  // An adapter, but not a switch's aggregation node.
  bool IsHost() const;

  Kind kind;
  bool has_lane_maps;          // SetLane has changed them.
  u32 number;                  // Zero unless it is an adapter.
  u32 first_port, port_count;  // The first is port 0, which only a switch uses.
  u16 device_id;
  u64 guid;
  u64 lane_maps_at, linear_at, multicast_at, congestion_at;
  char name[64];
  mad::Data description;
  mad::SwitchInfo info;
};

// What decides a packet's way.
struct Cargo {
  static Cargo Of(const Packet& packet);

  u16 dlid, pkey;
  u8 level;
  bool is_smp;
  u32 payload, octets;
  bool is_probe = false;  // Nothing is counted.
};

class Subnet {
 public:
  // The ports by which a packet leaves each node.
  using Exits = absl::InlinedVector<u32, 6>;

  static size_t BytesFor(const Topology& topology);
  // The memory must be zero. Links are up afterwards, and their ports in Init.
  Subnet(void* memory, const Topology& topology);
  // Views one that exists.
  explicit Subnet(void* memory);

  Topology ToTopology() const;
  // By a node's name, description or number.
  absl::StatusOr<u32> FindPort(const std::string& node, u32 number) const;
  u32 adapter_count() const { return header_->adapters; }
  // How many of a node's ports have a cable. Nodes count from 1, and one that is not there has
  // none.
  u32 CablesOf(u32 node) const;
  // The port of a PortId, whose index counts only ports with a cable. The node must have that many,
  // or else the index must be zero.
  u32 PortOf(u32 port_id) const;
  // The reverse. Zero for a switch's port.
  u32 PortIdOf(u32 port) const;
  // What a port's function takes for its node GUID, which is its own on a real card.
  u64 FunctionGuid(u32 port) const;
  // Where subnets have managers of their own, a LID may be in use in each. This gives the first.
  u32 PortOfLid(u16 lid) const;
  // These two find only end ports: a switch's port 0, and the others' ports that have a cable.
  u32 PortOfGuid(u64 guid) const;
  u32 PortOfGid(const Gid& gid) const;
  std::span<const u32> end_ports() const { return by_guid_; }
  // Such as "leaf1"[3], by the node's description.
  std::string NameOf(u32 port) const;

  SubnetNode& NodeAt(u32 port) const { return nodes[ports[port].node]; }
  bool IsSwitch(u32 port) const { return NodeAt(port).kind == SubnetNode::Kind::kSwitch; }
  bool IsRouter(u32 port) const { return NodeAt(port).kind == SubnetNode::Kind::kRouter; }
  // The port that has the LID and the M_Key: on a switch, port 0.
  u32 EndPort(u32 port) const { return IsSwitch(port) ? NodeAt(port).first_port : port; }
  bool IsUp(u32 port) const { return ports[port].info.state() > fw::PortState::kDown; }
  bool IsActive(u32 port) const { return ports[port].info.state() == fw::PortState::kActive; }

  std::span<u16> Pkeys(u32 port) const;
  // Of an adapter's port.
  CongestionTables& Throttling(u32 port) const;
  // Room for what the node's congestion agent keeps besides.
  static constexpr size_t kCongestionAgentBytes = 128;
  MutableBytes CongestionAgentMemory(const SubnetNode& node) const;
  // Sixteen lanes of four bits, by service level.
  std::span<u8> LaneMap(u32 in, u32 out) const;
  // A map is stored XORed with the default one, so that untouched memory spreads the service levels
  // over the lanes.
  static u8 LaneIn(std::span<const u8> map, u8 level) {
    return ((map[level / 2] >> (level % 2 == 0 ? 4 : 0)) & 0xf) ^ level % kSubnetLanes;
  }
  u8 LaneOf(u32 in, u32 out, u8 level) const;
  void SetLane(u32 in, u32 out, u8 level, u8 lane) const;
  // Undoes SetLane.
  void ResetLanes(SubnetNode& node) const;
  std::span<u8> LinearTable(const SubnetNode& node) const;
  // A bit for each port.
  std::span<u16> MulticastMask(const SubnetNode& node, u32 group) const;

  // Gives the adapter at this port its model's identity, and its links the model's rate unless the
  // topology states one. The first model to come stands in for all that have not.
  void FitAdapter(u32 port, const Profile& model);

  // Brings a link up or down, as its cable and its two ports allow.
  void Train(u32 port);

  // Each of these counts the packet as dropped where it refuses it. `in` is the port by which it
  // has entered the node, or on an adapter the same as `out`.
  bool MayCross(u32 in, u32 out, const Cargo& cargo) const;
  u32 NextPort(u32 in, const Cargo& cargo, u32 hops) const;
  Exits MulticastPorts(u32 in, const Cargo& cargo, u32 hops) const;
  // Gives the end port at which a packet arrives, which may be a router's, or kNoPort.
  u32 Trace(u32 from, const Cargo& cargo, Exits& exits) const;

  // Routers, in router_hops.cc.
  u32 subnet_count() const { return header_->subnets; }
  // The port of a router in one subnet that leads to another, or kNoPort.
  u32 Gateway(u32 from_subnet, u32 to_subnet) const;
  // How the router that has the port `in` passes a packet on towards an end port.
  struct Relay {
    u32 out, next;  // `next` is the end port itself, or the next router's.
  };
  std::optional<Relay> RelayTo(u32 in, u32 to) const;
  // Rewrites the headers of a packet that has come to a router. Gives the port by which it leaves,
  // for which MayCross has been asked, or kNoPort having counted the drop.
  u32 CrossRouter(u32 in, Packet& packet, bool is_probe = false) const;
  // Takes a packet on from a router's port, through any further routers, and counts it. Gives the
  // end port at which it arrives, or kNoPort.
  u32 PassRouters(u32 at, Packet& packet, bool is_probe = false) const;

  // Whether a packet that leaves by this port may be lost to bit errors at the next switch. An
  // adapter's port sees to its own.
  bool LeadsIntoNoise(u32 exit) const;

  void Count(u32 exit, u64 packets, u64 octets, bool is_multicast = false) const;
  // Both trace a packet and count it.
  u32 Forward(u32 from, const Cargo& cargo) const;
  void Spread(u32 from, const Cargo& cargo, absl::FunctionRef<void(u32 port)> arrive) const;

  // Changes with any table or port.
  const std::atomic<u32>& generation() const { return header_->generation; }
  void NoteChange() const { ++header_->generation; }
  // Where the built-in manager sits in the first subnet. With an external one it is kNoPort.
  u32& manager_port() const { return header_->manager_port; }

  std::span<SubnetNode> nodes;
  std::span<SubnetPort> ports;

 private:
  struct Header {
    alignas(64) std::atomic<u32> generation;
    u32 nodes, ports, adapters, manager_port;
    u32 end_ports, router_ports, subnets;
    std::atomic<bool> has_model;
  };
  struct Plan;
  struct Approach {
    u32 gateway = kNoPort, routers = UINT32_MAX;
  };

  template <class T>
  std::span<T> At(u64 offset, size_t count) const {
    return {reinterpret_cast<T*>(reinterpret_cast<u8*>(header_) + offset), count};
  }
  void Locate();
  void IndexEndPorts();
  void FindSubnets();
  // How each subnet reaches this one.
  std::vector<Approach> ApproachesTo(u32 subnet) const;
  void AddPort(u32 index, const Topology::Port& wanted);
  void SetCable(u32 port, LinkRate rate);
  // As Trace, for a packet that has entered a node by that port.
  u32 TraceOn(u32 at, const Cargo& cargo, Exits& exits) const;
  bool Drop(u32 port, Tally why, const Cargo& cargo) const;
  bool IsInPartition(u32 port, u16 pkey) const;

  Header* header_;
  std::span<u32> hosts_, by_guid_, router_ports_;
};

}  // namespace wick::emu::internal
