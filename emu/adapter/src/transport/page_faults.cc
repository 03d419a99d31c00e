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

bool PageFault::Raise(fw::Eqe event, u32 psn) {
  if (is_open()) return true;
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
