#include "wick/internal/channel/event_queue.h"

#include "wick/driver/internal/barriers.h"
#include "wick/fw/bar.h"
#include "wick/internal/channel/ring_pool.h"

namespace wick::internal {
namespace {

// The adapter detects an overrun by the index that it was last told.
constexpr uint32_t kReportEvery = 128;

}  // namespace

absl::StatusOr<std::unique_ptr<EventQueue>> EventQueue::Create(ControlChannel& channel,
                                                               const DoorbellPage& page,
                                                               uint32_t log_size, uint64_t mask) {
  std::unique_ptr<EventQueue> queue(new EventQueue(page, channel.observer(), 1U << log_size));
  WICK_ASSIGN_OR_RETURN(queue->ring_, channel.AllocateDma(sizeof(fw::Eqe) << log_size));
  const DmaMemory& ring = *queue->ring_;
  std::uninitialized_fill_n(reinterpret_cast<fw::Eqe*>(ring.bytes), queue->size_,
                            fw::Eqe().set_owner(true));
  const auto command =
      fw::CreateEq()
          .set_eqc(fw::EqContext().set_log_eq_size(log_size).set_uar_page(page.index))
          .set_event_bitmask(mask);
  fw::CreateEq::Reply reply;
  WICK_ASSIGN_OR_RETURN(queue->object_,
                        channel.Create(WithList(command, ListBytes(PageList(ring.iova, ring.size))),
                                       fw::AsMutableBytes(reply)));
  queue->number_ = reply.eq_number();
  queue->Ring(fw::uar::kArmEq);
  return queue;
}

void EventQueue::Drain(const std::function<void(const fw::Eqe&)>& handle) {
  const uint32_t before = consumed_;
  for (;;) {
    const uint8_t* slot = ring_->bytes + consumed_ % size_ * sizeof(fw::Eqe);
    const bool owner = LoadOnce<uint32_t>(slot + sizeof(fw::Eqe) - sizeof(uint32_t)) & fw::Be32(1);
    if (owner != ((consumed_ & size_) != 0)) break;
    DmaReadBarrier();  // The rest of the entry is valid only once the owner bit is.
    handle(fw::Load<fw::Eqe>(slot));
    if (++consumed_ % kReportEvery == 0) Ring(fw::uar::kUpdateEq);
  }
  if (consumed_ != before) Ring(fw::uar::kArmEq);
}

void EventQueue::Ring(uint32_t offset) const {
  DmaReadBarrier();  // The adapter may overwrite what this hands back.
  const auto doorbell = fw::EqDoorbell().set_eqn(number_).set_consumer_index(consumed_);
  StoreOnce(page_.page + offset, doorbell.w[0]);
  if (observer_ != nullptr) observer_->OnDoorbell(page_.index, offset, fw::AsBytes(doorbell));
}

}  // namespace wick::internal
