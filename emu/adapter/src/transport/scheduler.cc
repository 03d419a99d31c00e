#include "transport/scheduler.h"

namespace wick::emu::internal {

WICK_INLINE bool Scheduler::GiveTurn(Qp& qp) {
  const bool owes_more = qp.responder.has_output() && qp.responder.Transmit();
  return qp.requester.Transmit() || owes_more;
}

WICK_FLAT bool Scheduler::Transmit(u32 turns) {
  for (; ready_head_ != nullptr && turns > 0; --turns) {
    Qp& qp = *ready_head_;
    ready_head_ = qp.next_ready;
    if (ready_head_ == nullptr) ready_tail_ = &ready_head_;
    qp.is_ready = false;
    if (core_.halted()) continue;
    const bool has_more = GiveTurn(qp);
    if (has_more || full_way_) [[unlikely]]
      Requeue(qp);
  }
  if (has_side_work_) [[unlikely]]
    return DoSideWork();
  announced_ = ready_head_ != nullptr;
  return announced_;
}

void Scheduler::Requeue(Qp& qp) {
  const bool may_go_on = !qp.pacer || full_way_ || GivePacedTurn(qp);
  if (full_way_) {
    Hold(qp);
  } else if (may_go_on) {
    MarkReady(qp);
  }
}

bool Scheduler::GivePacedTurn(Qp& qp) {
  qp.burst = 0;  // A fault in mid-DMA may have cut the last turn short.
  if (!qp.pacer->MaySend(core_.now)) return false;
  const u64 before = qp.WayOut().octets_sent();
  qp.burst = 1;
  const bool has_more = GiveTurn(qp);
  qp.burst = 0;
  qp.pacer->Charge(core_.now, qp.WayOut().octets_sent() - before, has_more);
  return has_more;
}

void Scheduler::LimitRate(Qp& qp, u64 bits_per_second) {
  if (bits_per_second == 0) {
    qp.pacer.reset();
  } else {
    if (!qp.pacer) qp.pacer = std::make_unique<Pacer>(core_.timers, [this, &qp] { MarkReady(qp); });
    qp.pacer->set_rate(bits_per_second);
  }
  qp.burst = qp.pacer ? 0 : kBurstPackets;
  MarkReady(qp);
}

bool Scheduler::DoSideWork() {
  const bool has_more = frames_ && frames_->Transmit();
  EndRuns();
  has_side_work_ = has_more;
  announced_ = has_more || ready_head_ != nullptr;
  return announced_;
}

void Scheduler::NoteOpenRun(CompletionQueue& cq) {
  open_runs_.push_back(&cq);
  NoteSideWork();
}

void Scheduler::NoteSideWork() {
  has_side_work_ = true;
  if (!std::exchange(announced_, true)) vport_.link().OnWork();
}

void Scheduler::EndRuns() {
  for (CompletionQueue* cq : open_runs_) cq->EndRun();
  open_runs_.clear();
}

void Scheduler::HoldSender(u32 way) {
  full_way_ = way;
  budget = 0;
}

void Scheduler::Hold(Qp& qp) {
  if (!std::exchange(qp.is_ready, true)) held_[*full_way_].push_back(&qp);
  full_way_.reset();
}

void Scheduler::ReleaseSenders(u32 way) {
  if (full_way_ == way) full_way_.reset();
  for (Qp* qp : held_[way]) {
    qp->is_ready = false;
    MarkReady(*qp);
  }
  held_[way].clear();
}

void Scheduler::Unlist(Qp& qp) {
  for (auto& [way, qps_held] : held_) {
    if (std::erase(qps_held, &qp) != 0) qp.is_ready = false;
  }
  if (qp.is_ready) {
    Qp** link = &ready_head_;
    while (*link != &qp) link = &(*link)->next_ready;
    *link = qp.next_ready;
    if (*link == nullptr) ready_tail_ = link;
  }
}

}  // namespace wick::emu::internal
