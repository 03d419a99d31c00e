// Decides whose turn it is to send: round-robin among the QPs that have work, a burst each.
#pragma once

#include <map>

#include "transport/frame_side.h"
#include "transport/qp.h"

namespace wick::emu::internal {

class Scheduler {
 public:
  Scheduler(Core& core, Vport& vport, const std::unique_ptr<FrameSide>& frames)
      : core_(core), vport_(vport), frames_(frames) {}
  Scheduler(const Scheduler&) = delete;

  WICK_INLINE void MarkReady(Qp& qp) {
    if (qp.is_ready) return;
    qp.is_ready = true;
    qp.next_ready = nullptr;
    *ready_tail_ = &qp;
    ready_tail_ = &qp.next_ready;
    if (!announced_) {
      announced_ = true;
      vport_.link().OnWork();
    }
  }
  // Takes a QP off the lists of those with work.
  void Unlist(Qp& qp);
  // Gives up to `turns` QPs a burst each. True if work remains.
  bool Transmit(u32 turns);

  // Lets a BlueFlame copy skip the queue, if that is empty. See Requester::SendAtOnce.
  WICK_INLINE bool SendAtOnce(Qp& qp, const u8* copy) {
    if (announced_ || qp.is_ready || qp.pacer || !qp.requester.SendAtOnce(copy)) return false;
    if (full_way_) [[unlikely]]
      Requeue(qp);
    return true;
  }

  // Spaces the QP's requests and responses so that they take at most this rate, headers included.
  // Zero lifts the limit.
  void LimitRate(Qp& qp, u64 bits_per_second);
  // The same for congestion control. The lower limit counts.
  void ThrottleTo(Qp& qp, u64 bits_per_second);
  // Puts the QP's requests, and its answers to reads, each in a leaf or in none.
  void Seat(Qp& qp, std::shared_ptr<RateGroup> requests, std::shared_ptr<RateGroup> responses);

  // Ends the present burst, since the link's way to its receiver is full. The QP that was sending
  // gets no turn until that way is released.
  void HoldSender(u32 way);
  void ReleaseSenders(u32 way);
  // After a packet that no QP has sent, so that the next QP is not held in its place.
  void ForgetFullWay() { full_way_.reset(); }

  // A CQ that compresses holds its completions back until the end of Transmit, or EndRuns.
  void NoteOpenRun(CompletionQueue& cq);
  WICK_APART void EndRuns();
  // Has Transmit see to those CQs, and to the Ethernet queues.
  void NoteSideWork();

  int budget = 0;  // The packets left of the present burst.

 private:
  // True if the QP has more to send.
  static bool GiveTurn(Qp& qp);
  WICK_APART bool DoSideWork();
  // For a QP whose turn has ended with more to send, or at a full way.
  WICK_APART void Requeue(Qp& qp);
  // Sends one packet if the pacer allows. False if the QP is idle, or waits for its pacer's timer.
  bool GivePacedTurn(Qp& qp);
  template <class Half>
  static bool GivePacket(Qp& qp, Half& half, RateGroup::Seat* seat);
  Pacer& PacerOf(Qp& qp);
  void FollowLimits(Qp& qp);
  WICK_COLD void Hold(Qp& qp);

  Core& core_;
  Vport& vport_;
  const std::unique_ptr<FrameSide>& frames_;
  Qp* ready_head_ = nullptr;
  Qp** ready_tail_ = &ready_head_;
  bool announced_ = false;  // The link has been told that there is work.
  bool has_side_work_ = false;
  std::optional<u32> full_way_;
  // The QPs that wait for each way. They count as ready, so that nothing else wakes them.
  std::map<u32, std::vector<Qp*>> held_;
  std::vector<CompletionQueue*> open_runs_;
};

}  // namespace wick::emu::internal
