#include "wick/internal/channel/flow_table.h"

#include <set>

#include "absl/strings/str_format.h"
#include "wick/internal/channel/flow_parts.h"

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

// Whether one entry can do the work of both.
bool CanShare(const FlowRule& a, const FlowRule& b) {
  return a.tag == b.tag && a.drops() == b.drops() && a.allows == b.allows && a.table == b.table &&
         a.rewrite == b.rewrite && a.reformat == b.reformat && a.decaps == b.decaps;
}

uint16_t ActionOf(const FlowRule& rule, bool counts) {
  using namespace fw::flow_action;
  return (rule.drops()  ? kDrop
          : rule.allows ? kAllow
                        : kForward) |
         (counts ? kCount : 0) | (rule.rewrite.object != nullptr ? kRewrite : 0) |
         (rule.reformat.object != nullptr ? kReformat : 0) | (rule.decaps ? kDecap : 0);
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
  if (!offered_) {
    WICK_ASSIGN_OR_RETURN(const auto caps, QueryCaps<fw::AllFlowTableCaps>(
                                               channel_, fw::CapabilityType::kFlowTables));
    offered_ = type_ == fw::kNicReceiveTable ? caps.receive() : caps.transmit();
  }
  const fw::FlowTableProperties offered = offered_.value_or(fw::FlowTableProperties());
  WICK_CHECK_CAPABILITY(offered, ft_support, 1, "such a rule");
  const auto context = fw::FlowTableContext()
                           .set_log_size(kLogTableSize)
                           .set_reformat_en(offered.reformat())
                           .set_decap_en(offered.decap());
  WICK_ASSIGN_OR_RETURN(
      const auto reply,
      Call(channel_, fw::CreateFlowTable().set_table_type(type_).set_flow_table_context(context)));
  table_id_ = reply.table_id();
  return Run(channel_, InTable(fw::SetFlowTableRoot()));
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
  const fw::FlowMatch mask = rule.whole_mask();
  WICK_ASSIGN_OR_RETURN(const auto reply,
                        Call(channel_, InTable(fw::CreateFlowGroup())
                                           .set_start_flow_index(first)
                                           .set_end_flow_index(first + kGroupSize - 1)
                                           .set_match_criteria_enable(fw::CriteriaOf(mask))
                                           .set_whole_criteria(mask)));
  groups_[first] = {reply.group_id(), fw::WordsOf(mask), {}};
  return first;
}

absl::StatusOr<uint32_t> OwnFlowTable::FindIndex(const FlowRule& rule) {
  if (!table_id_) WICK_RETURN_IF_ERROR(CreateTable());
  const fw::WholeMatchWords mask = fw::WordsOf(rule.whole_mask());
  const fw::WholeMatchWords value = fw::WordsOf(rule.whole_value());
  std::optional<uint32_t> vacant;
  for (const auto& [first, group] : groups_) {
    if (!IsInBand(first, rule.priority) || group.mask != mask) continue;
    for (const auto& [index, entry] : group.entries) {
      const FlowRule& other = *entry.front();
      if (fw::WordsOf(other.whole_value()) != value) continue;
      if (CanShare(other, rule)) return index;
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
    if (rule->tir.object != nullptr) tirs.insert(rule->tir.number);
    if (rule->counter.object != nullptr) counters.insert(rule->counter.number);
  }
  const FlowRule& rule = *entry.front();
  std::vector<uint64_t> list;
  list.reserve(tirs.size() + 1 + counters.size());
  for (const uint32_t tir : tirs) list.push_back(DestinationItem(fw::DestinationType::kTir, tir));
  if (rule.table.object != nullptr) {
    list.push_back(DestinationItem(fw::DestinationType::kFlowTable, rule.table.number));
  }
  const auto context = fw::FlowContext()
                           .set_group_id(group.id)
                           .set_flow_tag(rule.tag)
                           .set_action(ActionOf(rule, !counters.empty()))
                           .set_destination_list_size(list.size())
                           .set_flow_counter_list_size(counters.size())
                           .set_modify_header_id(rule.rewrite.number)
                           .set_packet_reformat_id(rule.reformat.number)
                           .set_whole_value(rule.whole_value());
  for (const uint32_t id : counters) {
    list.push_back(std::bit_cast<uint64_t>(fw::FlowCounterEntry().set_flow_counter_id(id)));
  }
  using namespace fw::entry_part;
  const uint8_t changed = op_mod == fw::kChangeEntry ? kAction | kDestinations | kCounters : 0;
  return WithList(InTable(fw::SetFlowTableEntry())
                      .set_op_mod(op_mod)
                      .set_modify_enable_mask(changed)
                      .set_flow_index(index)
                      .set_flow_context(context),
                  ListBytes(list));
}

ControlChannel::Made<Resource> OwnFlowTable::Add(const FlowRule& rule) {
  const absl::StatusOr<uint32_t> index = FindIndex(rule);
  if (!index.ok()) {
    DestroyUnused();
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
  DestroyUnused();
  return status;
}

void OwnFlowTable::Remove(uint32_t index, const FlowRule* rule) {
  Entry& entry = GroupOf(index).entries.at(index);
  std::erase(entry, rule);
  if (!entry.empty()) return destroy_(EntryCommand(index, fw::kChangeEntry));
  GroupOf(index).entries.erase(index);
  destroy_(fw::AsBytes(InTable(fw::DeleteFlowTableEntry()).set_flow_index(index)));
  DestroyUnused();
}

void OwnFlowTable::DestroyUnused() {
  if (!table_id_) return;
  std::erase_if(groups_, [&](const auto& each) {
    if (!each.second.entries.empty()) return false;
    destroy_(fw::AsBytes(InTable(fw::DestroyFlowGroup()).set_group_id(each.second.id)));
    return true;
  });
  if (!groups_.empty()) return;
  destroy_(fw::AsBytes(InTable(fw::DestroyFlowTable())));
  table_id_.reset();
}

}  // namespace wick::internal
