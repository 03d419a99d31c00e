#include "devx/kernel_steering.h"

#include "absl/strings/str_format.h"
#include "wick/internet.h"

namespace wick::internal {
namespace {

// Laid out as mlx5dv_flow_match_parameters, which ends in an array of no size.
struct MatchParameters {
  mlx5dv_flow_match_parameters* get() {
    return reinterpret_cast<mlx5dv_flow_match_parameters*>(this);
  }

  size_t size;
  fw::WholeMatchWords words;
};

// Whether Linux takes the rule for a multicast one, which it puts behind all others whatever its
// priority. Both the value and the mask must look like a group's address, and an IPv4 mask of all
// ones does not.
bool IsOfGroups(const FlowRule& rule) {
  const auto is_group = [](const Gid& ip) { return ip[12] >> 4 == 0xe; };
  return (IsGroupMac(rule.value.dmac()) && IsGroupMac(rule.mask.dmac())) ||
         (is_group(rule.value.destination_ip()) && is_group(rule.mask.destination_ip()));
}

// Whether `first` should take some frames from `second`, and the kernel will not see to that.
bool LosesItsPlace(const FlowRule& first, const FlowRule& second) {
  const auto in_both = [&](const FlowRule& rule) {
    return fw::WordsOf(
        fw::Masked(fw::Masked(rule.whole_value(), first.whole_mask()), second.whole_mask()));
  };
  return first.table_type == second.table_type && first.priority < second.priority &&
         IsOfGroups(first) && in_both(first) == in_both(second);
}

absl::Status RuleRefused() {
  if (errno == EPERM) {
    return absl::PermissionDeniedError(
        "steering needs CAP_NET_RAW; give it with 'sudo setcap cap_net_raw+ep PROGRAM'");
  }
  return absl::ErrnoToStatus(errno, "the kernel refuses the rule");
}

}  // namespace

struct KernelSteering::Installed final : Resource {
  Installed(std::list<FlowRule>& all, const FlowRule& rule)
      : rules(all), place(all.insert(all.end(), rule)) {}
  ~Installed() override {
    if (flow != nullptr) ibv_destroy_flow(flow);
    if (matcher != nullptr) mlx5dv_destroy_flow_matcher(matcher);
    rules.erase(place);
  }

  std::list<FlowRule>& rules;
  const std::list<FlowRule>::iterator place;
  mlx5dv_flow_matcher* matcher = nullptr;
  ibv_flow* flow = nullptr;
};

ControlChannel::Made<Resource> KernelSteering::Add(ibv_context* context, const FlowRule& rule,
                                                   mlx5dv_devx_obj* destination,
                                                   mlx5dv_devx_obj* counter) {
  const auto other = std::ranges::find_if(rules_, [&](const FlowRule& each) {
    return LosesItsPlace(each, rule) || LosesItsPlace(rule, each);
  });
  if (other != rules_.end()) {
    Warn(options_,
         absl::StrFormat("rules of priorities %d and %d overlap, and the kernel puts the "
                         "one for a group's MAC address last; match the group's IP address",
                         other->priority, rule.priority));
  }
  auto made = std::make_unique<Installed>(rules_, rule);
  MatchParameters mask = {sizeof(fw::FlowMatch), fw::WordsOf(rule.whole_mask())};
  MatchParameters value = {sizeof(fw::FlowMatch), fw::WordsOf(rule.whole_value())};
  mlx5dv_flow_matcher_attr wanted{};
  wanted.type = IBV_FLOW_ATTR_NORMAL;
  // Linux has 16 priorities, and promises no order within one.
  wanted.priority = 2 * rule.priority + (rule.matches_all() ? 1 : 0);
  wanted.match_criteria_enable = fw::CriteriaOf(rule.whole_mask());
  if (rule.table_type == fw::kNicTransmitTable) {
    wanted.comp_mask = MLX5DV_FLOW_MATCHER_MASK_FT_TYPE;
    wanted.ft_type = MLX5DV_FLOW_TABLE_TYPE_NIC_TX;
  }
  wanted.match_mask = mask.get();
  made->matcher = mlx5dv_create_flow_matcher(context, &wanted);
  if (made->matcher == nullptr) return RuleRefused();

  std::array<mlx5dv_flow_action_attr, 3> actions{};
  size_t count = 0;
  const auto add = [&](mlx5dv_flow_action_type type) -> mlx5dv_flow_action_attr& {
    actions[count].type = type;
    return actions[count++];
  };
  // A transmit rule that names no fate sends its frames.
  if (!rule.allows) {
    add(rule.is_for_kernel       ? MLX5DV_FLOW_ACTION_DEFAULT_MISS
        : destination != nullptr ? MLX5DV_FLOW_ACTION_DEST_DEVX
                                 : MLX5DV_FLOW_ACTION_DROP)
        .obj = destination;
  }
  if (rule.tag != 0) add(MLX5DV_FLOW_ACTION_TAG).tag_value = rule.tag;
  if (counter != nullptr) add(MLX5DV_FLOW_ACTION_COUNTERS_DEVX).obj = counter;
  made->flow = mlx5dv_create_flow(made->matcher, value.get(), count, actions.data());
  if (made->flow == nullptr) return RuleRefused();
  return made;
}

}  // namespace wick::internal
