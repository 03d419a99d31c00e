#include "transport/rate_group.h"

namespace wick::emu::internal {
namespace {

constexpr Time kTicketLifetime = 1us;

}  // namespace

RateGroup::RateGroup(Core& core, std::shared_ptr<RateGroup> parent)
    : core_(core),
      parent_(std::move(parent)),
      limit_(core.timers, [this] { root().GiveTicket(); }),
      ticket_timer_(core.timers, [this] { GiveTicket(); }) {
  if (parent_) parent_->children_.push_back(this);
}

RateGroup::~RateGroup() {
  if (parent_) std::erase(parent_->children_, this);
}

void RateGroup::Set(u32 share, u64 bits_per_second) {
  share_ = std::max(share, 1U);
  limit_.set_rate(bits_per_second);
  root().GiveTicket();
}

RateGroup* RateGroup::Pick() {
  RateGroup* leaf = waiting_.empty() ? nullptr : this;
  const RateGroup* least_served = nullptr;
  for (RateGroup* child : children_) {
    if (least_served != nullptr && child->served_ >= least_served->served_) continue;
    if (RateGroup* found = child->Pick()) leaf = found, least_served = child;
  }
  return leaf != nullptr && limit_.MaySend(core_.now) ? leaf : nullptr;
}

void RateGroup::GiveTicket() {
  RateGroup* const leaf = ticket_timer_.armed() ? nullptr : Pick();
  if (leaf == nullptr) return;
  Seat& seat = *leaf->waiting_.front();
  leaf->waiting_.pop_front();
  seat.is_waiting_ = false;
  seat.has_ticket_ = true;
  ticket_timer_.Arm(core_.now + kTicketLifetime);
  seat.resume_();
}

void RateGroup::Seat::Wait() {
  if (!std::exchange(is_waiting_, true)) leaf_->waiting_.push_back(this);
}

bool RateGroup::Seat::TakeTicket() {
  if (!has_ticket_) {
    Wait();
    leaf_->root().GiveTicket();
  }
  return std::exchange(has_ticket_, false);
}

void RateGroup::Seat::Charge(u64 bytes, bool has_more) {
  for (RateGroup* group = leaf_.get(); group != nullptr; group = group->parent_.get()) {
    group->limit_.Charge(group->core_.now, bytes, has_more);
    if (!group->parent_) continue;
    double& front = group->parent_->front_;
    front = std::max(front, group->served_);
    group->served_ = front + static_cast<double>(bytes) / group->share_;
  }
  if (has_more) Wait();
  RateGroup& root = leaf_->root();
  root.ticket_timer_.Cancel();
  root.GiveTicket();
}

}  // namespace wick::emu::internal
