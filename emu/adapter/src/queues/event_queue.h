// Event queues, and the choice of which get an event.
#pragma once

#include "core/core.h"
#include "core/object_table.h"
#include "wick/fw/contexts.h"
#include "wick/fw/cqe.h"

namespace wick::emu::internal {

struct Uar : Object {
  // Which half of each BlueFlame register was rung last, or -1.
  std::array<int8_t, 4> last_half = {-1, -1, -1, -1};
};

class EventQueue : public Object {
 public:
  EventQueue(Core& core, const fw::EqContext& context, u64 mask, PagedBuffer ring, Ref<Uar> uar)
      : core_(core), context_(context), mask_(mask), ring_(std::move(ring)), uar_(std::move(uar)) {}

  void Push(fw::Eqe event);
  void OnDoorbell(const Uar& uar, u32 consumer_index, bool arm);

  u64 mask() const { return mask_; }
  fw::EqContext Query() const;

 private:
  u32 unread() const { return (produced_ - consumed_) & fw::kRingIndexMask; }
  void InterruptIfDue();

  Core& core_;
  fw::EqContext context_;
  u64 mask_;
  PagedBuffer ring_;
  Ref<Uar> uar_;
  u32 produced_ = 0;
  u32 consumed_ = 0;
  bool armed_ = true;
};

class Events {
 public:
  explicit Events(const Numbering& numbering) : queues("EQ", numbering) {}

  EventQueue& Add(std::unique_ptr<EventQueue> queue);
  void Remove(EventQueue& queue);

  bool Wanted(fw::EventType type) const;
  // Goes to each queue whose mask has its type.
  void Raise(const fw::Eqe& event);
  void Raise(fw::EventType type, u32 number) { Raise(fw::Eqe().set_type(type).set_number(number)); }

  ObjectTable<EventQueue> queues;

 private:
  std::vector<EventQueue*> subscribers_;
};

}  // namespace wick::emu::internal
