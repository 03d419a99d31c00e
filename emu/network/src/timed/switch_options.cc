#include "wick/emu/switch_options.h"

#include "wick/internal/network/manager.h"
#include "wick/status_macros.h"

namespace wick::emu {

absl::Status CheckSwitches(const Topology& topology, LinkType link, const SwitchOptions& options) {
  constexpr uint8_t kLargestLmc = 7;
  if (link == LinkType::kRoce && std::ranges::any_of(topology.nodes, &Topology::Node::is_router)) {
    return absl::InvalidArgumentError("the topology has routers, which only InfiniBand can have");
  }
  if (options.lmc > (link == LinkType::kRoce ? 0 : kLargestLmc)) {
    return absl::InvalidArgumentError("an LMC goes up to 7, and needs InfiniBand");
  }
  if (options.lmc != 0) WICK_RETURN_IF_ERROR(internal::CheckLmc(topology, options.lmc));
  if (options.sweep_delay < Time::zero()) {
    return absl::InvalidArgumentError("a sweep cannot take a negative time");
  }
  if (options.ecn_min_bytes > options.ecn_max_bytes) {
    return absl::InvalidArgumentError("ecn_min_bytes is above ecn_max_bytes");
  }
  const bool is_chance = options.ecn_probability >= 0 && options.ecn_probability <= 1;
  return is_chance ? absl::OkStatus()
                   : absl::InvalidArgumentError("ecn_probability must be from 0 to 1");
}

void OfferAnyOrder(Profile& model) {
  for (const char* name : {"general.multi_path_rc_rdma", "general.dp_ordering_ooo_all_rc"}) {
    model.capabilities[name] = 1;
  }
}

}  // namespace wick::emu
