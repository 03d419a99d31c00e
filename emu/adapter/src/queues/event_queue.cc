#include "queues/event_queue.h"

namespace wick::emu::internal {

void EventQueue::Push(fw::Eqe event) {
  if (core_.halted()) return;
  const u32 size = 1U << context_.log_eq_size();
  if (unread() >= size && !context_.oi()) {
    core_.Violation({"EQ", number}, "overrun: all %d entries are unread, by its last doorbell",
                    size);
    core_.Halt(fw::HealthSyndrome::kEqOverrun);
    return;
  }
  const u64 address = ring_.AddressOf(produced_ % size * sizeof(event));
  u8* slot = core_.dma.MapToWrite(address);
  if (slot == nullptr) {
    // Without bus mastering the write is merely lost, as after its driver died.
    if (!core_.pci.bus_master()) return;
    core_.Violation({"EQ", number}, "its ring is not mapped for DMA");
    core_.Halt(fw::HealthSyndrome::kEqInError);
    return;
  }
  Dma::Publish(slot, event.set_owner(produced_ & size));
  core_.dma.Wrote(address, {slot, sizeof(event)}, Purpose::kEqe, number);
  ++produced_;
  if (core_.monitor != nullptr) core_.monitor->OnEvent(event);
  InterruptIfDue();
}

void EventQueue::OnDoorbell(const Uar& uar, u32 consumer_index, bool arm) {
  if (&uar != uar_.get()) {
    core_.Violation({"EQ", number}, "rung on UAR %#x, but its own is %#x", uar.number,
                    uar_->number);
    return;
  }
  if (((consumer_index - consumed_) & fw::kRingIndexMask) > unread()) {
    core_.Violation({"EQ", number}, "the consumer index %#x is outside %#x..%#x", consumer_index,
                    consumed_, produced_);
    return;
  }
  consumed_ = consumer_index;
  armed_ |= arm;
  InterruptIfDue();
}

void EventQueue::InterruptIfDue() {
  if (!armed_ || unread() == 0) return;
  armed_ = false;
  core_.pci.Raise(context_.intr());
}

fw::EqContext EventQueue::Query() const {
  return fw::EqContext(context_).set_consumer_counter(consumed_).set_producer_counter(produced_);
}

EventQueue& Events::Add(std::unique_ptr<EventQueue> queue) {
  EventQueue& added = queues.Add(std::move(queue));
  if (added.mask() != 0) subscribers_.push_back(&added);
  return added;
}

void Events::Remove(EventQueue& queue) {
  std::erase(subscribers_, &queue);
  queues.Remove(queue.number);
}

bool Events::Wanted(fw::EventType type) const {
  return std::ranges::any_of(
      subscribers_, [&](const EventQueue* queue) { return queue->mask() & EventBit(type); });
}

void Events::Raise(const fw::Eqe& event) {
  for (EventQueue* queue : subscribers_) {
    if (queue->mask() & EventBit(event.type())) queue->Push(event);
  }
}

}  // namespace wick::emu::internal
