// Matches a design's DMA writes and interrupts to the model's. It goes by bytes, since a design may
// cut a write anywhere, or join two.
#pragma once

#include <deque>
#include <list>
#include <map>

#include "difference.h"

namespace wick::emu::internal {

class WriteMatcher {
 public:
  explicit WriteMatcher(const IgnoredFields& ignored) : ignored_(ignored) {}

  // Give it all the model's transactions before the design's first. They must outlive the matcher.
  void Expect(const Transaction& model);
  MaybeDifference Take(const Transaction& design);
  MaybeDifference FindMissing() const;

 private:
  struct Expected {
    const Transaction& model;
    std::vector<bool> has_come = std::vector<bool>(model.bytes.size());
    size_t bytes_left = model.bytes.size();
    // For an entry of a ring: the design's bytes so far. They are compared once the entry is whole.
    std::vector<uint8_t> gathered{};
    // What must be in memory before software can see these contents.
    std::vector<const Expected*> follows{};
    const Expected* previous_slot = nullptr;
    // True until the design has written these contents, which for a CQE may be in another's slot.
    bool is_due = true;
  };
  // A CQ, a queue that completes on it, and whether it is the sending side.
  using Source = std::tuple<uint32_t, uint32_t, bool>;

  static Source SourceOf(uint32_t cq, Bytes cqe);
  void ExpectEntry(Expected& entry);
  MaybeDifference TakeInPage(uint64_t address, Bytes bytes);
  MaybeDifference TakeByte(Expected& expected, size_t offset, uint8_t value);
  MaybeDifference FinishEntry(Expected& slot);
  MaybeDifference TakeInterrupt(const Transaction& design);
  static MaybeDifference CheckOrder(const Expected& later);

  const IgnoredFields& ignored_;
  std::deque<Expected> all_;
  std::map<uint64_t, std::list<Expected*>> by_page_;
  std::map<Source, std::deque<Expected*>> completions_;
  std::list<Expected*> interrupts_;
  // Only Expect uses the rest: the writes that later entries will have to follow.
  std::map<uint32_t, std::vector<const Expected*>> payloads_by_queue_;
  std::vector<const Expected*> since_last_entry_;
  std::map<std::pair<Transaction::Purpose, uint32_t>, const Expected*> last_slots_;
  const Expected* last_entry_ = nullptr;
};

}  // namespace wick::emu::internal
