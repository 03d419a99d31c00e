#include "queues/completion_queue.h"

#include "wick/fw/commands.h"

namespace wick::emu::internal {
namespace {

constexpr u8 kStatusOverflow = 0x9, kStatusWriteFailed = 0xa;

}  // namespace

CompletionQueue::CompletionQueue(Core& core, Events& events, const fw::CqContext& context,
                                 Placement placement, Ref<EventQueue> eq, Ref<Uar> uar)
    : core_(core),
      placement_(std::move(placement)),
      size_(1U << context.log_cq_size()),
      room_(size_),
      entry_bytes_(context.cqe_sz() == 0 ? 64 : 128),
      events_(events),
      context_(context),
      eq_(std::move(eq)),
      uar_(std::move(uar)),
      moderation_(core.timers, [this] { Notify(); }) {}

u32 CompletionQueue::Unpolled() {
  if (u32 record = 0; core_.dma.ReadRecord(placement_.record, record)) consumed_ = record;
  return (produced_ - consumed_) & kIndexMask;
}

u8* CompletionQueue::SlotOrFail() {
  if (room_ == 0) return nullptr;
  if (Unpolled() >= size_ && !context_.oi()) {
    Fail(fw::CqError::kOverrun, "overrun: every entry is unpolled, by its doorbell record");
    return nullptr;
  }
  u8* slot = Slot();
  if (slot == nullptr) Fail(fw::CqError::kAccess, "its ring is not mapped for DMA");
  return slot;
}

void CompletionQueue::Scatter(Bytes payload, u8* slot, fw::Cqe& cqe) {
  const bool small = payload.size() <= sizeof(cqe) / 2;
  cqe.set_format(small ? fw::CqeFormat::kInline32 : fw::CqeFormat::kInline64);
  std::memcpy(small ? fw::AsMutableBytes(cqe).data() : slot - sizeof(cqe), payload.data(),
              payload.size());
}

void CompletionQueue::Fail(fw::CqError error, const char* rule) {
  room_ = 0;
  context_.set_status(error == fw::CqError::kOverrun ? kStatusOverflow : kStatusWriteFailed);
  core_.Emit(Report::Kind::kFailedWork, {"CQ", number}, rule);
  events_.Raise(
      fw::Eqe().set_type(fw::EventType::kCqError).set_failed_cqn(number).set_cq_error(error));
}

void CompletionQueue::OnDoorbell(const Uar& uar, const fw::CqDoorbell& doorbell) {
  if (&uar != uar_.get()) {
    core_.Violation({"CQ", number}, "armed on UAR %#x, but its own is %#x", uar.number,
                    uar_->number);
    return;
  }
  u32 record = 0;
  if (core_.strict() &&
      (!core_.dma.ReadRecord(placement_.record + 4, record) || record != fw::Be32(doorbell.w[0]))) {
    core_.Violation({"CQ", number}, "armed before its arm record was written");
  }
  // The same sequence number again means that software has yet to see the event for it.
  if (sequence_fired_ && doorbell.sequence() == sequence_) {
    if (core_.strict()) {
      core_.Violation({"CQ", number}, "armed with sequence number %d, which has fired already",
                      sequence_);
    }
    return;
  }
  sequence_ = doorbell.sequence();
  sequence_fired_ = false;
  armed_ = std::max(armed_, doorbell.solicited_only() ? Armed::kSolicited : Armed::kAny);
  armed_at_ = doorbell.consumer_index();
  NotifyIfDue();
}

void CompletionQueue::NotifyIfDue() {
  const u32 fresh = (produced_ - armed_at_) & kIndexMask;
  const bool solicited = produced_ - solicited_up_to_ < fresh;
  if (fresh == 0 || (armed_ == Armed::kSolicited && !solicited)) return;
  if (context_.cq_period() == 0 || fresh >= context_.cq_max_count()) {
    Notify();
  } else if (!moderation_.armed()) {
    moderation_.Arm(core_.now + std::chrono::microseconds(context_.cq_period()));
  }
}

void CompletionQueue::Notify() {
  moderation_.Cancel();
  armed_ = Armed::kNo;
  sequence_fired_ = true;
  eq_->Push(fw::Eqe().set_type(fw::EventType::kCompletion).set_number(number));
}

void CompletionQueue::Moderate(const fw::CqContext& context, u32 select) {
  if (select & fw::kSelectCqPeriod) context_.set_cq_period(context.cq_period());
  if (select & fw::kSelectCqCount) context_.set_cq_max_count(context.cq_max_count());
  if (select & fw::kSelectCqOverrun) context_.set_oi(context.oi());
}

bool CompletionQueue::Resize(const fw::CqContext& context, PagedBuffer ring) {
  const u32 new_size = 1U << context.log_cq_size();
  if (Unpolled() >= std::min(size_, new_size)) return false;
  // Software moves the entries that precede this marker to the new ring.
  u8* slot = SlotOrFail();
  if (slot == nullptr) return false;
  Dma::Publish(slot, fw::Cqe().set_opcode(fw::CqeOpcode::kResize).set_owner(produced_ & size_));
  ++produced_;
  placement_.ring = std::move(ring);
  size_ = room_ = new_size;
  context_.set_log_cq_size(context.log_cq_size()).set_log_page_size(context.log_page_size());
  return true;
}

fw::CqContext CompletionQueue::Query() {
  Unpolled();
  return fw::CqContext(context_).set_consumer_counter(consumed_).set_producer_counter(produced_);
}

}  // namespace wick::emu::internal
