#include "write_matcher.h"

#include "entries.h"
#include "wick/fw/bar.h"
#include "wick/fw/decode.h"

namespace wick::emu::internal {
namespace {

bool IsEntry(const Transaction& model) {
  using enum Transaction::Purpose;
  return (model.purpose == kCqe || model.purpose == kEqe || model.purpose == kCommand) &&
         model.bytes.size() == sizeof(fw::Cqe);
}

// Whether it announces data in memory. A completed send or write announces none.
bool AnnouncesPayload(const fw::Cqe& cqe) {
  using enum fw::WqeOpcode;
  constexpr std::array kOutgoing = {kNop,   kSend,          kSendImmediate, kSendInvalidate,
                                    kWrite, kWriteImmediate};
  return cqe.opcode() < fw::CqeOpcode::kRequestError &&
         (cqe.opcode() != fw::CqeOpcode::kRequest ||
          std::ranges::count(kOutgoing, cqe.wqe_opcode()) == 0);
}

}  // namespace

WriteMatcher::Source WriteMatcher::SourceOf(uint32_t cq, Bytes bytes) {
  const auto cqe = fw::Load<fw::Cqe>(bytes.data());
  return {cq, cqe.qpn(),
          cqe.opcode() == fw::CqeOpcode::kRequest || cqe.opcode() == fw::CqeOpcode::kRequestError};
}

void WriteMatcher::Expect(const Transaction& model) {
  if (model.bytes.empty()) return;
  Expected& expected = all_.emplace_back(Expected{model});
  if (model.kind == Transaction::Kind::kInterrupt) {
    if (last_entry_ != nullptr) expected.follows = {last_entry_};
    return interrupts_.push_back(&expected);
  }
  const uint64_t last_page = (model.address + model.bytes.size() - 1) / fw::kPageSize;
  for (uint64_t page = model.address / fw::kPageSize; page <= last_page; ++page)
    by_page_[page].push_back(&expected);
  if (IsEntry(model)) return ExpectEntry(expected);
  since_last_entry_.push_back(&expected);
  if (model.purpose == Transaction::Purpose::kPayload)
    payloads_by_queue_[model.queue].push_back(&expected);
}

void WriteMatcher::ExpectEntry(Expected& entry) {
  using enum Transaction::Purpose;
  const Transaction& model = entry.model;
  entry.gathered.resize(model.bytes.size());
  const auto before = std::exchange(since_last_entry_, {});
  const auto follow_those_before = [&](Transaction::Purpose purpose) {
    std::ranges::copy_if(before, std::back_inserter(entry.follows),
                         [&](const Expected* each) { return each->model.purpose == purpose; });
  };
  if (model.purpose == kCommand) {
    follow_those_before(kMailbox);
  } else {
    entry.previous_slot = std::exchange(last_slots_[{model.purpose, model.queue}], &entry);
  }
  if (model.purpose == kEqe) {
    const fw::EventType type = fw::Load<fw::Eqe>(model.bytes.data()).type();
    const bool tells_of_entry =
        type == fw::EventType::kCompletion || type == fw::EventType::kCommandDone;
    if (tells_of_entry && last_entry_ != nullptr) entry.follows = {last_entry_};
  } else if (model.purpose == kCqe) {
    const auto cqe = fw::Load<fw::Cqe>(model.bytes.data());
    if (cqe.l2_ok()) {
      follow_those_before(kPayload);  // A frame's CQE does not name its queue.
    } else if (AnnouncesPayload(cqe)) {
      entry.follows = std::exchange(payloads_by_queue_[cqe.qpn()], {});
    }
    follow_those_before(kMiniCqes);
    completions_[SourceOf(model.queue, model.bytes)].push_back(&entry);
  }
  last_entry_ = &entry;
}

MaybeDifference WriteMatcher::Take(const Transaction& design) {
  if (design.kind == Transaction::Kind::kInterrupt) return TakeInterrupt(design);
  for (size_t done = 0, size = 0; done < design.bytes.size(); done += size) {
    const uint64_t address = design.address + done;
    size = std::min(design.bytes.size() - done, fw::kPageSize - address % fw::kPageSize);
    if (MaybeDifference found = TakeInPage(address, design.bytes.subspan(done, size))) return found;
  }
  return std::nullopt;
}

// Each byte belongs to the model's oldest write of that address which has not had it yet.
MaybeDifference WriteMatcher::TakeInPage(uint64_t address, Bytes bytes) {
  std::list<Expected*>& open = by_page_[address / fw::kPageSize];
  std::vector<Expected*> owners(bytes.size());
  size_t unowned = bytes.size();
  for (auto each = open.begin(); each != open.end() && unowned != 0;) {
    Expected& expected = **each;
    each = expected.bytes_left == 0 ? open.erase(each) : std::next(each);
    const uint64_t start = expected.model.address;
    const uint64_t end = std::min(address + bytes.size(), start + expected.model.bytes.size());
    for (uint64_t at = std::max(address, start); at < end; ++at) {
      if (owners[at - address] != nullptr || expected.has_come[at - start]) continue;
      owners[at - address] = &expected;
      --unowned;
    }
  }
  // A write lands in the order of its addresses.
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (owners[i] == nullptr) {
      return Difference{"address",
                        absl::StrFormat("the model makes no such write to %#x", address + i)};
    }
    if (MaybeDifference found =
            TakeByte(*owners[i], address + i - owners[i]->model.address, bytes[i]))
      return found;
  }
  return std::nullopt;
}

MaybeDifference WriteMatcher::TakeByte(Expected& expected, size_t offset, uint8_t value) {
  const Transaction& model = expected.model;
  expected.has_come[offset] = true;
  --expected.bytes_left;
  if (!IsEntry(model)) {
    expected.is_due = expected.bytes_left != 0;
    if (value == model.bytes[offset] || ignored_.contains(ToString(model.purpose)))
      return std::nullopt;
    return WrongValue(ToString(model.purpose), value, model.bytes[offset],
                      absl::StrFormat(" at %#x", model.address + offset));
  }
  expected.gathered[offset] = value;
  if (offset + 1 < model.bytes.size()) return std::nullopt;
  if (expected.bytes_left == 0) return FinishEntry(expected);
  return Difference{
      "order", absl::StrFormat("the owner bit of the %s at %#x came before %d of its other bytes",
                               ToString(model.purpose), model.address, expected.bytes_left)};
}

MaybeDifference WriteMatcher::FinishEntry(Expected& slot) {
  const Transaction& model = slot.model;
  if (slot.previous_slot != nullptr && slot.previous_slot->bytes_left != 0) {
    return Difference{"order", absl::StrFormat("the %s at %#x came before the one at %#x",
                                               ToString(model.purpose), model.address,
                                               slot.previous_slot->model.address)};
  }
  Expected* contents = &slot;
  auto wanted = fw::Load<fw::Cqe>(model.bytes.data());
  if (model.purpose == Transaction::Purpose::kCqe) {
    // Queues that share a CQ take their turns in any order. Only the owner bit goes with the slot.
    std::deque<Expected*>* source = &completions_[SourceOf(model.queue, slot.gathered)];
    if (source->empty()) source = &completions_[SourceOf(model.queue, model.bytes)];
    if (!source->empty()) {
      contents = source->front();
      source->pop_front();
    }
    wanted = fw::Load<fw::Cqe>(contents->model.bytes.data()).set_owner(wanted.owner());
  }
  contents->is_due = false;
  if (MaybeDifference found =
          CompareEntries(model.purpose, slot.gathered, fw::AsBytes(wanted), ignored_))
    return found;
  return CheckOrder(*contents);
}

MaybeDifference WriteMatcher::TakeInterrupt(const Transaction& design) {
  if (interrupts_.empty()) return Difference{"interrupt", "the model has no further interrupt"};
  // Each vector has an order of its own.
  const auto found = std::ranges::find_if(interrupts_, [&](const Expected* each) {
    return each->model.address == design.address &&
           std::ranges::equal(each->model.bytes, design.bytes);
  });
  if (found == interrupts_.end()) {
    const Transaction& model = interrupts_.front()->model;
    return model.address != design.address
               ? WrongValue("interrupt.address", design.address, model.address)
               : WrongValue("interrupt.data", fw::Peek<uint32_t>(design.bytes),
                            fw::Peek<uint32_t>(model.bytes));
  }
  Expected& interrupt = **found;
  interrupts_.erase(found);
  interrupt.is_due = false;
  return CheckOrder(interrupt);
}

MaybeDifference WriteMatcher::CheckOrder(const Expected& later) {
  for (const Expected* earlier : later.follows) {
    if (!earlier->is_due) continue;
    return Difference{"order", absl::StrFormat("the model's %s must not pass its %s",
                                               later.model.ToString(), earlier->model.ToString())};
  }
  return std::nullopt;
}

MaybeDifference WriteMatcher::FindMissing() const {
  const auto due = std::ranges::find_if(all_, &Expected::is_due);
  return due != all_.end() ? MaybeDifference(Missing(due->model)) : std::nullopt;
}

}  // namespace wick::emu::internal
