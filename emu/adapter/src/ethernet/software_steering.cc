#include "ethernet/software_steering.h"

#include <isa-l/crc.h>

#include "ethernet/nic.h"
#include "ethernet/steering_addresses.h"
#include "ethernet/steering_entries.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

template <class... Args>
absl::Status BadEntry(const absl::FormatSpec<Args...>& rule, const Args&... args) {
  return absl::InvalidArgumentError(absl::StrFormat(rule, args...));
}

// The words in which actions find fields. A run of words holds a run of fields.
constexpr struct {
  u8 word, low_bit;
  fw::HeaderField field;
  u8 words = 1;
} kFieldsInWords[] = {{0x00, 0, fw::HeaderField::kDestinationMacHigh},
                      {0x01, 16, fw::HeaderField::kDestinationMacLow},
                      {0x01, 0, fw::HeaderField::kEthertype},
                      {0x02, 0, fw::HeaderField::kVlanTci},
                      {0x08, 0, fw::HeaderField::kSourceMacHigh},
                      {0x09, 16, fw::HeaderField::kSourceMacLow},
                      {0x0e, 18, fw::HeaderField::kDscp},
                      {0x0e, 16, fw::HeaderField::kEcn},
                      {0x0e, 8, fw::HeaderField::kTtl},
                      {0x18, 16, fw::HeaderField::kTcpSourcePort},
                      {0x18, 0, fw::HeaderField::kTcpDestinationPort},
                      {0x19, 16, fw::HeaderField::kTcpFlags},
                      {0x40, 0, fw::HeaderField::kSourceIpv4, 2},
                      {0x44, 0, fw::HeaderField::kDestinationIpv6, 4},
                      {0x4c, 0, fw::HeaderField::kSourceIpv6, 4},
                      {0x5e, 0, fw::HeaderField::kTcpSequence},
                      {0x5f, 0, fw::HeaderField::kTcpAcknowledgement},
                      {0x7b, 0, fw::HeaderField::kRegisterB},
                      {0x7c, 0, fw::HeaderField::kRegisterA},
                      {0x8c, 0, fw::FieldAfter(fw::HeaderField::kRegisterC0, 4), 2},
                      {0x8e, 0, fw::FieldAfter(fw::HeaderField::kRegisterC0, 2), 2},
                      {0x90, 0, fw::HeaderField::kRegisterC0, 2}};

absl::StatusOr<FieldChange::Part> PartOfWord(u32 word, u32 shift, u32 length) {
  for (const auto& each : kFieldsInWords) {
    const u32 place = word - each.word, offset = shift - kShiftOfWord - each.low_bit;
    const u32 width = WidthOf(each.field);
    if (place < each.words && offset < width && length <= width - offset) {
      return FieldChange::Part{fw::FieldAfter(each.field, place), offset};
    }
  }
  return BadEntry("no field has %d bits at shift %d of word %#x", length, shift, word);
}

absl::StatusOr<Bytes> ReadSteeringMemory(DeviceMemory& memory, const SteeringRange& range,
                                         u64 address, u32 size) {
  const DeviceMemoryBlock* block =
      range.Holds(address, size) ? memory.Find(address, size) : nullptr;
  if (block == nullptr)
    return BadEntry("no steering memory of its kind is allocated at %#x", address);
  return Bytes(block->bytes + (address - block->start), size);
}

// Runs the actions of one entry.
class ActionRunner {
 public:
  ActionRunner(DeviceMemory& memory, const Nic& nic, Transit& frame)
      : memory_(memory), nic_(nic), frame_(frame) {}

  absl::Status Run(Bytes actions, bool is_list);
  // Whether the frame had every header that the actions named.
  bool fits() const { return fits_; }

 private:
  absl::Status RunOne(const ActionWords& words, bool is_list);
  absl::Status ChangeField(const ActionWords& words);
  absl::Status Remove(const ActionWords& words);
  absl::Status Insert(const ActionWords& words);
  absl::StatusOr<u32> Find(u8 place);

  DeviceMemory& memory_;
  const Nic& nic_;
  Transit& frame_;
  bool fits_ = true;
};

absl::Status ActionRunner::Run(Bytes actions, bool is_list) {
  using enum EntryAction;
  while (!actions.empty() && fits_) {
    ActionWords words;
    std::memcpy(words.w, actions.data(), std::min(actions.size(), sizeof(words)));
    const EntryAction action = words.action();
    const bool is_double =
        (action >= kCopy && action <= kAdd) || action == kInsertInline || action == kInsertReformat;
    const size_t size = is_double ? sizeof(words) : sizeof(u32);
    if (size > actions.size()) return BadEntry("its last action is cut short");
    WICK_RETURN_IF_ERROR(RunOne(words, is_list));
    actions = actions.subspan(size);
  }
  return absl::OkStatus();
}

absl::Status ActionRunner::RunOne(const ActionWords& words, bool is_list) {
  switch (words.action()) {
    case EntryAction::kNothing: return absl::OkStatus();
    case EntryAction::kTag: frame_.notes.tag = words.flow_tag(); return absl::OkStatus();
    case EntryAction::kCopy:
    case EntryAction::kSet:
    case EntryAction::kAdd: return ChangeField(words);
    case EntryAction::kRemoveBytes:
    case EntryAction::kRemoveHeaders: return Remove(words);
    case EntryAction::kInsertInline:
    case EntryAction::kInsertReformat: return Insert(words);
    case EntryAction::kRunList: {
      if (is_list) return BadEntry("a list of actions names another");
      const u64 address = kActionRange.start + (u64{words.list_index()} << kLogEntryBytes);
      WICK_ASSIGN_OR_RETURN(
          const Bytes list,
          ReadSteeringMemory(memory_, kActionRange, address, words.list_length() * sizeof(words)));
      return Run(list, /*is_list=*/true);
    }
  }
  return BadEntry("action %#x is not offered", static_cast<int>(words.action()));
}

absl::Status ActionRunner::ChangeField(const ActionWords& words) {
  FieldChange change = {
      words.action() == EntryAction::kAdd ? fw::ChangeType::kAdd : fw::ChangeType::kSet,
      {},
      words.length(),
      words.data()};
  WICK_ASSIGN_OR_RETURN(change.target,
                        PartOfWord(words.target_word(), words.target_shift(), change.length));
  if (words.action() == EntryAction::kCopy) {
    change.type = fw::ChangeType::kCopy;
    WICK_ASSIGN_OR_RETURN(change.source,
                          PartOfWord(words.source_word(), words.source_shift(), change.length));
  }
  Rewrite(frame_, change);
  return absl::OkStatus();
}

absl::StatusOr<u32> ActionRunner::Find(u8 place) {
  using enum Transit::Anchor;
  constexpr std::pair<u8, Transit::Anchor> kAnchors[] = {{anchor::kStart, kStart},
                                                         {anchor::kNetwork, kNetwork},
                                                         {anchor::kInnerLink, kInnerLink},
                                                         {anchor::kInnerNetwork, kInnerNetwork}};
  for (const auto& [code, named] : kAnchors) {
    if (code != place) continue;
    const std::optional<u32> at = frame_.Find(named);
    fits_ &= at.has_value();
    return at.value_or(0);
  }
  return BadEntry("anchor %#x is not offered for that action", place);
}

absl::Status ActionRunner::Remove(const ActionWords& words) {
  const bool by_size = words.action() == EntryAction::kRemoveBytes;
  if (by_size && words.start_anchor() == anchor::kFirstVlan) {
    for (int pairs = 2; pairs <= words.remove_size(); pairs += 2) frame_.PopVlan();
    return absl::OkStatus();
  }
  WICK_ASSIGN_OR_RETURN(const u32 start, Find(words.start_anchor()));
  if (by_size) {
    fits_ = fits_ && frame_.Remove(start + words.remove_offset() * 2, words.remove_size() * 2);
    return absl::OkStatus();
  }
  WICK_ASSIGN_OR_RETURN(const u32 end, Find(words.end_anchor()));
  fits_ = fits_ && end >= start && frame_.Remove(start, end - start);
  return absl::OkStatus();
}

absl::Status ActionRunner::Insert(const ActionWords& words) {
  WICK_ASSIGN_OR_RETURN(const u32 start, Find(words.start_anchor()));
  const u32 at = start + words.insert_offset() * 2;
  if (words.action() == EntryAction::kInsertInline) {
    fits_ = fits_ && frame_.Insert(at, fw::AsBytes(words.w[1]));
    return absl::OkStatus();
  }
  const Reformat* reformat = nic_.reformats.Find(words.data());
  // The size of the longest header overflows to zero.
  const size_t size = words.insert_size() != 0 ? words.insert_size() * 2 : kLongestTunnelHeader;
  if (reformat == nullptr || size > reformat->header.size()) {
    return BadEntry("reformat context %#x does not exist, or lacks %d bytes", words.data(), size);
  }
  const Bytes header = Bytes(reformat->header).first(size);
  const bool is_tunnel = words.insert_kind() == kInsertsTunnel && at == 0;
  fits_ = fits_ && (is_tunnel ? frame_.Encapsulate(header) : frame_.Insert(at, header));
  return absl::OkStatus();
}

absl::StatusOr<LookupTag> MaskedLookup(u16 lookup, const LookupTag& mask, Transit& frame) {
  if (mask == LookupTag{}) return mask;
  std::optional<LookupTag> tag = LookUp(lookup, frame);
  if (!tag) return BadEntry("lookup %#x is not offered", lookup);
  for (size_t i = 0; i < mask.size(); ++i) (*tag)[i] &= mask[i];
  return *tag;
}

absl::StatusOr<bool> IsHit(const SteeringEntry& entry, Transit& frame) {
  if (entry.format() == kWideFormat && entry.lookup() == kAnyFrame) {
    return entry.mask() == LookupTag{} && entry.tag() == LookupTag{};
  }
  if (entry.format() > kLastMaskedFormat) {
    return BadEntry("format %d with lookup %#x is not offered", entry.format(), entry.lookup());
  }
  WICK_ASSIGN_OR_RETURN(const LookupTag tag,
                        MaskedLookup(entry.format() << 8 | entry.lookup(), entry.mask(), frame));
  return tag == entry.tag();
}

absl::StatusOr<u64> AddressAfterHit(const SteeringEntry& entry, Transit& frame) {
  const u64 both = u64{entry.hit_39_32()} << 27 | entry.hit_31_5();
  if (both == 0) return BadEntry("a frame hit it, and it leads nowhere");
  const u64 places = both & -both, table = (both - places) << 5;
  if (places == 1) return table;
  if (entry.format() == kWideFormat) return BadEntry("its format cannot lead to a hash table");
  LookupTag mask;
  for (size_t i = 0; i < mask.size(); ++i)
    mask[i] = (entry.hashed_bytes() << i & 0x8000) ? 0xff : 0;
  WICK_ASSIGN_OR_RETURN(
      const LookupTag tag,
      MaskedLookup(entry.hashed_format() << 8 | entry.hashed_lookup(), mask, frame));
  // Ethernet's CRC, but with neither of its inversions.
  const u32 hash = fw::Be32(~crc32_gzip_refl(~0U, tag.data(), tag.size()));
  return table + (hash % places << kLogEntryBytes);
}

}  // namespace

absl::StatusOr<u64> VisitSteeringEntry(DeviceMemory& memory, const Nic& nic, u64 address,
                                       Transit& frame, bool is_trial) {
  WICK_ASSIGN_OR_RETURN(const Bytes bytes,
                        ReadSteeringMemory(memory, kEntryRange, address, sizeof(SteeringEntry)));
  const auto entry = Load<SteeringEntry>(bytes.data());
  WICK_ASSIGN_OR_RETURN(const bool is_hit, IsHit(entry, frame));
  if (!is_hit) return u64{entry.miss_39_32()} << 32 | entry.miss_31_6() << kLogEntryBytes;
  if (entry.counter() != 0) {
    FlowCounter* counter = nic.flow_counters.Find(entry.counter());
    if (counter == nullptr) return BadEntry("flow counter %#x does not exist", entry.counter());
    if (!is_trial) counter->Count(frame.bytes());
  }
  WICK_ASSIGN_OR_RETURN(const u64 next, AddressAfterHit(entry, frame));
  const u32 start = entry.format() == kWideFormat ? kWideActionsOffset : kMaskedActionsOffset;
  ActionRunner runner(memory, nic, frame);
  WICK_RETURN_IF_ERROR(runner.Run(bytes.subspan(start, kActionsEnd - start), /*is_list=*/false));
  return runner.fits() ? next : AddressOf(Station::kDrop);
}

}  // namespace wick::emu::internal
