#include "devx/kernel_steering.h"

namespace wick::internal {
namespace {

// Laid out as mlx5dv_flow_match_parameters, which ends in an array of no size.
struct MatchParameters {
  mlx5dv_flow_match_parameters* get() {
    return reinterpret_cast<mlx5dv_flow_match_parameters*>(this);
  }

  size_t size;
  fw::MatchWords words;
};

struct KernelRule final : Resource {
  ~KernelRule() override {
    if (flow != nullptr) ibv_destroy_flow(flow);
    if (matcher != nullptr) mlx5dv_destroy_flow_matcher(matcher);
  }

  mlx5dv_flow_matcher* matcher = nullptr;
  ibv_flow* flow = nullptr;
};

absl::Status RuleRefused() {
  if (errno == EPERM) {
    return absl::PermissionDeniedError(
        "steering needs CAP_NET_RAW; give it with 'sudo setcap cap_net_raw+ep PROGRAM'");
  }
  return absl::ErrnoToStatus(errno, "the kernel refuses the rule");
}

}  // namespace

ControlChannel::Made<Resource> SteerThroughKernel(ibv_context* context, const FlowRule& rule,
                                                  mlx5dv_devx_obj* tir, mlx5dv_devx_obj* counter) {
  auto made = std::make_unique<KernelRule>();
  MatchParameters mask = {sizeof(fw::MatchWords), fw::WordsOf(rule.mask)};
  MatchParameters value = {sizeof(fw::MatchWords), fw::Masked(rule.value, rule.mask)};
  mlx5dv_flow_matcher_attr wanted{};
  wanted.type = IBV_FLOW_ATTR_NORMAL;
  wanted.priority = rule.priority;
  wanted.match_criteria_enable = fw::CriteriaOf(rule.mask);
  wanted.match_mask = mask.get();
  made->matcher = mlx5dv_create_flow_matcher(context, &wanted);
  if (made->matcher == nullptr) return RuleRefused();

  std::array<mlx5dv_flow_action_attr, 3> actions{};
  size_t count = 0;
  const auto add = [&](mlx5dv_flow_action_type type) -> mlx5dv_flow_action_attr& {
    actions[count].type = type;
    return actions[count++];
  };
  add(tir != nullptr ? MLX5DV_FLOW_ACTION_DEST_DEVX : MLX5DV_FLOW_ACTION_DROP).obj = tir;
  if (rule.tag != 0) add(MLX5DV_FLOW_ACTION_TAG).tag_value = rule.tag;
  if (counter != nullptr) add(MLX5DV_FLOW_ACTION_COUNTERS_DEVX).obj = counter;
  made->flow = mlx5dv_create_flow(made->matcher, value.get(), count, actions.data());
  if (made->flow == nullptr) return RuleRefused();
  return made;
}

}  // namespace wick::internal
