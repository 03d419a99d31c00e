// The tagged buffers of an XRQ, oldest first.
#pragma once

#include <optional>
#include <vector>

#include "wick/fw/tags.h"
#include "wick/internal/wire/vocabulary.h"

namespace wick::emu::internal {

// Software and the adapter each count unexpected messages. While software's count lags, a message
// that it has yet to see may be the one for a new entry. So that entry matches nothing until the
// counts are equal again.
class TagList {
 public:
  struct Entry {
    u64 tag, mask;
    fw::DataSegment buffer;
    u16 index;
  };

  explicit TagList(const fw::XrqContext& context) : context_(context) {}

  // Gives the rule that the request breaks, or null.
  const char* Append(const fw::TagSegment& segment, const fw::DataSegment& buffer);
  // False if a message has taken that entry already.
  bool Remove(u16 index);
  void Synchronize(u16 software_count);
  void CountUnexpected(int change) { context_.set_hw_phase_cnt(context_.hw_phase_cnt() + change); }
  std::optional<Entry> Find(u64 tag) const;

  const fw::XrqContext& context() const { return context_; }

 private:
  void ActivateIfInPhase();

  fw::XrqContext context_;
  std::vector<Entry> entries_;
  size_t active_ = 0;  // So many of the oldest may match.
};

}  // namespace wick::emu::internal
