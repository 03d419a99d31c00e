#include "transport/engine.h"

#include "transport/bad_blocks.h"

namespace wick::emu::internal {

Engine::Engine(Core& function_core, Vport& function_vport)
    : core(function_core),
      port(function_vport.port()),
      vport(function_vport),
      scheduler(core, vport, objects.frames),
      objects(core, port),
      demultiplexer(core, vport, objects, notifications),
      own_counter_sets(core.config.counter_sets ? nullptr : std::make_unique<CounterSets>()),
      queue_counters(own_counter_sets ? *own_counter_sets : *core.config.counter_sets) {
  objects.keys.on_bad_block = std::bind_front(OnBadBlock, std::ref(*this));
}

// Ids follow the clock in microseconds, and count on from the last where that would repeat one.
u32 Engine::NextDcConnectionId() {
  constexpr u32 kLongestLead = 1 << 24;
  const auto now = static_cast<u32>(core.now / 1us);
  // The difference is taken modulo 2^32, since both the clock and the ids wrap.
  return last_dc_id_ = last_dc_id_ - now < kLongestLead ? last_dc_id_ + 1 : now;
}

void Engine::WatchForLateReceives(Qp& qp, bool watch) {
  if (watch) {
    failed_qps_.insert(qp.number);
  } else {
    failed_qps_.erase(qp.number);
  }
}

void Engine::SweepFailedQps() {
  constexpr size_t kPerSweep = 64;
  if (objects.frames) objects.frames->Sweep();
  if (failed_qps_.empty() || core.now < next_sweep_) return;
  next_sweep_ = core.now + 500us;
  auto next = failed_qps_.lower_bound(sweep_from_);
  for (size_t i = 0; i < std::min(kPerSweep, failed_qps_.size()); ++i, ++next) {
    if (next == failed_qps_.end()) next = failed_qps_.begin();
    if (Qp& qp = *objects.qps.Find(*next); qp.HasWorkToFlush()) qp.FlushSoon();
    sweep_from_ = *next + 1;
  }
}

bool Engine::needs_sweeps() const {
  return !failed_qps_.empty() || (objects.frames && objects.frames->needs_sweeps());
}

void Engine::RestartWork() {
  blueflame.qp = nullptr;
  objects.qps.ForEach([this](Qp& qp) {
    qp.requester.Restart();
    scheduler.MarkReady(qp);
  });
}

void Engine::RemoveQp(Qp& qp) {
  qp.requester.Stop();
  qp.AbortTagged();
  scheduler.Unlist(qp);
  demultiplexer.ForgetPrediction();
  std::ranges::replace(objects.management_qps, &qp, static_cast<Qp*>(nullptr));
  failed_qps_.erase(qp.number);
  objects.qps.Remove(qp.number);
}

u32 Engine::DestroyAllObjects() {
  objects.multicast_groups.clear();
  const u32 qps = objects.qps.size();
  objects.qps.ForEach([this](Qp& qp) { RemoveQp(qp); });
  return qps + objects.Clear();
}

}  // namespace wick::emu::internal
