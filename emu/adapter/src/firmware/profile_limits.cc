// Holds the model's capabilities down to a profile's.
#include "absl/strings/str_format.h"
#include "wick/fw/decode.h"
#include "wick/internal/adapter/capabilities.h"

namespace wick::emu {
namespace internal {
namespace {

bool IsAmong(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) != 0;
}

// The nearest to what is wanted that the model can be.
u64 Nearest(std::string_view name, u64 wanted, u64 most) {
  // These say how the model works and not how much it does, so a profile cannot change them.
  if (IsAmong(name, {"port_type", "roce", "num_ports", "cmdif_checksum", "cqe_version",
                     "log_bf_reg_size", "uar_sz", "log_pg_sz", "log_uar_page_sz", "gid_table_size",
                     "pkey_table_size", "result_in_host_order", "r_roce_dest_udp_port",
                     "r_roce_min_src_udp_port", "r_roce_max_src_udp_port", "memic_bar_start_addr",
                     "memic_bar_size", "log_min_memic_alloc_size", "wqe_inline_mode"})) {
    return most;
  }
  if (IsAmong(name, {"local_ca_ack_delay", "device_frequency_mhz"})) return wanted;
  const bool is_set =
      IsAmong(name, {"atomic_operations", "atomic_size_qp", "atomic_size_dc", "roce_version",
                     "l3_type", "stat_rate_support", "general_obj_types"});
  return is_set ? wanted & most : std::min(wanted, most);
}

}  // namespace

std::vector<std::string> Capabilities::Limit(const Profile& profile) {
  std::vector<std::string> unhonoured;
  for (const auto& [key, wanted] : profile.capabilities) {
    const auto [type, field] = fw::FindCapability(key);
    if (field == nullptr) continue;
    const u64 given = Nearest(field->name, wanted, fw::ValueOf(*field, Page(type)));
    fw::SetValue(*field, Page(type), given);
    if (given != wanted)
      unhonoured.push_back(absl::StrFormat("%s is %d, not %d", key, given, wanted));
  }
  return unhonoured;
}

}  // namespace internal

std::vector<std::string> ListUnhonoured(const Profile& profile, LinkType link) {
  AdapterConfig config = {.options = {.profile = profile}, .link = link};
  config.options.profile.capabilities.clear();
  return internal::Capabilities::Maximum(config).Limit(profile);
}

}  // namespace wick::emu
