// The Ethernet side of an adapter: its objects, and plain frames on their way in and out.
#pragma once

#include <set>

#include "ethernet/steering.h"
#include "transport/engine.h"

namespace wick::emu::internal {

// Doorbells name QPs and send queues alike, so no QP of an Ethernet port has a number from here on.
inline constexpr u32 kFirstRawQueue = 0xff8000;
inline constexpr u32 kLogMaxNicObjects = 13;  // Of each kind.

class Nic {
 public:
  struct Counters {
    enum Kind : u8 { kUnicast, kMulticast, kBroadcast };
    using ByKind = std::array<Port::Traffic, 3>;

    ByKind received, sent;  // On the cable.
    ByKind looped;          // To an address of the port itself, so off the cable.
    ByKind received_when_cleared, sent_when_cleared;
    u64 runts = 0, too_long = 0, too_long_to_send = 0, sent_while_down = 0, missed = 0;
  };

  explicit Nic(Engine& engine);
  Nic(const Nic&) = delete;
  ~Nic() { DestroyObjects(); }

  void Receive(Bytes frame);
  void Send(Bytes frame, const TransportDomain& sender);

  void MarkReady(RawSendQueue& queue);
  // Gives each queue with work a burst. True if work remains.
  bool Transmit();
  // Receives come without a doorbell, so queues in error are searched for them now and then.
  void WatchForFlushing(RawReceiveQueue& queue, bool watch);
  void Sweep();
  void RaiseFatal(fw::QueueType type, u32 number);

  const FlowTable* root() const { return root_; }
  void SetRoot(const FlowTable* table);
  // Gives how many there were.
  u32 DestroyObjects();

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
  std::vector<Mac> unicast_addresses;  // Besides the permanent one.
  Counters counters;

 private:
  bool TakeAsRoce(Bytes frame, const FrameHeaders& headers);

  Engine& engine_;
  const FlowTable* root_ = nullptr;
  // By number, since a queue may be destroyed while it is listed.
  std::vector<u32> ready_;
  std::set<u32> failed_;
};

}  // namespace wick::emu::internal
