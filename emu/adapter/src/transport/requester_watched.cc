// QPs on which each WQE gets a look before it starts: DC initiators with streams, and QPs that stop
// after a bad signature.
#include "transport/dc_streams.h"
#include "transport/engine.h"
#include "transport/requester.h"

namespace wick::emu::internal {
namespace {

constexpr Time kDrainInterval = 20us;

}  // namespace

bool Requester::AdvanceWatched(Requester& self, const u8* bytes, int& budget) {
  const auto control = fw::Load<fw::ControlSegment>(bytes);
  const bool is_alone = self.next_ == self.oldest_;
  if (DcStreams* streams = self.qp_.streams.get()) {
    // Streams take turns, so that a failure leaves no other stream's work half done.
    if (!is_alone && !streams->IsCurrent(control.dc_stream())) return false;
    streams->Choose(control.dc_stream());
    if (streams->HasFailed(control.dc_stream())) {
      --budget;
      self.CompleteInError(fw::Syndrome::kFlushed, fw::VendorSyndrome::kLaterFlush);
      return true;
    }
  }
  if (self.drain_timer_ && self.drain_timer_->armed() && self.next_wqe_psn_ == self.unsent_psn_) {
    if (is_alone) self.Drain();
    return false;
  }
  return AdvanceAny(self, bytes, budget);
}

// Only a fence makes sure of it, but the vendor's tests expect silicon to stop at once. The timer
// is for a QP that has no next WQE.
void Requester::StopBeforeNextWqe() {
  if (qp_.state != fw::QpState::kRts) return;
  if (!drain_timer_) {
    drain_timer_ = std::make_unique<Timer>(engine_.core.timers, [this] {
      if (engine_.core.halted()) return;
      oldest_ == posted_ ? Drain() : StopBeforeNextWqe();
    });
  }
  drain_timer_->Arm(engine_.core.now + kDrainInterval);
}

void Requester::Drain() {
  drain_timer_->Cancel();
  // Software may now change the WQEs in the ring.
  if (engine_.blueflame.qp == &qp_) engine_.blueflame.qp = nullptr;
  qp_.state = fw::QpState::kDrained;
  engine_.objects.events.Raise(fw::EventType::kSendQueueDrained, qp_.number);
}

bool Requester::FailOnlyStream(fw::Syndrome syndrome) {
  // After a malformed WQE there is no telling where the next one starts.
  if (!qp_.streams || syndrome == fw::Syndrome::kLocalQpOperation ||
      qp_.state != fw::QpState::kRts || !qp_.streams->FailCurrent()) {
    return false;
  }
  Stop();
  engine_.scheduler.MarkReady(qp_);
  return true;
}

}  // namespace wick::emu::internal
