#include "transport/page_faults.h"

#include "transport/engine.h"

namespace wick::emu::internal {

fw::Eqe PageFault::InWqe(u8 type, u32 queue, u16 index, u32 committed, u32 packet_bytes) {
  return fw::Eqe()
      .set_sub_type(fw::kWqeFault)
      .set_fault_type(type)
      .set_fault_queue(queue)
      .set_wqe_index(index)
      .set_bytes_committed(committed)
      .set_packet_length(packet_bytes);
}

fw::Eqe PageFault::InRange(bool write, u32 rkey, u64 address, u32 length, u32 committed,
                           u32 packet_bytes) {
  return fw::Eqe()
      .set_sub_type(fw::kRdmaFault)
      .set_fault_type(write ? fw::fault_type::kRemoteWrite : fw::fault_type::kRemoteRead)
      .set_r_key(rkey)
      .set_rdma_va(address)
      .set_rdma_op_len(length)
      .set_bytes_committed(committed)
      .set_packet_length(packet_bytes);
}

bool PageFault::IsOffered(u8 type, bool is_atomic) const {
  const fw::PagingCaps& caps = engine_.caps.paging;
  const Service service = qp_.wire_service;
  const auto pick = [&](bool rc, bool xrc, bool dc) {
    return service == Service::kXrc ? xrc : service == Service::kDc ? dc : rc;
  };
  if (service == Service::kUd) return caps.ud_send();
  if (is_atomic) return pick(caps.rc_atomic(), caps.xrc_atomic(), caps.dc_atomic());
  switch (type) {
    case fw::fault_type::kSendOrWrite: return pick(caps.rc_send(), caps.xrc_send(), caps.dc_send());
    case fw::fault_type::kReceive: return caps.rc_receive();
    case fw::fault_type::kSharedReceive:
      return pick(caps.rc_srq_receive(), caps.xrc_srq_receive(), caps.dc_srq_receive());
    case fw::fault_type::kRemoteWrite:
      return pick(caps.rc_write(), caps.xrc_write(), caps.dc_write());
    default: return pick(caps.rc_read(), caps.xrc_read(), caps.dc_read());
  }
}

bool PageFault::Raise(fw::Eqe event, u32 psn, bool is_atomic) {
  if (is_open()) return true;
  // Software could not find the address, since it has no WQE for the read.
  if (qp_.uses.rendezvous && event.fault_type() == fw::fault_type::kReadOrAtomic) return false;
  if (!IsOffered(event.fault_type(), is_atomic)) return false;
  if (was_refused(psn) || !engine_.objects.events.Wanted(fw::EventType::kPageFault)) return false;
  OpenPageFaults& open = engine_.objects.page_faults;
  do {
    constexpr u32 kLargestToken = 0xffffff;
    open.last_token = open.last_token % kLargestToken + 1;
  } while (!open.by_token.emplace(open.last_token, this).second);
  token_ = open.last_token;
  event.sub_type() == fw::kWqeFault ? event.set_wqe_token(token_) : event.set_fault_queue(token_);
  psn_ = psn;
  queue_ = event.fault_queue();
  type_ = event.fault_type();
  refused_ = false;
  ++engine_.core.counters.page_faults;
  engine_.objects.events.Raise(event.set_type(fw::EventType::kPageFault));
  return true;
}

const char* PageFault::Resume(const fw::PageFaultResume& command) {
  if (command.page_fault_type() != type_) return "page_fault_type is not the event's";
  if (command.wq_number() != queue_) return "wq_number is not the event's";
  Clear();
  refused_ = command.error();
  engine_.scheduler.MarkReady(qp_);
  return nullptr;
}

void PageFault::Clear() {
  if (is_open()) engine_.objects.page_faults.by_token.erase(std::exchange(token_, 0));
  refused_ = false;
}

}  // namespace wick::emu::internal
