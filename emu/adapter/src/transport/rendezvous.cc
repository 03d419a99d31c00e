#include "transport/rendezvous.h"

#include "transport/qp.h"
#include "transport/tag_receiver.h"

namespace wick::emu::internal {

Rendezvous::Rendezvous(std::shared_ptr<OwnMemory> memory) : memory_(std::move(memory)) {
  placement_.ring = PagedBuffer({}, 0, reinterpret_cast<uintptr_t>(ring_.data()));
  placement_.record = reinterpret_cast<uintptr_t>(record_.data());
}

template <class... Segments>
void Rendezvous::Post(const Qp& qp, fw::WqeOpcode opcode, const Segments&... segments) {
  constexpr size_t kBytes = (sizeof(fw::ControlSegment) + ... + sizeof(segments));
  static_assert(kBytes <= fw::kBlockBytes);
  u8* at = ring_[posted_ % kBlocks].data();
  const auto append = [&](const auto& segment) {
    Store(std::exchange(at, at + sizeof(segment)), segment);
  };
  append(fw::ControlSegment().set_opcode(opcode).set_index(posted_).set_qpn(qp.number).set_ds(
      (kBytes + fw::kSegmentBytes - 1) / fw::kSegmentBytes));
  (append(segments), ...);
  record_[fw::kSendRecord] = fw::Be32(++posted_);
}

void Rendezvous::Start(Qp& qp, const Job& job) {
  if (job.source.len() != 0) {
    Post(qp, fw::WqeOpcode::kRead,
         fw::RemoteSegment().set_raddr(job.source.va()).set_rkey(job.source.rkey()),
         fw::DataSegment(job.target.buffer).set_byte_count(job.source.len()));
  }
  Post(qp, fw::WqeOpcode::kTagList);  // Local work waits for the read.
  Post(qp, fw::WqeOpcode::kSend,
       fw::InlineHeader().set_is_inline(true).set_byte_count(sizeof(job.header)),
       fw::TagHeader(job.header).set_protocol(fw::TagProtocol::kFinished));
  qp.requester.OnDoorbell(posted_);
}

void Rendezvous::Add(Qp& qp, const Job& job) {
  jobs_.push_back(job);
  if (jobs_.size() == 1) Start(qp, job);
}

void Rendezvous::OnRead(Qp& qp) {
  const Job done = jobs_.front();
  jobs_.pop_front();
  PushTagCqe(qp, fw::Cqe().set_opcode(fw::CqeOpcode::kSend).set_byte_cnt(done.source.len()),
             fw::TagEvent::kArrived, done.target.index);
  if (!jobs_.empty()) Start(qp, jobs_.front());
}

void Rendezvous::CancelAll(Qp& qp) {
  for (const Job& job : std::exchange(jobs_, {})) {
    PushTagCqe(qp, fw::Cqe().set_opcode(fw::CqeOpcode::kSend), fw::TagEvent::kCanceled,
               job.target.index);
  }
}

}  // namespace wick::emu::internal
