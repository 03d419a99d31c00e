// The Ethernet side of an adapter: its objects, and plain frames on their way in and out.
#pragma once

#include <set>

#include "ethernet/pipeline.h"
#include "transport/engine.h"

namespace wick::emu::internal {

inline constexpr u32 kLogMaxNicObjects = 13;  // The limit for each kind of object.

class Nic final : public FrameSide {
 public:
  struct Counters {
    enum Kind : u8 { kUnicast, kMulticast, kBroadcast };
    using ByKind = std::array<Vport::Traffic, 3>;

    ByKind received, sent;  // On the cable.
    ByKind looped;          // To an address of the port itself, so off the cable.
    ByKind received_when_cleared, sent_when_cleared;
    u64 runts = 0, too_long = 0, too_long_to_send = 0, sent_while_down = 0, missed = 0;
  };

  explicit Nic(Engine& engine);
  Nic(const Nic&) = delete;
  ~Nic() override { ClearTables(); }

  void Receive(Bytes frame) override;
  bool ReceiveFromSecondPort(Bytes frame) override;
  bool Transmit() override;
  void Sweep() override;
  bool needs_sweeps() const override { return !failed_.empty(); }
  bool OnDoorbell(const Uar& uar, u32 number, Bytes bytes) override;
  void OnNopCopy(const Uar& uar, fw::ControlSegment copy) override;
  u32 DestroyObjects() override;

  // `metadata` is for the transmit tables, which the second call skips.
  void SendThroughTables(Bytes frame, const Tis& sender, u32 metadata);
  void Send(Bytes frame, const Tis& sender);
  // The queues that a frame from the cable would go to.
  std::vector<const RawReceiveQueue*> QueuesFor(Bytes frame);

  // How far a frame's headers must be in its WQE, as a min_wqe_inline_mode.
  u8 inline_mode() const;
  void MarkReady(RawSendQueue& queue);
  // Has Sweep look at the queue, or no longer.
  void WatchForFlushing(RawReceiveQueue& queue, bool watch);
  void RaiseFatal(fw::QueueType type, u32 number);

  const FlowTable* root() const { return root_.table(); }
  void SetRoot(const FlowTable* table);
  // Received frames go through the Pipeline for as long as this is kept.
  ReceiveRoot::Claim ClaimPipeline() { return root_.ClaimPipeline(); }

  TransportDomain default_domain;  // Number 0, which needs no allocating.
  ObjectTable<TransportDomain> domains;
  ObjectTable<Tis> tises;
  ObjectTable<RawSendQueue> send_queues;
  ObjectTable<RawReceiveQueue> receive_queues;
  ObjectTable<Rqt> rqts;
  ObjectTable<Tir> tirs;
  ObjectTable<FlowCounter> flow_counters;
  ObjectTable<FlowTable> tables;
  ObjectTable<FlowGroup> groups;
  ObjectTable<HeaderRewrite> rewrites;
  ObjectTable<Reformat> reformats;
  ObjectTable<FlowMeter> meters;
  ObjectTable<FlowSampler> samplers;
  ObjectTable<SteeringBlock> steering_blocks;
  std::set<u16> vxlan_ports;  // Those that were added.
  const FlowTable* transmit_root = nullptr;
  std::vector<Mac> unicast_addresses;  // Besides the permanent one.
  std::map<u16, u32> rate_limits;      // In kilobits a second, by index.
  // In a bond, the table at which the second port's frames leave for that port's function.
  const FlowTable* parting_table = nullptr;
  Counters counters;

 private:
  u32 ClearTables();
  bool TakeAsRoce(Bytes frame, const FrameHeaders& headers);
  // As Steer, by whichever way the rules need.
  bool SteerEitherWay(Bytes frame, const FrameHeaders& headers, const TransportDomain* sender,
                      const FlowTable* end = nullptr);

  Engine& engine_;
  ReceiveRoot root_;
  // By number, since a queue may be destroyed while it is listed.
  std::vector<u32> ready_;
  std::set<u32> failed_;
  Pipeline pipeline_;
};

}  // namespace wick::emu::internal
