#include "ethernet/steering.h"

#include "wick/internet.h"

namespace wick::emu::internal {
namespace {

void DeliverToTir(const Tir& tir, SteeredFrame frame, const TransportDomain* sender) {
  const bool is_multicast = wick::internal::IsGroupMac(frame.headers.fields.dmac());
  const u8 needed = is_multicast ? fw::kOwnMulticast : fw::kOwnUnicast;
  if (sender == tir.domain.get() && (tir.context.self_lb_block() & needed) == 0) return;
  if (tir.queue) return tir.queue->Deliver(frame);
  frame.hash = HashOf(tir.context, frame.headers);
  const auto& queues = tir.table->queues;
  queues[frame.hash.value % queues.size()]->Deliver(frame);
}

}  // namespace

const FlowEntry* FlowTable::Match(const fw::HeaderMatch& fields) const {
  if (!recent_ || std::memcmp(recent_->first.data(), fields.w, sizeof(fields.w)) != 0) {
    recent_ = {fw::WordsOf(fields), Search(fields)};
  }
  return recent_->second;
}

WICK_APART const FlowEntry* FlowTable::Search(const fw::HeaderMatch& fields) const {
  for (const auto& [first, group] : groups) {
    const auto found = group->by_value.find(fw::Masked(fields, group->mask));
    if (found != group->by_value.end()) return found->second;
  }
  return nullptr;
}

FlowGroup* FlowTable::GroupOf(u32 index) const {
  auto after = groups.upper_bound(index);
  return after != groups.begin() && (--after)->second->last >= index ? after->second : nullptr;
}

bool Steer(const FlowTable* root, Bytes frame, const FrameHeaders& headers,
           const TransportDomain* sender) {
  // Rules that ignore the tables' levels may lead in a circle.
  constexpr int kMaxTablesVisited = 256;
  u32 tag = 0;
  const FlowTable* table = root;
  for (int visited = 0; table != nullptr && visited < kMaxTablesVisited; ++visited) {
    const FlowEntry* entry = table->Match(headers.fields);
    if (entry == nullptr) {
      table = table->miss.get();
      continue;
    }
    if (entry->tag != 0) tag = entry->tag;
    for (const Ref<FlowCounter>& counter : entry->counters) {
      if ((entry->action & fw::flow_action::kCount) == 0) break;
      ++counter->packets;
      counter->octets += frame.size();
    }
    if ((entry->action & fw::flow_action::kForward) == 0) return true;
    for (const Ref<Tir>& tir : entry->tirs) DeliverToTir(*tir, {frame, headers, tag, {}}, sender);
    table = entry->next_table.get();
    if (table == nullptr) return true;
  }
  return false;
}

}  // namespace wick::emu::internal
