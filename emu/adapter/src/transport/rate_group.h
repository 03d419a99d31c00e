// A tree that shares a rate out. Each node has a limit, and a share of what its parent gets.
// Senders sit in its leaves, and each of their packets needs a ticket.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "core/core.h"
#include "core/object_table.h"
#include "transport/pacer.h"
#include "wick/fw/scheduling.h"

namespace wick::emu::internal {

class RateGroup {
 public:
  class Seat {
   public:
    // `resume` is called when a sender that was told to wait has its ticket.
    Seat(std::shared_ptr<RateGroup> leaf, std::function<void()> resume)
        : leaf_(std::move(leaf)), resume_(std::move(resume)) {}
    Seat(const Seat&) = delete;
    ~Seat() { std::erase(leaf_->waiting_, this); }

    bool TakeTicket();
    // Must follow a ticket. A sender that has more then waits for its next one.
    void Charge(u64 bytes, bool has_more);

   private:
    friend class RateGroup;
    void Wait();

    std::shared_ptr<RateGroup> leaf_;
    std::function<void()> resume_;
    bool is_waiting_ = false, has_ticket_ = false;
  };

  RateGroup(Core& core, std::shared_ptr<RateGroup> parent);
  RateGroup(const RateGroup&) = delete;
  ~RateGroup();

  // A rate of zero is no limit.
  void Set(u32 share, u64 bits_per_second);

 private:
  RateGroup& root() { return parent_ ? parent_->root() : *this; }
  // The leaf that is next, of those with a sender that no limit holds back.
  RateGroup* Pick();
  void GiveTicket();

  Core& core_;
  const std::shared_ptr<RateGroup> parent_;
  std::vector<RateGroup*> children_;
  std::deque<Seat*> waiting_;
  Pacer limit_;
  u32 share_ = 1;
  // Bytes divided by shares: how far this one has been served, and where the turn of its child that
  // sent last began. A child that has been idle starts from there, and so has saved nothing.
  double served_ = 0, front_ = 0;
  Timer ticket_timer_;  // The root's runs while a ticket is out, in case that is never used.
};

// Its senders keep the group, so it may be destroyed before them.
struct SchedulingElement : Object {
  std::shared_ptr<RateGroup> group;
  Ref<SchedulingElement> parent;
  fw::SchedulingContext context;
};

}  // namespace wick::emu::internal
