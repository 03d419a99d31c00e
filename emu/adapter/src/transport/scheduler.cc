#include "transport/scheduler.h"

#include "transport/throttle.h"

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

template <class Half>
bool Scheduler::GivePacket(Qp& qp, Half& half, RateGroup::Seat* seat) {
  // With a burst of zero, Transmit only says whether a packet waits.
  if (!half.Transmit() || (seat != nullptr && !seat->TakeTicket())) return false;
  const u64 before = qp.WayOut().octets_sent();
  qp.burst = 1;
  const bool has_more = half.Transmit();
  qp.burst = 0;
  if (seat != nullptr) seat->Charge(qp.WayOut().octets_sent() - before, has_more);
  return has_more && seat == nullptr;
}

bool Scheduler::GivePacedTurn(Qp& qp) {
  qp.burst = 0;  // A fault in mid-DMA may have cut the last turn short.
  if (!qp.pacer->MaySend(core_.now)) return false;
  const u64 before = qp.WayOut().octets_sent();
  const bool owes_more = GivePacket(qp, qp.responder, qp.response_seat.get());
  const bool has_more = GivePacket(qp, qp.requester, qp.request_seat.get()) || owes_more;
  const u64 sent = qp.WayOut().octets_sent() - before;
  qp.pacer->Charge(core_.now, sent, has_more);
  if (qp.throttle) qp.throttle->OnSent(sent);  // This may end the pacer.
  return has_more;
}

Pacer& Scheduler::PacerOf(Qp& qp) {
  if (!qp.pacer) qp.pacer = std::make_unique<Pacer>(core_.timers, [this, &qp] { MarkReady(qp); });
  return *qp.pacer;
}

void Scheduler::FollowLimits(Qp& qp) {
  if (!PacerOf(qp).has_limit() && !qp.request_seat && !qp.response_seat) qp.pacer.reset();
  qp.burst = qp.pacer ? 0 : kBurstPackets;
  MarkReady(qp);
}

void Scheduler::LimitRate(Qp& qp, u64 bits_per_second) {
  PacerOf(qp).set_rate(bits_per_second);
  FollowLimits(qp);
}

void Scheduler::ThrottleTo(Qp& qp, u64 bits_per_second) {
  PacerOf(qp).set_throttle(bits_per_second);
  FollowLimits(qp);
}

void Scheduler::Seat(Qp& qp, std::shared_ptr<RateGroup> requests,
                     std::shared_ptr<RateGroup> responses) {
  const auto seat_in = [&](std::shared_ptr<RateGroup> leaf) {
    return leaf ? std::make_unique<RateGroup::Seat>(std::move(leaf), [this, &qp] { MarkReady(qp); })
                : nullptr;
  };
  qp.request_seat = seat_in(std::move(requests));
  qp.response_seat = seat_in(std::move(responses));
  FollowLimits(qp);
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
    if (qp->pacer) qp->pacer->OnHeld();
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
