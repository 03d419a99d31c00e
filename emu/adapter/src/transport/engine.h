// The data path of one function: its objects, who sends next, and where packets that come in go.
// A reset throws it away.
#pragma once

#include <set>

#include "transport/demultiplexer.h"
#include "transport/objects.h"
#include "transport/scheduler.h"
#include "wick/internal/adapter/capabilities.h"

namespace wick::emu::internal {

class Engine {
 public:
  Engine(Core& function_core, Vport& function_vport);

  // After a call was cut short in mid-DMA: what was being sent is sent again.
  void RestartWork();
  void RemoveQp(Qp& qp);
  // Gives how many there were.
  u32 DestroyAllObjects();
  // Each is later than the last, also across a restart of the function.
  u32 NextDcConnectionId();
  // QPs in error are searched now and then for receives, which come without a doorbell.
  void WatchForLateReceives(Qp& qp, bool watch);
  void SweepFailedQps();
  bool needs_sweeps() const;

  Core& core;
  Port& port;
  Vport& vport;
  Scheduler scheduler;  // It outlives the QPs, which take themselves off its lists.
  Objects objects;
  Notifications notifications{*this};
  Demultiplexer demultiplexer;

  std::unique_ptr<CounterSets> own_counter_sets;  // Null if the host has a place for them.
  CounterSets& queue_counters;
  QueueCounters management_counters{};
  bool atomic_results_in_host_order = false;
  u32 dc_promises = 0;  // The places in AckPromises that DC responders have taken.

  // The latest whole BlueFlame copy, which is run in place of the ring's entry.
  struct {
    const Qp* qp = nullptr;
    u16 index = 0;
    alignas(64) u8 bytes[256];
  } blueflame;
  SpanList outgoing, incoming,
      tagged_payload;  // Scratch room for the pieces of one packet's payload.
  Capabilities caps = Capabilities::Default(core.config);  // Those in force.

 private:
  u32 last_dc_id_ = 0;
  std::set<u32> failed_qps_;
  u32 sweep_from_ = 0;
  Time next_sweep_{};
};

}  // namespace wick::emu::internal
