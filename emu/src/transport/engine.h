// The data path of one adapter: its objects, the QPs that have work, and packets coming in.
// A reset throws it away.
#pragma once

#include <map>
#include <set>

#include "transport/qp.h"

namespace wick::emu::internal {

class Nic;

class Engine {
 public:
  Engine(Core& adapter_core, Port& adapter_port);
  ~Engine();

  WICK_INLINE void MarkReady(Qp& qp) {
    if (qp.is_ready) return;
    qp.is_ready = true;
    qp.next_ready = nullptr;
    *ready_tail_ = &qp;
    ready_tail_ = &qp.next_ready;
    if (!announced_) {
      announced_ = true;
      port.link().OnWork();
    }
  }
  // Gives up to `turns` QPs a burst each. True if work remains.
  bool Transmit(u32 turns);
  // As Adapter's.
  void HoldSender(u32 way);
  void ReleaseSenders(u32 way);
  void RestartWork();
  void Receive(const Packet& packet) {
    port.AcceptLocal(packet) ? Deliver(packet) : ReceiveOther(packet);
  }
  // Takes a packet that the port has accepted, or that was looped back.
  void Deliver(const Packet& packet);

  void RemoveQp(Qp& qp);
  // Takes it off the lists of those with work.
  void Unlist(Qp& qp);
  // Each is later than the last, also across a restart of the function.
  u32 NextDcConnectionId();
  // For CQs that compress.
  void NoteOpenRun(CompletionQueue& cq);
  WICK_APART void EndRuns();
  // Has Transmit see to those runs, and to the Ethernet queues.
  void NoteSideWork();
  // Gives how many there were.
  u32 DestroyAllObjects();
  // QPs in error are searched now and then for receives, which come without a doorbell.
  void WatchForLateReceives(Qp& qp, bool watch);
  void SweepFailedQps();

  Core& core;
  Port& port;

  // Each table comes after those that its objects use, so that it is destroyed before them.
  ObjectTable<Object> user_contexts;
  ObjectTable<Object> counter_sets;
  ObjectTable<Uar> uars;
  ObjectTable<Pd> pds;
  ObjectTable<Xrcd> xrcds;
  ObjectTable<Umem> umems;
  DeviceMemory device_memory;
  Keys keys;
  Events events;
  ObjectTable<CompletionQueue> cqs;
  ObjectTable<SharedReceiveQueue> srqs;
  OpenPageFaults page_faults;
  OpenReplies::Rooms spare_reply_rooms;
  u32 dc_promises = 0;  // The places in AckPromises that DC responders have taken.
  ObjectTable<Qp> qps;
  std::map<Gid, std::vector<Ref<Qp>>> multicast_groups;
  std::unique_ptr<Nic> nic;             // On InfiniBand, null until an SQ is wanted.
  std::array<Qp*, 2> management_qps{};  // Those that packets call QP 0 and QP 1.

  std::unique_ptr<CounterSets> own_counter_sets;  // Null if the host has a place for them.
  CounterSets& queue_counters;
  QueueCounters management_counters{};
  int budget = 0;  // The packets left of the present burst.
  bool atomic_results_in_host_order = false;

  // The latest whole BlueFlame copy, which is run in place of the ring's entry.
  struct {
    const Qp* qp = nullptr;
    u16 index = 0;
    alignas(64) u8 bytes[256];
  } blueflame;
  SpanList outgoing, incoming;

 private:
  template <Service kService, Operation kOperation>
  WICK_FLAT void DeliverOnly(const Packet& packet);
  WICK_APART void ReceiveOther(const Packet& packet);
  WICK_APART bool DoSideWork();
  WICK_COLD void Hold(Qp& qp);
  void DeliverOther(const Packet& packet);
  void DeliverAny(const Packet& packet);
  void DeliverAs(uint8_t opcode, const Packet& packet);
  void DeliverTo(Qp& qp, const Packet& packet, const TransportHeaders& headers);
  void DeliverToGroup(const Packet& packet, const TransportHeaders& headers);

  Qp* ready_head_ = nullptr;
  Qp** ready_tail_ = &ready_head_;
  bool announced_ = false;
  bool has_side_work_ = false;
  std::optional<u32> full_way_;
  // The QPs that wait for each way. They count as ready, so that nothing else wakes them.
  std::map<u32, std::vector<Qp*>> held_;
  std::vector<CompletionQueue*> open_runs_;
  u32 last_dc_id_ = 0;
  std::set<u32> failed_qps_;
  u32 sweep_from_ = 0;
  Time next_sweep_{};
};

}  // namespace wick::emu::internal
