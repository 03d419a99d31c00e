// An adapter's cable into a fabric across processes: it finds each packet's reader, and applies
// the run's faults and capture. One thread at a time may use it, except where noted.
#pragma once

#include "wick/emu/fabric.h"
#include "wick/internal/network/wire.h"
#include "wick/internal/os/mapping.h"
#include "wick/internal/shared_fabric/ethernet_paths.h"
#include "wick/internal/shared_fabric/peers.h"
#include "wick/internal/shared_fabric/subnet_cable.h"

namespace wick::emu::internal {

class Member final : public Trunk, private Wire::FarEnd {
 public:
  // `folder` is the fabric's.
  static absl::StatusOr<std::unique_ptr<Member>> Join(const std::string& folder,
                                                      const message::Join& request,
                                                      ReportSink report);
  ~Member();

  // The adapter whose QPs wait when a ring is full. A member without one sends only frames.
  void Attach(Adapter& adapter);
  // For a bond, the function of the card's second port, which has no member of its own.
  void AttachSecond(Adapter& second);
  // Call it after the adapter's first reset, which would undo some faults.
  void StartDeviceFaults() { faults_.Attach(node(), *adapter_); }
  void CountViolation();
  // Brings the fabric's counters up to date, which Tick does ten times a second.
  void PublishCounters();

  void Send(const Packet& packet) override {
    Count(seat_.counters.sent, packet);
    last_reader_ = 0;
    wire_ ? CarryOnWire(packet) : Route(packet);
  }
  // As Link's. False, with nothing sent, if the last packet did not go straight into a ring.
  bool SendLikeLast(const Packet& packet);
  void SendFrame(const Packet& frame) override {
    CountFrame(seat_.counters.frames_sent, frame);
    wire_ ? CarryOnWire(frame) : RouteFrame(frame);
  }
  // Sends a frame without the switch, to all members of a port that take frames. Zero stands for
  // every port.
  void SendFrameTo(uint32_t port_id, const Packet& frame);
  // Takes a frame past the fabric's faults and capture to a node, whatever its destination.
  void PlayInto(uint32_t node, const Packet& frame) {
    wire_ ? wire_->Carry(/*node=*/0, Wire::kReplay + node, frame) : SendFrameTo(node, frame);
  }
  void OnTakesFrames(bool takes) override { seat_.takes_frames = takes; }
  bool HasOwnStack(uint32_t port_id) override;
  uint32_t CountNodes() override { return directory_.nodes; }
  bool IsReceiverStopped(const Packet& packet) override;
  void CountBadFrame(const Packet& as_sent) override;

  // Passes on what has come. False if nothing has. Call Finish after the answers have been sent.
  template <class Taker>
  WICK_INLINE bool Receive(Taker&& take) {
    const bool had_news = has_news();
    if (had_news) [[unlikely]]
      ReadNews(take);
    if (peers_->has_backlog()) [[unlikely]]
      Drain();
    return peers_->Receive([&](MemberId sender, const Packet& packet) {
      Arrive(sender, packet);
      take(packet);
    }) || had_news;
  }
  void Finish() { peers_->Finish(); }
  // Call it every few milliseconds, and at NextDeadline.
  void Tick(Time now);
  Time NextDeadline() { return wire_ ? wire_->NextDeadline() : kNever; }

  // Any thread may call these four.
  WICK_INLINE bool HasInput() const { return peers_->HasInput() || has_news(); }
  // Asks the stations behind the uplinks, and waits a while for an answer.
  std::optional<Mac> FindNeighbour(uint32_t address) const;
  bool has_router() const { return directory_.network.has_router; }
  // Whether anything has run on a port. It waits up to a second for one that is just starting.
  bool FindPort(uint32_t port_id) const;

  // For an uplink: tells the fabric of a station, and is asked to look for one.
  void AddNeighbour(uint32_t address, const Mac& mac);
  std::function<void(const message::WhoHas&)> on_who_has = [](const message::WhoHas&) {};
  // For a process: its network device or its cable has changed, or a census asks for its objects.
  std::function<void()> on_interface_change = [] {};
  std::function<void(Message)> on_census = [](const Message&) {};
  // Called once, if the service goes.
  std::function<void()> on_lost = [] {};
  // Its card has been pulled out, or put back.
  std::function<void(bool is_present)> on_presence = [](bool) {};

  Directory& directory() const { return directory_; }
  Seat& seat() const { return seat_; }
  AckPromises& ack_promises() const {
    return *reinterpret_cast<AckPromises*>(ack_promises_.bytes());
  }
  Peers& peers() const { return *peers_; }
  const ServiceClient& service() const { return service_; }
  // Null on Ethernet.
  const SharedSubnet* subnet() const { return cable_ ? cable_->subnet.get() : nullptr; }
  MemberId id() const { return id_; }
  uint32_t port_id() const { return port_id_; }
  uint32_t node() const { return wick::internal::NodeOfPortId(port_id_); }
  Station& physical_station() const {
    return directory_.StationOf(wick::internal::PhysicalPortId(port_id_));
  }
  bool last_sent_to_itself() const { return last_reader_ == id_; }
  uint32_t block() const { return block_; }
  uint64_t seed() const { return seed_; }

 private:
  Member(ServiceClient service, wick::internal::Mapping directory, uint32_t port_id,
         const message::Join::Reply& reply);

  WICK_INLINE static void Count(LinkCounters::Traffic (&totals)[2], const Packet& packet) {
    LinkCounters::Traffic& total = totals[IsMulticast(packet) ? 1 : 0];
    ++total.packets;
    total.octets += packet.size;
  }
  WICK_INLINE static void CountFrame(LinkCounters::Traffic (&by_kind)[3], const Packet& frame) {
    constexpr Mac kEveryone = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
    LinkCounters::Traffic& total = by_kind[!IsMulticast(frame)                  ? 0
                                           : DestinationMac(frame) != kEveryone ? 1
                                                                                : 2];
    ++total.packets;
    total.octets += frame.size;
  }
  WICK_INLINE void Arrive(MemberId sender, const Packet& packet) {
    IsPlain(packet) ? CountFrame(seat_.counters.frames_received, packet)
                    : Count(seat_.counters.received, packet);
    if (capture_.valid()) [[unlikely]]
      CaptureArrival(sender, packet);
  }
  WICK_INLINE bool has_news() const {
    return seat_.news.load(std::memory_order_relaxed) != news_read_.load(std::memory_order_relaxed);
  }

  // Makes has_news true, as if the service had announced something.
  void ReadInboxSoon() { --news_read_; }
  absl::Status Impair(const std::string& faults);
  void PublishTally(const std::string& name, uint64_t more) const;
  void CarryOnWire(const Packet& packet);
  void Forward(uint32_t source, const Packet& packet) override;
  void ForwardDamaged(uint32_t source, Bytes frame, const Packet& as_sent) override;
  void Return(uint32_t source, const Packet& frame) override;
  bool HasNode(uint32_t node) const override { return node <= directory_.nodes; }
  void Route(const Packet& packet);
  void RouteThroughRouters(const Packet& packet);
  void RouteOtherwise(const Packet& packet);
  void PassManagement(uint32_t port_id, const Packet& packet);
  void RouteFrame(const Packet& frame);
  // The port by which the Ethernet switch sends a frame out, or zero for every port.
  uint32_t SwitchFrame(const Packet& frame);
  template <class Predicate>
  void SendFrameIf(const Packet& frame, Predicate is_wanted);
  void RouteOverTopology(const Packet& packet);
  void SendTo(MemberId reader, const Packet& packet);
  void SendTo(MemberId reader, const Packet& packet, bool is_datagram);
  // The function that a unicast packet would reach, or zero.
  uint32_t PortIdOf(const Packet& packet) const;
  MemberId OwnerOf(const Packet& packet) const;
  MemberId OwnerAt(uint32_t port_id, const Packet& packet) const;
  void ReadNews(absl::FunctionRef<void(const Packet&)> take);
  void ReadInbox();
  absl::Status TakeRing(const Message& peeked);
  bool CanPassOn() const;
  void RedeemLastAcks(const Message& news, absl::FunctionRef<void(const Packet&)> take);
  void Drain();
  void SyncPort();
  void Capture(Bytes frame) const;
  void CaptureArrival(MemberId sender, const Packet& packet) const;
  void Complain(const absl::Status& status);

  ServiceClient service_;
  wick::internal::Mapping directory_mapping_, ack_promises_;
  Directory& directory_;
  Seat& seat_;
  const MemberId id_;
  const uint32_t port_id_, block_;
  const uint64_t seed_;
  PrivateFd inbox_, capture_;
  ReportSink report_;
  Adapter *adapter_ = nullptr, *second_ = nullptr;
  uint32_t removals_seen_, cable_generations_ = 0;
  std::unique_ptr<Peers> peers_;
  std::unique_ptr<SubnetCable> cable_;  // Null on Ethernet.
  std::unique_ptr<Wire> wire_;          // Null while packets can go straight to their readers.
  MemberId last_reader_ = 0;
  FaultSet faults_;
  std::vector<uint64_t> firings_told_;
  uint64_t violations_ = 0, violations_told_ = 0;
  std::atomic<uint32_t> news_read_ = 0;
  // Management packets and last ACKs, in order. They wait here while QP 1 has no receive.
  std::deque<Message> for_adapter_;
  Time next_checkup_{};
  uint32_t next_neighbour_ = 0;
  bool is_lost_ = false, has_complained_of_ring_ = false;
  // Only an Ethernet fabric with a topology has these two.
  std::unique_ptr<SharedSubnet> topology_;
  std::unique_ptr<EthernetPaths> paths_;
};

}  // namespace wick::emu::internal
