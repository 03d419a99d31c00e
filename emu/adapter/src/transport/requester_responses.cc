// The requester's side of acknowledgements, read responses, NAKs and time-outs.
#include "transport/engine.h"
#include "transport/requester.h"

namespace wick::emu::internal {
namespace {

using fw::Syndrome;
using fw::VendorSyndrome;

constexpr u8 kEndlessRnrRetries = 7;

// 0.01, 0.02, 0.03, 0.04, 0.06, 0.08 ms and so on up to 491.52 ms. Code 0 is the longest.
Time RnrDelay(u32 code) {
  if (code == 0) code = 32;
  if (code == 1) return 10us;
  return (code % 2 == 0 ? 20us : 30us) * (1 << (code / 2 - 1));
}

}  // namespace

bool Requester::RereadOldest() {
  WqeBytes buffer;
  SendWqe wqe;
  if (oldest_ == posted_ || !Load(oldest_, buffer, wqe)) return false;
  oldest_summary_ = Summarize(wqe);
  return true;
}

WICK_INLINE void Requester::OnProgress() {
  retries_ = rnr_retries_ = 0;
  rewound_ = in_rnr_wait_ = false;
  // An answer to packets from before a rewind can overtake the ones being sent again.
  if (PsnDistance(unacked_psn_, next_psn_) > 0) [[unlikely]]
    Rewind();
  if (unacked_psn_ == unsent_psn_ || qp_.ack_timeout == Time::zero()) {
    timer_.Cancel();
  } else {
    timer_.Arm(engine_.core.now + qp_.ack_timeout);
  }
  if (next_ != posted_) engine_.scheduler.MarkReady(qp_);
}

// Completes the oldest WQE if it ends before the PSN. False if no later one can be completed.
WICK_INLINE bool Requester::CompleteOldestBefore(u32 psn) {
  if (oldest_summary_.awaits_data) return false;
  const u32 end = PsnAdd(oldest_psn_, oldest_summary_.packets);
  if (PsnDistance(psn, end) < 0) {
    unacked_psn_ = psn;
    return false;
  }
  oldest_psn_ = unacked_psn_ = end;
  Complete(oldest_summary_);
  return end != psn;
}

// For WQEs whose summaries were not kept.
void Requester::CompleteRunBefore(u32 psn) {
  do {
    CompleteShortRun(psn);
  } while (qp_.state == fw::QpState::kRts && unacked_psn_ != psn && RereadOldest() &&
           CompleteOldestBefore(psn));
}

// Completes the sends and writes before a PSN. False if something else must be answered first,
// or if the QP has failed.
WICK_INLINE bool Requester::AcknowledgeBefore(u32 psn) {
  const u32 before = unacked_psn_;
  if (before != psn && (oldest_summary_.packets == 0 || CompleteOldestBefore(psn))) {
    CompleteRunBefore(psn);
  }
  if (qp_.state != fw::QpState::kRts) [[unlikely]]
    return false;
  if (unacked_psn_ != before) OnProgress();
  if (unacked_psn_ == psn) [[likely]]
    return true;
  OnLostResponse();
  return false;
}

bool Requester::TakeExpectedAck(const Packet& packet) {
  TransportHeaders headers;
  headers.bth = ReadBth(packet).set_opcode(MakeOpcode(Service::kRc, Operation::kAck));
  ReadExtendedHeaders(packet, headers);
  const u32 end = PsnAdd(headers.bth.psn(), 1);
  if ((headers.syndrome & aeth::kKindMask) != aeth::kAck || end != unsent_psn_ ||
      oldest_summary_.packets == 0 || end != PsnAdd(oldest_psn_, oldest_summary_.packets) ||
      oldest_summary_.awaits_data || qp_.state != fw::QpState::kRts) {
    return false;
  }
  oldest_psn_ = unacked_psn_ = end;
  Complete(oldest_summary_);
  if (qp_.state == fw::QpState::kRts) OnProgress();
  return true;
}

void Requester::OnResponse(const Packet& packet, const TransportHeaders& headers) {
  if (headers.service() == Service::kDc) {
    if (link_ == DcLink::kNone || headers.dc.initiator_id() != qp_.dc_header.initiator_id()) return;
    if (link_ != DcLink::kConnected || headers.syndrome >= aeth::kConnected) {
      return OnLinkAnswer(packet);
    }
  }
  const u32 psn = headers.bth.psn();
  const bool outstanding = PsnDistance(psn, unacked_psn_) >= 0 && PsnDistance(psn, unsent_psn_) < 0;
  if (!outstanding || qp_.state != fw::QpState::kRts) return;
  const bool is_ack = headers.operation() == Operation::kAck;
  const bool is_nak = is_ack && (headers.syndrome & aeth::kKindMask) != aeth::kAck;
  if (!AcknowledgeBefore(is_ack && !is_nak ? PsnAdd(psn, 1) : psn)) return;
  if (is_nak) {
    OnNak(headers.syndrome, psn);
  } else if (!is_ack) {
    OnData(packet);
  }
}

void Requester::OnData(const Packet& packet) {
  TransportHeaders headers;
  ReadTransport(packet, headers);
  WqeBytes buffer;
  SendWqe wqe;
  if (!Load(oldest_, buffer, wqe)) return;
  const Summary summary = Summarize(wqe);
  const u32 done = (unacked_psn_ - oldest_psn_) & kPsnMask;
  const u32 offset = done << qp_.mtu_shift;

  // Only a result of eight bytes can be had in the host's order.
  const bool is_narrow = summary.length == sizeof(u32);
  const u64 result = engine_.atomic_results_in_host_order && !is_narrow
                         ? headers.original
                         : fw::Be64(headers.original);
  const Bytes result_bytes = fw::AsBytes(result).last(is_narrow ? sizeof(u32) : sizeof(u64));
  const bool is_atomic = headers.traits() & trait::kAtomic;
  const auto payload = is_atomic ? std::span(&result_bytes, 1) : packet.payload;
  const u32 size = is_atomic ? result_bytes.size() : packet.payload_size;
  if (!summary.awaits_data || (headers.traits() & wqe.kind) == 0 || done >= summary.packets ||
      size != std::min(qp_.mtu(), summary.length - offset)) {
    Fail(oldest_, {Syndrome::kBadResponse, VendorSyndrome::kNone,
                   absl::StrFormat("opcode %#x with %d bytes does not answer it; the peer's path "
                                   "MTU may differ from %d",
                                   headers.bth.opcode(), size, qp_.mtu())});
    return;
  }

  const u8 mode = qp_.uses.rendezvous ? 0 : qp_.context.cs_req();
  const u32 room = mode == fw::kScatterRequest64   ? qp_.uses.send_cq->entry_bytes() / 2
                   : mode == fw::kScatterRequest32 ? 32
                                                   : 0;
  u8 small[64];
  Bytes scattered;
  if (summary.signaled && summary.length <= room) {
    Flatten(payload, small);
    scattered = {small, size};
  } else {
    SpanList& target = engine_.incoming;
    target.Clear();
    const KeyFault fault = engine_.objects.keys.Resolve(
        wqe.data, offset, size, {qp_.uses.pd.get(), qp_.number, right::kLocalWrite}, target);
    if (fault == KeyFault::kNoTranslation &&
        page_fault_.Raise(
            PageFault::InWqe(fw::fault_type::kReadOrAtomic, qp_.number, oldest_, offset, size),
            unacked_psn_)) {
      // The response is discarded, and asked for again after the resume.
      if (!in_rnr_wait_) timer_.Cancel();
      rewound_ = response_faulted_ = true;
      retries_ = 0;  // An answer shows that the peer is alive.
      return Rewind();
    }
    if (fault != KeyFault::kNone) return FailOnKey(oldest_, fault);
    target.Fill(payload);
  }

  unacked_psn_ = PsnAdd(unacked_psn_, 1);
  if (done + 1 == summary.packets) {
    oldest_psn_ = unacked_psn_;
    response_faulted_ = false;
    if (awaiting_data_ > 0) --awaiting_data_;
    Complete(summary, scattered);
    if (qp_.state != fw::QpState::kRts) return;
  }
  OnProgress();
}

void Requester::OnNak(u8 nak, u32 psn) {
  if (in_rnr_wait_ && nak <= aeth::kSequenceNak) return;
  if ((nak & aeth::kKindMask) == aeth::kRnrNak) {
    ++qp_.counters->rnr_naks;
    const u8 limit = qp_.context.rnr_retry();
    if (limit != kEndlessRnrRetries && rnr_retries_++ == limit) {
      return Fail(oldest_, {Syndrome::kRnrRetriesExceeded, VendorSyndrome::kNotReady,
                            absl::StrFormat("%s had no receive posted on any of %d tries",
                                            qp_.PeerName(), limit + 1)});
    }
    retries_ = 0;  // An answer shows that the peer is alive.
    in_rnr_wait_ = true;
    Rewind();
    return timer_.Arm(engine_.core.now + RnrDelay(nak & 0x1f));
  }
  const auto refused = [&](Syndrome syndrome, VendorSyndrome vendor) {
    Fail(oldest_, {syndrome, vendor,
                   absl::StrFormat("%s answered PSN %#x with a NAK", qp_.PeerName(), psn)});
  };
  switch (nak) {
    case aeth::kSequenceNak: ++qp_.counters->sequence_naks; return Retry();
    case aeth::kInvalidRequestNak:
      ++qp_.counters->remote_invalid;
      return refused(Syndrome::kRemoteInvalidRequest, VendorSyndrome::kRemoteInvalidRequest);
    case aeth::kAccessNak:
      ++qp_.counters->remote_denied;
      return refused(Syndrome::kRemoteAccess, VendorSyndrome::kRemoteAccess);
    case aeth::kOperationNak:
      return refused(Syndrome::kRemoteOperation, VendorSyndrome::kRemoteOperation);
    default: return;  // A reserved code is ignored.
  }
}

void Requester::OnLostResponse() {
  if (rewound_ || in_rnr_wait_) return;
  ++qp_.counters->implied_naks;
  Retry();
}

void Requester::OnTimer() {
  if (engine_.core.halted()) return;
  if (std::exchange(in_rnr_wait_, false)) return engine_.scheduler.MarkReady(qp_);
  if (qp_.IsPeerStopped()) return timer_.Arm(engine_.core.now + qp_.ack_timeout);
  ++qp_.counters->timeouts;
  Retry();
}

void Requester::Retry() {
  const u8 limit = qp_.context.retry_count();
  if (retries_++ == limit) {
    const auto route = engine_.vport.RouteFor(qp_.context.primary_address_path());
    const std::string cause = route ? engine_.port.ExplainLoss(*route) : "";
    return Fail(oldest_, {Syndrome::kRetriesExceeded, VendorSyndrome::kNoAnswer,
                          absl::StrFormat("%s did not acknowledge PSN %#x on any of %d tries%s%s",
                                          qp_.PeerName(), unacked_psn_, limit + 1,
                                          cause.empty() ? "" : ": ", cause)});
  }
  timer_.Cancel();
  Rewind();
  rewound_ = true;
  engine_.scheduler.MarkReady(qp_);
}

void Requester::Restart() {
  // A requester that has sent all its WQEs cannot have been cut short in one.
  if (next_ != posted_) Rewind();
}

void Requester::Rewind() {
  if (link_ == DcLink::kConnecting) link_ = DcLink::kMustAskAgain;
  next_ = oldest_;
  next_wqe_psn_ = oldest_psn_;
  next_psn_ = unacked_psn_;
  awaiting_data_ = 0;
}

}  // namespace wick::emu::internal
