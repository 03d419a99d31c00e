#include "queues/completion_queue.h"

#include "wick/fw/capabilities.h"
#include "wick/fw/commands.h"

namespace wick::emu::internal {
namespace {

constexpr u8 kStatusOverflow = 0x9, kStatusWriteFailed = 0xa;
constexpr size_t kShortestRun = 3, kMinisPerEntry = sizeof(fw::Cqe) / sizeof(fw::MiniCqe);

// Only the CQE of a received Ethernet frame has this flag.
bool IsOfFrame(const fw::Cqe& cqe) { return cqe.l2_ok(); }

// Whether software can rebuild `next` from its mini CQE and the completion before it. A frame's
// mini CQE holds either its hash or its checksum, and the other is lost.
bool MayFollow(fw::Cqe last, const fw::Cqe& next) {
  if (last.opcode() == fw::CqeOpcode::kRequest) {
    last.set_wqe_counter(next.wqe_counter()).set_wqe_opcode(next.wqe_opcode());
  } else if (IsOfFrame(last)) {
    last.set_wqe_counter(last.wqe_counter() + std::max<u16>(last.strides(), 1))
        .set_rss_hash(next.rss_hash())
        .set_checksum(next.checksum());
  } else {
    last.set_wqe_counter(last.wqe_counter() + 1);
  }
  // Word by word, since memcmp's wider loads would wait for the stores above.
  return std::ranges::equal(last.set_byte_cnt(next.byte_cnt()).w, next.w, std::equal_to<u32>());
}

fw::MiniCqe MiniOf(const fw::Cqe& cqe, fw::MiniCqeFormat format) {
  auto mini = fw::MiniCqe().set_byte_cnt(cqe.byte_cnt());
  if (cqe.opcode() == fw::CqeOpcode::kRequest) {
    return mini.set_wqe_counter(cqe.wqe_counter()).set_wqe_opcode(cqe.wqe_opcode());
  }
  if (format == fw::MiniCqeFormat::kHash) return mini.set_rss_hash(cqe.rss_hash());
  if (format == fw::MiniCqeFormat::kChecksumAndStride) mini.set_stride(cqe.wqe_counter());
  return mini.set_checksum(cqe.checksum());
}

}  // namespace

CompletionQueue::CompletionQueue(Core& core, Events& events, const fw::CqContext& context,
                                 Placement placement, Ref<EventQueue> eq, Ref<Uar> uar,
                                 std::function<void(CompletionQueue&)> on_run)
    : core_(core),
      placement_(std::move(placement)),
      size_(1U << context.log_cq_size()),
      room_(context.cqe_comp_en() || core.monitor != nullptr ? 0 : size_),
      entry_bytes_(fw::CqeBytes(context.cqe_sz())),
      events_(events),
      context_(context),
      eq_(std::move(eq)),
      uar_(std::move(uar)),
      moderation_(core.timers, [this] { Notify(); }),
      repetition_(core.timers, [this] { RepeatIfUnpolled(); }),
      on_run_(std::move(on_run)) {}

void CompletionQueue::ChooseClock(u8 asked, u8 offered) {
  const bool is_real_time = offered == fw::kOffersRealTime ||
                            (offered == fw::kOffersBothClocks && asked != fw::kStampInTicks);
  clock_ = is_real_time ? &core_.RealTime() : &core_.ClockTicks();
  if (is_real_time) room_ = 0;
}

// A consumer index has 24 bits, but DPDK counts in 16 and silicon takes that for no overrun. So
// only the low 16 bits are compared, or as many as a larger ring needs.
u32 CompletionQueue::Widen(u32 consumer_index) const {
  return produced_ - ((produced_ - consumer_index) & (0xffff | (2 * size_ - 1)));
}

u32 CompletionQueue::Unpolled() {
  if (u32 record = 0; core_.dma.ReadRecord(placement_.record, record)) consumed_ = Widen(record);
  return (produced_ - consumed_) & fw::kRingIndexMask;
}

// A run stops at the end of the ring. DPDK's vector receive path relies on that: it walks a run's
// entries and buffers with no wrap-around.
bool CompletionQueue::IsRunFull() const {
  return run_.size() >= longest_run || ((produced_ + run_.size()) & (size_ - 1)) == 0;
}

bool CompletionQueue::PushSlowly(fw::Cqe cqe, Bytes scattered) {
  if (core_.monitor != nullptr) core_.monitor->BeforeCompletion(cqe);
  if (!context_.cqe_comp_en()) return WriteOrFail(cqe, scattered);
  const bool is_plain =
      scattered.empty() && cqe.opcode() < fw::CqeOpcode::kRequestError && !cqe.solicited();
  if (!run_.empty() && (!is_plain || IsRunFull() || !MayFollow(run_.back(), cqe))) EndRun();
  if (!is_plain || context_.status() != 0) return WriteOrFail(cqe, scattered);
  if (run_.empty()) on_run_(*this);
  run_.push_back(cqe);
  return true;
}

bool CompletionQueue::WriteOrFail(fw::Cqe cqe, Bytes scattered) {
  u8* slot = SlotOrFail();
  if (slot == nullptr) return false;
  Write(slot, cqe, scattered, *clock_);
  if (cqe.format() == fw::CqeFormat::kInline64) {
    core_.dma.Wrote(AddressOf(produced_ - 1) - sizeof(cqe), {slot - sizeof(cqe), scattered.size()},
                    Purpose::kPayload, cqe.qpn());
  }
  Wrote(produced_ - 1, slot);
  NotifyIfArmed();
  if (core_.monitor != nullptr) core_.monitor->AfterCompletion(number, cqe);
  return true;
}

void CompletionQueue::EndRun() {
  const auto count = static_cast<u32>(run_.size());
  bool compresses = count >= kShortestRun && context_.status() == 0 &&
                    (context_.oi() || Unpolled() + count <= size_);
  for (u32 i = 0; compresses && i < count; ++i) compresses = Slot(produced_ + i) != nullptr;
  if (compresses) {
    for (const fw::Cqe& cqe : run_) {
      if (core_.monitor != nullptr) core_.monitor->AfterCompletion(number, cqe);
    }
    WriteCompressed();
  } else {
    for (const fw::Cqe& cqe : run_) WriteOrFail(cqe, {});
  }
  run_.clear();
}

// Writes a run as a title and arrays of mini CQEs. The run's other entries are left as they were,
// and software must mend their owner bits.
void CompletionQueue::WriteCompressed() {
  const auto count = static_cast<u32>(run_.size());
  for (u32 first = 0; first < count; first += kMinisPerEntry) {
    std::array<fw::MiniCqe, kMinisPerEntry> minis{};
    for (u32 i = 0; i < kMinisPerEntry && first + i < count; ++i) {
      minis[i] = MiniOf(run_[first + i], context_.mini_cqe_res_format());
    }
    const u32 index = produced_ + std::max(first, 1U);
    u8* const slot = Slot(index);
    Store(slot, minis);
    Wrote(index, slot, Purpose::kMiniCqes);
  }
  u8* const title = Slot(produced_);
  Dma::Publish(title, run_[0]
                          .set_format(fw::CqeFormat::kCompressed)
                          .set_byte_cnt(count)
                          .set_timestamp(*clock_)
                          .set_owner(produced_ & size_));
  Wrote(produced_, title);
  produced_ += count;
  core_.counters.compressed_completions += count;
  NotifyIfArmed();
}

u8* CompletionQueue::SlotOrFail() {
  if (context_.status() != 0) return nullptr;
  if (Unpolled() >= size_ && !context_.oi()) {
    Fail(fw::CqError::kOverrun, "overrun: every entry is unpolled, by its doorbell record");
    return nullptr;
  }
  u8* slot = Slot(produced_);
  if (slot == nullptr) Fail(fw::CqError::kAccess, "its ring is not mapped for DMA");
  return slot;
}

void CompletionQueue::Scatter(Bytes payload, u8* slot, fw::Cqe& cqe) {
  const bool small = payload.size() <= sizeof(cqe) / 2 && cqe.format() == fw::CqeFormat::kPlain;
  cqe.set_format(small ? fw::CqeFormat::kInline32 : fw::CqeFormat::kInline64);
  std::memcpy(small ? fw::AsMutableBytes(cqe).data() : slot - sizeof(cqe), payload.data(),
              payload.size());
}

void CompletionQueue::Fail(fw::CqError error, const char* rule) {
  room_ = 0;
  context_.set_status(error == fw::CqError::kOverrun ? kStatusOverflow : kStatusWriteFailed);
  core_.Emit(core_.Overrun(), {"CQ", number}, rule);
  events_.Raise(
      fw::Eqe().set_type(fw::EventType::kCqError).set_failed_cqn(number).set_cq_error(error));
}

// Whether the doorbell came before its arm record was written. Outside strict mode the record may
// be that of a later arming, since a doorbell may be slow.
bool CompletionQueue::IsAheadOfRecord(const fw::CqDoorbell& doorbell) {
  u32 word = 0;
  if (!core_.dma.ReadRecord(placement_.record + 4, word)) return true;
  const fw::CqDoorbell record = {{fw::Be32(word)}};
  if (core_.strict()) return record.w[0] != doorbell.w[0];
  const bool has_older_index = ((record.consumer_index() - doorbell.consumer_index()) &
                                fw::kRingIndexMask) > fw::kRingIndexMask / 2;
  return has_older_index || ((doorbell.sequence() - record.sequence()) & 3) == 1;
}

void CompletionQueue::OnDoorbell(const Uar& uar, const fw::CqDoorbell& doorbell) {
  if (&uar != uar_.get()) {
    core_.Violation({"CQ", number}, "armed on UAR %#x, but its own is %#x", uar.number,
                    uar_->number);
    return;
  }
  if (core_.checks() && IsAheadOfRecord(doorbell)) {
    core_.Violation({"CQ", number}, "armed before its arm record was written");
  }
  // An arming with the sequence number of the last event means that software has yet to see that
  // event.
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
  armed_at_ = Widen(doorbell.consumer_index());
  const Time delay = core_.config.repeated_event_delay;
  if (delay != Time::zero() && notified_up_to_ == produced_ && produced_ - armed_at_ == 1) {
    armed_at_ = produced_;
    if (!repetition_.armed()) repetition_.Arm(core_.now + delay);
  }
  NotifyIfDue();
}

void CompletionQueue::RepeatIfUnpolled() {
  armed_at_ = produced_ - Unpolled();
  NotifyIfDue();
}

void CompletionQueue::NotifyIfDue() {
  const u32 fresh = (produced_ - armed_at_) & fw::kRingIndexMask;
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
  repetition_.Cancel();
  notified_up_to_ = produced_;
  armed_ = Armed::kNo;
  sequence_fired_ = true;
  eq_->Push(fw::Eqe().set_type(fw::EventType::kCompletion).set_number(number));
}

void CompletionQueue::Moderate(const fw::CqContext& context, u32 select) {
  if (select & fw::kSelectCqPeriod) context_.set_cq_period(context.cq_period());
  if (select & fw::kSelectCqCount) context_.set_cq_max_count(context.cq_max_count());
  if (select & fw::kSelectCqOverrun) context_.set_oi(context.oi());
}

bool CompletionQueue::Resize(const fw::CqContext& context, Placement placement) {
  const u32 new_size = 1U << context.log_cq_size();
  if (Unpolled() >= std::min(size_, new_size)) return false;
  // Software moves the entries that precede this marker to the new ring.
  u8* slot = SlotOrFail();
  if (slot == nullptr) return false;
  Dma::Publish(slot, fw::Cqe().set_opcode(fw::CqeOpcode::kResize).set_owner(produced_ & size_));
  Wrote(produced_++, slot);
  placement_.ring = std::move(placement.ring);
  placement_.ring_umem = std::move(placement.ring_umem);
  size_ = new_size;
  room_ = room_ == 0 ? 0 : size_;
  context_.set_log_cq_size(context.log_cq_size()).set_log_page_size(context.log_page_size());
  return true;
}

fw::CqContext CompletionQueue::Query() {
  Unpolled();
  return fw::CqContext(context_)
      .set_consumer_counter(consumed_ & fw::kRingIndexMask)
      .set_producer_counter(produced_ & fw::kRingIndexMask);
}

}  // namespace wick::emu::internal
