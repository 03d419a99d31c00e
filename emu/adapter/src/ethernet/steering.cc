#include "ethernet/steering.h"

namespace wick::emu::internal {
namespace {

// It sets `hash` if the TIR has several queues.
RawReceiveQueue& QueueOf(const Tir& tir, const FrameHeaders& headers, RssHash& hash) {
  if (tir.queue) return *tir.queue;
  hash = HashOf(tir.context, headers);
  return tir.QueueFor(hash);
}

void DeliverToTir(const Tir& tir, SteeredFrame frame, const TransportDomain* sender) {
  if (tir.LetsIn(frame.headers, sender)) QueueOf(tir, frame.headers, frame.hash).Deliver(frame);
}

// Visits each entry that a frame meets. False if it leaves the last table without a match.
template <class Visitor>
WICK_INLINE bool WalkTables(const FlowTable* table, const FlowTable* end,
                            const FrameHeaders& headers, Visitor visit) {
  // Rules that ignore the tables' levels may lead in a circle.
  constexpr int kMaxTablesVisited = 256;
  for (int visited = 0; table != nullptr && table != end && visited < kMaxTablesVisited;
       ++visited) {
    const FlowEntry* entry = table->Match(headers.fields);
    if (entry == nullptr) {
      table = table->miss.get();
      continue;
    }
    const bool forwards = (entry->action & fw::flow_action::kForward) != 0;
    visit(*entry, forwards ? std::span(entry->tirs) : std::span<const Ref<Tir>>());
    table = entry->next_table.get();
    if (!forwards || table == nullptr) return true;
  }
  return false;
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

WICK_APART const FlowEntry* FlowTable::MatchWhole(const fw::HeaderMatch& fields,
                                                  absl::FunctionRef<fw::FlowMatch()> whole) const {
  const auto find = [](const auto& entries, const auto& value) -> const FlowEntry* {
    const auto found = entries.find(value);
    return found != entries.end() ? found->second : nullptr;
  };
  std::optional<fw::FlowMatch> all;
  for (const auto& [first, group] : groups) {
    if (group->is_wide && !all) all = whole();
    const FlowEntry* entry =
        all && group->is_wide
            ? find(group->by_whole_value, fw::WordsOf(fw::Masked(*all, group->whole_mask)))
            : find(group->by_value, fw::Masked(fields, group->mask));
    if (entry != nullptr) return entry;
  }
  return nullptr;
}

bool FlowGroup::HasValue(const fw::FlowMatch& value) const {
  return is_wide ? by_whole_value.contains(fw::WordsOf(value))
                 : by_value.contains(fw::WordsOf(fw::OuterOf(value)));
}

void FlowGroup::List(const FlowEntry& entry) {
  (is_wide ? by_whole_value[fw::WordsOf(entry.value)]
           : by_value[fw::WordsOf(fw::OuterOf(entry.value))]) = &entry;
  table->ForgetRecent();
}

void FlowGroup::Unlist(const FlowEntry& entry) {
  is_wide ? by_whole_value.erase(fw::WordsOf(entry.value))
          : by_value.erase(fw::WordsOf(fw::OuterOf(entry.value)));
  table->ForgetRecent();
}

FlowGroup* FlowTable::GroupOf(u32 index) const {
  auto after = groups.upper_bound(index);
  return after != groups.begin() && (--after)->second->last >= index ? after->second : nullptr;
}

bool Steer(const FlowTable* root, Bytes frame, const FrameHeaders& headers,
           const TransportDomain* sender, const FlowTable* end) {
  u32 tag = 0;
  return WalkTables(root, end, headers,
                    [&](const FlowEntry& entry, std::span<const Ref<Tir>> tirs) {
                      if (entry.tag != 0) tag = entry.tag;
                      for (const Ref<FlowCounter>& counter : entry.counters) {
                        if ((entry.action & fw::flow_action::kCount) == 0) break;
                        counter->Count(frame);
                      }
                      for (const Ref<Tir>& tir : tirs)
                        DeliverToTir(*tir, {frame, headers, tag, {}}, sender);
                    });
}

std::vector<const RawReceiveQueue*> QueuesFor(const FlowTable* root, const FrameHeaders& headers) {
  std::vector<const RawReceiveQueue*> queues;
  WalkTables(root, nullptr, headers,
             [&](const FlowEntry& /*entry*/, std::span<const Ref<Tir>> tirs) {
               RssHash unused{};
               for (const Ref<Tir>& tir : tirs) queues.push_back(&QueueOf(*tir, headers, unused));
             });
  return queues;
}

}  // namespace wick::emu::internal
