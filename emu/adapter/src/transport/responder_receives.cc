// The responder's use of receive queues, and datagrams, which are little else.
#include "transport/engine.h"
#include "transport/responder.h"

namespace wick::emu::internal {

SharedReceiveQueue* Responder::SharedQueue(u32 srqn) const {
  if (qp_.wire_service != Service::kXrc) return qp_.uses.srq.get();
  SharedReceiveQueue* srq = engine_.objects.srqs.Find(srqn);
  return srq != nullptr && srq->xrcd && srq->xrcd.get() == qp_.uses.xrcd.get() ? srq : nullptr;
}

ReceiveQueue* Responder::Receives() const {
  if (qp_.own_receives) return &*qp_.own_receives;
  SharedReceiveQueue* srq = SharedQueue(srqn_);
  return srq != nullptr ? &srq->queue : nullptr;
}

bool Responder::TakeReceive() {
  // A receive is held already: in mid-message, or left over from a message that UC gave up on.
  if (receive_) return true;
  ReceiveQueue* queue = Receives();
  const u16 available = queue != nullptr ? queue->Available() : 0;
  if (available == 0) return false;
  if (available > queue->size()) [[unlikely]] {
    engine_.core.Violation({"QP", qp_.number}, "%d receives are posted to a ring of %d", available,
                           queue->size());
  }
  receive_ = queue->Take();
  if (SharedReceiveQueue* srq = SharedQueue(srqn_); srq != nullptr && available <= srq->limit) {
    srq->limit = 0;
    engine_.objects.events.Raise(
        fw::Eqe()
            .set_type(fw::EventType::kSrqLimit)
            .set_queue_type(srq->xrcd ? fw::QueueType::kQp : fw::QueueType::kReceive)
            .set_number(srq->number));
  }
  return true;
}

Responder::Verdict Responder::Scatter(u32 offset, std::span<const Bytes> payload, u32 size) {
  ReceiveWqe wqe;
  if (!Receives()->Fetch(*receive_, wqe)) [[unlikely]] {
    FailReceive(ReceiveKeyFailure(engine_.objects.keys, KeyFault::kRingNotMapped));
    return Verdict::kLocalFault;
  }
  const SharedReceiveQueue* srq = SharedQueue(srqn_);
  const Access access = {srq != nullptr ? srq->pd.get() : qp_.uses.pd.get(), qp_.number,
                         right::kLocalWrite, /*serves_peer=*/true};
  SpanList& target = engine_.incoming;
  target.Clear();
  const KeyFault fault = engine_.objects.keys.Resolve(wqe.segments, offset, size, access, target);
  if (fault != KeyFault::kNone) [[unlikely]] {
    if (fault == KeyFault::kNoTranslation && qp_.is_reliable()) {
      const u8 type = srq != nullptr ? fw::fault_type::kSharedReceive : fw::fault_type::kReceive;
      const u32 queue = srq != nullptr ? srq->number : qp_.number;
      if (page_fault_.Raise(PageFault::InWqe(type, queue, *receive_, offset, size),
                            expected_psn_)) {
        // Only a message's first packet can start again in another buffer.
        if (srq != nullptr && offset == 0) GiveBackFaultedReceive();
        return Verdict::kPageFault;
      }
    }
    FailReceive(ReceiveKeyFailure(engine_.objects.keys, fault));
    return fault == KeyFault::kListTooShort ? Verdict::kInvalid : Verdict::kLocalFault;
  }
  target.Fill(payload);
  return Verdict::kDone;
}

fw::Cqe Responder::ReceiveCqe(const TransportHeaders& headers, u32 length) const {
  const u32 traits = headers.traits();
  fw::CqeOpcode opcode = fw::CqeOpcode::kSend;
  if (traits & trait::kImmediate) opcode = fw::CqeOpcode::kSendImmediate;
  if (traits & trait::kInvalidate) opcode = fw::CqeOpcode::kSendInvalidate;
  if (traits & trait::kWrite) opcode = fw::CqeOpcode::kWriteImmediate;
  fw::Cqe cqe;
  if (headers.service() == Service::kDc) {
    const fw::AddressPath path = qp_.context.primary_address_path();
    cqe.set_source_qpn(headers.dc.source_qpn()).set_slid(path.rlid()).set_sl(path.sl());
  }
  return cqe.set_opcode(opcode)
      .set_byte_cnt(length)
      .set_immediate(headers.immediate)
      .set_solicited(headers.bth.solicited());
}

void Responder::CompleteReceive(fw::Cqe& cqe, Bytes scattered) {
  cqe.set_qpn(qp_.number).set_wqe_counter(*receive_);
  receive_.reset();
  const SharedReceiveQueue* srq = SharedQueue(srqn_);
  const bool is_xrc = qp_.wire_service == Service::kXrc;
  if (is_xrc && srq == nullptr) return;  // The SRQ was destroyed in mid-message.
  const u32 user_index = is_xrc ? srq->user_index : qp_.context.user_index();
  cqe.set_user_index(user_index != fw::kNoUserIndex ? user_index
                     : srq != nullptr               ? srq->number
                                                    : 0);
  qp_.PushCqe(is_xrc ? *srq->cq : *qp_.uses.receive_cq, cqe, scattered);
}

void Responder::FailReceive(const Failure& failure) {
  ++engine_.core.counters.error_completions;
  ++qp_.counters->receive_errors;
  if (failure.syndrome == fw::Syndrome::kFlushed) {
    ++qp_.counters->receive_flushes;
  } else {
    if (failure.syndrome == fw::Syndrome::kLocalLength) ++qp_.counters->receive_too_long;
    receive_failed_ = true;
    engine_.core.Emit(Report::Kind::kFailedWork, {"QP", qp_.number},
                      absl::StrFormat("receive WQE %d: %s: %s", *receive_,
                                      Explain(failure.syndrome).name, failure.rule));
  }
  CompleteReceive(fw::Cqe()
                      .set_opcode(fw::CqeOpcode::kReceiveError)
                      .set_syndrome(failure.syndrome)
                      .set_vendor_syndrome(failure.vendor));
}

// A shared queue does not wait for one QP's page. Software posts the buffer again.
void Responder::GiveBackFaultedReceive() {
  CompleteReceive(fw::Cqe()
                      .set_opcode(fw::CqeOpcode::kReceiveError)
                      .set_syndrome(fw::Syndrome::kRemoteAborted)
                      .set_vendor_syndrome(fw::VendorSyndrome::kPageFault));
}

bool Responder::HasWorkToFlush() {
  return receive_ || (qp_.own_receives && qp_.own_receives->Available() != 0);
}

bool Responder::FlushOne(fw::VendorSyndrome vendor) {
  if (!HasWorkToFlush()) return false;
  if (!receive_) receive_ = qp_.own_receives->Take();
  FailReceive({fw::Syndrome::kFlushed, vendor, {}});
  return true;
}

void Responder::AbortReceive() {
  if (!receive_) return;
  FailReceive({fw::Syndrome::kRemoteAborted, fw::VendorSyndrome::kNone,
               "its DC connection closed before the message's end"});
}

void Responder::OnDatagram(const Packet& packet, const TransportHeaders& headers) {
  if (qp_.service != fw::ServiceType::kQp0 && headers.qkey != qp_.context.q_key()) {
    ++engine_.port.counters.qkey_violations;
    return;
  }
  if (packet.payload_size > qp_.mtu()) return;
  if (!TakeReceive()) {
    ++qp_.counters->out_of_buffer;
    return;
  }
  // An IPv4 header takes the second half of the GRH's place.
  const u32 header_size = packet.framing == Framing::kLocal      ? 0
                          : packet.framing == Framing::kRoceIpv4 ? fw::kGrhBytes / 2
                                                                 : fw::kGrhBytes;
  const Bytes header(packet.header + packet.network_offset, header_size);
  if ((header_size != 0 &&
       Scatter(fw::kGrhBytes - header_size, {&header, 1}, header_size) != Verdict::kDone) ||
      Scatter(fw::kGrhBytes, packet.payload, packet.payload_size) != Verdict::kDone) {
    return qp_.Fail();
  }

  const Route route = ParseRoute(packet);
  fw::Cqe cqe = ReceiveCqe(headers, fw::kGrhBytes + packet.payload_size);
  cqe.set_source_qpn(headers.source_qpn).set_slid(route.slid).set_grh(header_size != 0 ? 1 : 0);
  if (LinkOf(packet.framing) == LinkType::kInfiniBand) {
    cqe.set_sl(route.service_level);
    if (!IsMulticast(packet)) cqe.set_ml_path(route.dlid - engine_.port.lid());
  } else if (packet.framing != Framing::kRoceV1) {
    cqe.set_sl(static_cast<u8>(packet.framing == Framing::kRoceIpv4 ? fw::RoceHeader::kIpv4
                                                                    : fw::RoceHeader::kIpv6));
  }
  if (qp_.service == fw::ServiceType::kQp1) cqe.set_immediate(headers.bth.pkey());
  ++qp_.counters->received;
  CompleteReceive(cqe);
}

}  // namespace wick::emu::internal
