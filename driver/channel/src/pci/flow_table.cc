#include "wick/internal/channel/flow_table.h"

#include <set>

#include "absl/strings/str_format.h"

namespace wick::internal {
namespace {

constexpr uint32_t kLogTableSize = 16, kGroupSize = 64;

// Priorities 8 to 15, which only verbs programs can name, have smaller bands so that all fit.
constexpr uint32_t BandSize(uint32_t priority) { return priority / 8 == 1 ? 3072 : 4096; }

constexpr uint32_t BandStart(uint32_t priority) {
  uint32_t start = 0;
  for (uint32_t earlier = 0; earlier < priority; ++earlier) start += BandSize(earlier);
  return start;
}
static_assert(BandStart(OwnFlowTable::kPriorities) == 1 << kLogTableSize);

bool IsInBand(uint32_t index, uint32_t priority) {
  return index - BandStart(priority) < BandSize(priority);
}

}  // namespace

class OwnFlowTable::Installed final : public Resource {
 public:
  Installed(OwnFlowTable& table, uint32_t index, const FlowRule& wanted)
      : rule(wanted), table_(table), index_(index) {}
  ~Installed() override {
    if (is_installed) table_.Remove(index_, &rule);
  }

  const FlowRule rule;
  bool is_installed = false;

 private:
  OwnFlowTable& table_;
  uint32_t index_;
};

absl::Status OwnFlowTable::CreateTable() {
  WICK_ASSIGN_OR_RETURN(const auto reply,
                        Call(channel_, fw::CreateFlowTable().set_flow_table_context(
                                           fw::FlowTableContext().set_log_size(kLogTableSize))));
  table_id_ = reply.table_id();
  return Run(channel_, fw::SetFlowTableRoot().set_table_id(reply.table_id()));
}

absl::StatusOr<uint32_t> OwnFlowTable::CreateGroup(const FlowRule& rule) {
  uint32_t first = BandStart(rule.priority);
  // A rule that matches everything is placed from the band's end, behind the others.
  if (rule.matches_all()) first += BandSize(rule.priority) - kGroupSize;
  while (groups_.contains(first)) first += rule.matches_all() ? -kGroupSize : kGroupSize;
  if (!IsInBand(first, rule.priority)) {
    return absl::ResourceExhaustedError(
        absl::StrFormat("one priority holds at most %d rules, with at most %d different masks",
                        BandSize(rule.priority), BandSize(rule.priority) / kGroupSize));
  }
  WICK_ASSIGN_OR_RETURN(const auto reply,
                        Call(channel_, fw::CreateFlowGroup()
                                           .set_table_id(table_id_.value_or(0))
                                           .set_start_flow_index(first)
                                           .set_end_flow_index(first + kGroupSize - 1)
                                           .set_match_criteria_enable(fw::CriteriaOf(rule.mask))
                                           .set_match_criteria(rule.mask)));
  groups_[first] = {reply.group_id(), fw::WordsOf(rule.mask), {}};
  return first;
}

absl::StatusOr<uint32_t> OwnFlowTable::FindIndex(const FlowRule& rule) {
  if (!table_id_) WICK_RETURN_IF_ERROR(CreateTable());
  std::optional<uint32_t> vacant;
  for (const auto& [first, group] : groups_) {
    if (!IsInBand(first, rule.priority) || group.mask != fw::WordsOf(rule.mask)) continue;
    for (const auto& [index, entry] : group.entries) {
      const FlowRule& other = *entry.front();
      if (fw::Masked(other.value, other.mask) != fw::Masked(rule.value, rule.mask)) continue;
      if (other.tag == rule.tag && other.drops() == rule.drops()) return index;
      return absl::AlreadyExistsError(
          "a rule with the same match and priority has another tag or action");
    }
    for (uint32_t index = first; !vacant && index < first + kGroupSize; ++index) {
      if (!group.entries.contains(index)) vacant = index;
    }
  }
  if (vacant) return *vacant;
  return CreateGroup(rule);
}

OwnFlowTable::Group& OwnFlowTable::GroupOf(uint32_t index) {
  return groups_.at(index / kGroupSize * kGroupSize);
}

std::vector<uint8_t> OwnFlowTable::EntryCommand(uint32_t index, uint16_t op_mod) {
  const Group& group = GroupOf(index);
  const Entry& entry = group.entries.at(index);
  std::set<uint32_t> tirs, counters;
  for (const FlowRule* rule : entry) {
    if (!rule->drops()) tirs.insert(rule->tir.number);
    if (rule->counter.object != nullptr) counters.insert(rule->counter.number);
  }
  std::vector<uint64_t> list;
  list.reserve(tirs.size() + counters.size());
  for (const uint32_t tir : tirs) {
    list.push_back(std::bit_cast<uint64_t>(fw::FlowDestination()
                                               .set_destination_type(fw::DestinationType::kTir)
                                               .set_destination_id(tir)));
  }
  for (const uint32_t id : counters) {
    list.push_back(std::bit_cast<uint64_t>(fw::FlowCounterEntry().set_flow_counter_id(id)));
  }
  using namespace fw::flow_action;
  using namespace fw::entry_part;
  const FlowRule& rule = *entry.front();
  const auto context =
      fw::FlowContext()
          .set_group_id(group.id)
          .set_flow_tag(rule.tag)
          .set_action((tirs.empty() ? kDrop : kForward) | (counters.empty() ? 0 : kCount))
          .set_destination_list_size(tirs.size())
          .set_flow_counter_list_size(counters.size())
          .set_match_value(std::bit_cast<fw::HeaderMatch>(fw::Masked(rule.value, rule.mask)));
  const uint8_t changed = op_mod == fw::kChangeEntry ? kAction | kDestinations | kCounters : 0;
  return WithList(fw::SetFlowTableEntry()
                      .set_op_mod(op_mod)
                      .set_modify_enable_mask(changed)
                      .set_table_id(table_id_.value_or(0))
                      .set_flow_index(index)
                      .set_flow_context(context),
                  ListBytes(list));
}

ControlChannel::Made<Resource> OwnFlowTable::Add(const FlowRule& rule) {
  const absl::StatusOr<uint32_t> index = FindIndex(rule);
  if (!index.ok()) {
    DestroyTheEmpty();
    return index.status();
  }
  auto installed = std::make_unique<Installed>(*this, *index, rule);
  Entry& entry = GroupOf(*index).entries[*index];
  entry.push_back(&installed->rule);
  fw::SetFlowTableEntry::Reply reply;
  const absl::Status status =
      channel_.Execute(EntryCommand(*index, entry.size() == 1 ? fw::kNewEntry : fw::kChangeEntry),
                       fw::AsMutableBytes(reply));
  installed->is_installed = status.ok();
  if (status.ok()) return installed;
  entry.pop_back();
  if (entry.empty()) GroupOf(*index).entries.erase(*index);
  DestroyTheEmpty();
  return status;
}

void OwnFlowTable::Remove(uint32_t index, const FlowRule* rule) {
  Entry& entry = GroupOf(index).entries.at(index);
  std::erase(entry, rule);
  if (!entry.empty()) return destroy_(EntryCommand(index, fw::kChangeEntry));
  GroupOf(index).entries.erase(index);
  destroy_(fw::AsBytes(
      fw::DeleteFlowTableEntry().set_table_id(table_id_.value_or(0)).set_flow_index(index)));
  DestroyTheEmpty();
}

void OwnFlowTable::DestroyTheEmpty() {
  if (!table_id_) return;
  const uint32_t table = *table_id_;
  std::erase_if(groups_, [&](const auto& each) {
    if (!each.second.entries.empty()) return false;
    destroy_(fw::AsBytes(fw::DestroyFlowGroup().set_table_id(table).set_group_id(each.second.id)));
    return true;
  });
  if (!groups_.empty()) return;
  destroy_(fw::AsBytes(fw::DestroyFlowTable().set_table_id(table)));
  table_id_.reset();
}

}  // namespace wick::internal
