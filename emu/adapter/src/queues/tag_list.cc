#include "queues/tag_list.h"

#include <algorithm>
#include <utility>

namespace wick::emu::internal {

const char* TagList::Append(const fw::TagSegment& segment, const fw::DataSegment& buffer) {
  const u16 index = context_.append_next_index();
  if (segment.index() >> context_.log_matching_list_sz() != 0)
    return "its index is outside the tag list";
  if (std::ranges::count(entries_, index, &Entry::index) != 0)
    return "the tag list's next entry is in use";
  entries_.push_back({segment.append_tag(), segment.append_mask(), buffer, index});
  context_.set_append_next_index(segment.index());
  ActivateIfInPhase();
  return nullptr;
}

bool TagList::Remove(u16 index) {
  const auto found = std::ranges::find(entries_, index, &Entry::index);
  if (found == entries_.end()) return false;
  if (std::cmp_less(found - entries_.begin(), active_)) --active_;
  entries_.erase(found);
  return true;
}

void TagList::Synchronize(u16 software_count) {
  context_.set_sw_phase_cnt(software_count);
  ActivateIfInPhase();
}

void TagList::ActivateIfInPhase() {
  if (context_.sw_phase_cnt() == context_.hw_phase_cnt()) active_ = entries_.size();
}

std::optional<TagList::Entry> TagList::Find(u64 tag) const {
  for (const Entry& entry : std::span(entries_).first(active_)) {
    if (((entry.tag ^ tag) & entry.mask) == 0) return entry;
  }
  return std::nullopt;
}

}  // namespace wick::emu::internal
