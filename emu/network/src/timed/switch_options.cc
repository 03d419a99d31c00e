#include "wick/emu/switch_options.h"

namespace wick::emu {

absl::Status CheckSwitchOptions(const SwitchOptions& options) {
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
