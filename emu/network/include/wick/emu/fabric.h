// Adapters on one switch or on a topology, with a subnet manager, fault injection and a tap. Like
// the adapters, it has no thread or clock, and takes one call at a time.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "wick/emu/adapter.h"
#include "wick/emu/ethernet_network.h"
#include "wick/emu/faults.h"
#include "wick/emu/switches.h"
#include "wick/node_address.h"

namespace wick::emu {

struct FabricOptions {
  LinkType link = LinkType::kInfiniBand;
  uint64_t seed = 1;
  // Without it, InfiniBand ports stay in Init. With it, node N's first port gets LID N.
  bool subnet_manager = true;
  ReportSink report{};
  // In place of the one switch that takes no time.
  std::optional<Topology> topology{};
  // Whether the topology's links and switches take time. If not, a packet crosses them at once, as
  // it does in a fabric across processes.
  bool timed = true;
  EthernetNetwork ethernet{};  // InfiniBand ignores it.
  // On Ethernet. Without it, a frame crosses at once.
  std::optional<EthernetTiming> ethernet_timing{};
  SwitchOptions switches{};  // Of the topology.
};

// The way from a fabric's switch to a larger fabric.
class Trunk {
 public:
  virtual void Send(const Packet& packet) = 0;
  // Whether the packet's receiver stands still with packets unread or unsent, as in a debugger.
  virtual bool IsReceiverStopped(const Packet& packet) = 0;
  // The packet was damaged, so its receiver would have counted it and thrown it away.
  virtual void CountBadFrame(const Packet& as_sent) = 0;
  virtual void SendFrame(const Packet& frame) = 0;
  // An adapter here has got its first flow table, or lost its last.
  virtual void OnTakesFrames(bool /*takes*/) {}
  // Whether a node beyond the trunk answers ARP by itself.
  virtual bool HasOwnStack(uint32_t /*node*/) { return false; }
  // How many nodes the larger fabric has.
  virtual uint32_t CountNodes() { return wick::internal::kSharedNodes; }

 protected:
  ~Trunk() = default;
};

// Owns its adapters. Its taps, sinks and trunk are called on the thread that makes it work.
class Fabric {
 public:
  using FrameSink = std::function<void(Time, Bytes frame)>;
  static constexpr uint32_t kMaxNodes = 0xbffe;
  static constexpr uint16_t kManagerLid = 0xbfff;

  explicit Fabric(FabricOptions options);
  ~Fabric();

  // Nodes go from 1 to kMaxNodes, and `node` must be free. The bus must outlive the fabric. The
  // adapter lasts as long as the fabric does.
  Adapter& AddAdapter(uint32_t node, const AdapterOptions& options, Bus& bus);
  // Adds a card with a port for each bus, each port on a cable of its own, and gives the ports'
  // physical functions. The node may have other cards. A topology must cable that many ports.
  // With virtual functions, their buses and functions follow, first those of the first port.
  absl::StatusOr<std::vector<Adapter*>> AddCard(uint32_t node, const AdapterOptions& options,
                                                std::span<Bus* const> buses);
  // Adds only a virtual function of a node's first port, as a hypervisor hands one to its guest.
  Adapter& AddVirtualFunction(uint32_t node, uint32_t function, AdapterOptions options, Bus& bus);
  // Cuts, mends or degrades the cable in a node's port. Its ports count from 1, across its cards.
  absl::Status ChangeCable(uint32_t node, uint32_t port, const CableChange& change);
  // Moves a node's first InfiniBand port to another LID, as a subnet manager may.
  absl::Status SetLid(uint32_t node, uint16_t lid);

  // Gives a handle for `times_fired`.
  size_t AddFault(PacketFault fault);
  void ClearFaults();
  uint64_t times_fired(size_t fault) const;

  // Sees each frame as it is sent, before any fault. The bytes are good only for the call.
  void AddTap(FrameSink tap);

  // On Ethernet, frames for no adapter go to this sink, and `FromOutside` brings others in.
  // The switch learns addresses, and floods the rest. It answers ARP for an adapter that has no
  // flow table, since nothing behind that would hear the question.
  void ConnectOutside(FrameSink sink);
  // Adds a sink for the same frames, which ConnectOutside does not replace. It gets each one first.
  void ListenOutside(FrameSink sink) { listeners_.push_back(std::move(sink)); }
  void FromOutside(Bytes frame);
  // Takes a frame past the taps and faults to a node's first port, whatever its destination.
  void PlayInto(uint32_t node, Bytes frame);
  // Whether an adapter here has the address in its RoCE table.
  bool HasAddress(const Gid& address) const;
  const ReportSink& report() const { return options_.report; }

  // Packets for no adapter here also go to the trunk, which must outlive the fabric's work. On
  // InfiniBand all packets go there, since the larger fabric then gives out the LIDs.
  void ConnectTrunk(Trunk& trunk) {
    trunks_ = {&trunk};
    by_lid_.clear();
  }
  // Gives one adapter a trunk of its own. Packets for all then pass between those two alone. Gives
  // the source that Carry takes for that trunk. The first adapter's is the one of ConnectTrunk.
  uint32_t ConnectOwnTrunk(Trunk& trunk, const Adapter& adapter);
  static constexpr uint32_t kFromTrunk = UINT32_MAX;
  // Takes a packet past the taps and faults to its receiver. `source` is a node, or kFromTrunk.
  void Carry(uint32_t source, const Packet& packet);

  bool has_work() const { return ready_head_ != nullptr; }
  // Whether it has a tap or a fault. A fault may hold packets back until the end of a turn in Run.
  bool is_watched() const;
  // Lets adapters transmit, for at most `rounds` turns at the link. True if work remains.
  bool Run(uint32_t rounds = UINT32_MAX);
  // Fires what is due. Run should follow.
  void AdvanceTo(Time now);
  Time NextDeadline();
  // Adds the nodes whose adapters may have done something since the last AdvanceTo began.
  void ListActiveNodes(std::vector<uint32_t>& nodes) const;

  // Null without a topology.
  Switches* switches() const { return switches_.get(); }
  LinkType link() const { return options_.link; }

 private:
  class Cable;
  struct Parts;
  friend class FaultSet;

  internal::Wire& wire() const;
  void Deliver(uint32_t source, const Packet& packet);
  void DeliverDamaged(uint32_t source, Bytes frame, const Packet& as_sent);
  bool has_outside() const { return outside_ || !listeners_.empty(); }
  void ToOutside(Bytes frame) const;
  void SwitchFrame(uint32_t source, const Packet& frame);
  std::optional<std::vector<uint8_t>> AnswerArp(const Cable* asker, Bytes frame) const;
  // Which trunk a source comes from, or leads to.
  size_t SideOf(uint32_t source) const;
  Trunk* TrunkAt(size_t side) const { return side < trunks_.size() ? trunks_[side] : nullptr; }
  absl::Status CheckRoom(uint32_t node, size_t first, size_t ports,
                         uint32_t virtual_functions) const;
  Cable& AddCable(uint32_t port_id, AdapterConfig config, Bus& bus);
  AdapterConfig ConfigOf(uint32_t node, const AdapterOptions& options) const;
  Cable* FindCable(uint32_t port_id) const;
  Cable* FirstOf(uint32_t node) const { return node < by_node_.size() ? by_node_[node] : nullptr; }
  Cable* Destination(const Packet& packet) const;
  void Plug(Cable& cable);
  absl::Status MoveToLid(Cable& cable, uint16_t lid);
  void OnCarrier(Cable& cable, bool up);
  void LetIdleOnesSleep();

  FabricOptions options_;
  Time now_{};
  std::vector<std::unique_ptr<Cable>> cables_;
  std::vector<Cable*> by_node_, by_lid_;
  Cable* ready_head_ = nullptr;
  Cable** ready_tail_ = &ready_head_;
  FrameSink outside_;
  std::vector<FrameSink> listeners_;
  std::vector<Trunk*> trunks_;
  std::unique_ptr<Parts> parts_;
  std::unique_ptr<Switches> switches_;
};

}  // namespace wick::emu
