// The links and switches of a topology, in modelled time and with the built-in subnet manager. Like
// the adapters, they have no thread or clock, and take one call at a time.
#pragma once

#include <map>

#include "wick/emu/adapter.h"
#include "wick/emu/switch_options.h"
#include "wick/emu/topology.h"

namespace wick::emu {

class Switches {
 public:
  // A port of a node, which goes by its name, its description or an adapter's number.
  struct Place {
    std::string node;
    uint32_t port = 1;
  };

  struct Setup {
    LinkType link = LinkType::kInfiniBand;
    bool timed = true;
    uint64_t seed = 1;
    SwitchOptions options{};
  };
  // One direction of a cable, by the port that sends. All but the queue count from the start.
  struct Load {
    uint32_t node, port;  // The node is an index of Topology::nodes.
    double bits_per_second;
    uint64_t packets, bytes;
    uint64_t lost_packets;  // For any cause, at this port.
    uint64_t marks, pauses;
    Time busy;
    Time stalled;          // With packets queued, for want of credits or by PFC.
    uint64_t queue_bytes;  // The most since Loads was last called.
  };
  // As a subnet administrator would give it. With `needs_grh`, the LID is a router's.
  struct Path {
    uint16_t lid;
    uint8_t service_level;
    bool needs_grh;
    std::string obstacle;  // Why a packet would not arrive now. Empty if it would.
  };
  // An RC QP, with the PSN of its first request.
  struct TreeEnd {
    uint16_t lid;
    uint32_t qpn, psn;
  };

  // The topology is not kept, and not checked: it must be as Load or Parse gives one.
  explicit Switches(const Topology& topology);
  // Unless they are timed, a packet crosses them at once, and lanes have no weights or credits.
  Switches(const Topology& topology, bool timed);
  Switches(const Topology& topology, const Setup& setup);
  ~Switches();

  // Cuts the cable in a port, or mends it. The manager routes around it, after its sweep_delay.
  absl::Status SetLink(const Place& place, bool up);
  // Degrades it, or the like. Bit errors are counted at that port.
  absl::Status ChangeCable(const Place& place, const CableChange& change);
  // Each port's share for lanes 0 and up, in blocks of 64 bytes a turn. Service level N has lane
  // N % 4.
  absl::Status SetLaneWeights(const std::vector<uint8_t>& weights);
  // Has a switch send a LID's packets out of that port, until the manager next routes.
  absl::Status SetRoute(const Place& place, uint16_t lid);
  // Takes the LIDs, routes and lanes that OpenSM dumped, and says where the paths' service levels
  // come from. From then on no manager routes anew, or activates a link that is mended.
  absl::StatusOr<std::string> LoadTables(const std::string& folder);
  // Between two nodes' first ports.
  absl::StatusOr<Path> FindPath(uint32_t from, uint32_t to) const;
  // Under the names that perfquery gives them. PortXmitWait counts nanoseconds. MarkedPackets and
  // Pauses are the model's own.
  absl::StatusOr<std::map<std::string, uint64_t>> Counters(const Place& place) const;
  std::vector<Load> Loads();
  // The ports of the first loop in which each queue waited for the next, in their order. It is
  // found after 16 ms, when those queues are dropped. Empty if there has been none.
  const std::vector<Place>& deadlock() const;

  // Joins aggregation nodes on the switches into a tree for these QPs, and gives the one that each
  // must connect to. The tree lasts as long as the switches. See wick/reduction.h.
  absl::StatusOr<std::vector<TreeEnd>> AddReductionTree(std::span<const TreeEnd> members);

  // For the fabric. A node beyond the topology's has no cable. Neither the switches nor an
  // attached adapter may work once the other is gone. `node` may be any PortId that has a cable.
  uint32_t CablesOf(uint32_t node) const;
  void Attach(uint32_t node, Adapter& adapter);
  // On Ethernet, where the links take their rate from the model.
  void Attach(uint32_t node, Adapter& adapter, const Profile& model);
  void Send(uint32_t node, const Packet& packet);
  void AdvanceTo(Time now);
  Time NextDeadline() const;

 private:
  class Model;
  std::unique_ptr<Model> model_;
};

}  // namespace wick::emu
