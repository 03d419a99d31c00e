// Sets the model's capabilities to a profile's, as far as it can.
#include "absl/strings/str_format.h"
#include "wick/fw/decode.h"
#include "wick/internal/adapter/capabilities.h"

namespace wick::emu {
namespace internal {
namespace {

// Where real adapters have less than the model can do. A profile that names one has its own value.
constexpr std::pair<const char*, u64> kUsualValues[] = {
    {"general.max_qp_cnt", 127},
    {"general.max_wqe_sz_sq_dc", 256},
    {"general.dma_mmo_qp", 0},
    {"general.multi_path_rc_rdma", 0},
    {"general.dp_ordering_ooo_all_rc", 0},
    {"crypto.wrapped_import_method", 0},
    {"general.num_vhca_ports", 0},
    {"general.umr_modify_entity_size_disabled", 0},
    {"general.umr_modify_atomic_disabled", 0},
    {"general.umr_indirect_mkey_disabled", 0},
    {"general.sq_ts_format", fw::kOffersTicks},
    {"general.rq_ts_format", fw::kOffersTicks},
    {"roce.qp_ts_format", fw::kOffersTicks}};

// The limits that only a capability holds down, and how far the model's own counters and tables
// let each go. The numbers of QPs and PDs are members of the profile.
constexpr std::pair<std::string_view, u64> kHighestValues[] = {
    {"general.log_max_srq", 24},
    {"general.log_max_rmp", 24},
    {"general.log_max_cq_sz", 23},
    {"general.log_max_eq_sz", 23},
    {"general.log_max_klm_list_size", 20},
    {"general.log_max_mcg", 24},
    {"general.max_qp_mcg", 0xffffff},
    {"general.log_max_rqt_size", 15},
    {"general.log_max_l2_table", 24},
    {"general.log_max_current_uc_list", 11},
    {"qos.packet_pacing_max_rate", UINT32_MAX},
    {"qos.packet_pacing_rate_table_size", UINT16_MAX}};

u64 Highest(std::string_view key, u64 usual) {
  const auto* found =
      std::ranges::find(kHighestValues, key, &std::pair<std::string_view, u64>::first);
  // A limit of zero belongs to a feature that this kind of port lacks.
  return found != std::end(kHighestValues) && usual != 0 ? found->second : usual;
}

bool IsAmong(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) != 0;
}

// The nearest to what is wanted that the model can be.
u64 Nearest(std::string_view name, u64 wanted, u64 most) {
  // These say how the model works and not how much it does, so a profile cannot change them.
  if (IsAmong(name, {"port_type", "num_ports", "cmdif_checksum", "cqe_version", "log_bf_reg_size",
                     "uar_sz", "log_pg_sz", "log_uar_page_sz", "gid_table_size", "pkey_table_size",
                     "result_in_host_order", "r_roce_dest_udp_port", "r_roce_min_src_udp_port",
                     "r_roce_max_src_udp_port", "memic_bar_start_addr", "memic_bar_size",
                     "log_min_memic_alloc_size", "log_doorbell_stride", "doorbell_bar_offset"})) {
    return most;
  }
  // Nor the places and sizes of software steering, which it can only turn off.
  if (name.find("icm_") != name.npos) return wanted != 0 ? most : 0;
  if (IsAmong(name, {"local_ca_ack_delay", "device_frequency_mhz"})) return wanted;
  const bool is_set = IsAmong(
      name, {"atomic_operations", "atomic_size_qp", "atomic_size_dc", "roce_version", "l3_type",
             "stat_rate_support", "general_obj_types", "object_events", "wrapped_import_method",
             "memic_operations", "nic_element_type", "nic_tsar_type", "increment_sizes",
             "test_and_set_sizes", "flow_meter_reg_id"});
  return is_set ? wanted & most : std::min(wanted, most);
}

}  // namespace

std::vector<std::string> Capabilities::Limit(const Profile& profile) {
  std::vector<std::string> unhonoured;
  auto values = profile.capabilities;
  values.insert(std::begin(kUsualValues), std::end(kUsualValues));
  // A profile of an InfiniBand port lacks RoCE for that reason alone.
  const auto port_type = values.find("general.port_type");
  const bool is_of_infiniband = port_type != values.end() && port_type->second == 0;
  for (const auto& [key, wanted] : values) {
    const auto [type, field] = fw::FindCapability(key);
    if (field == nullptr) continue;
    const u64 usual = fw::ValueOf(*field, Page(type));
    const u64 most = profile.raises_limits ? Highest(key, usual) : usual;
    const u64 given =
        is_of_infiniband && key == "general.roce" ? most : Nearest(field->name, wanted, most);
    fw::SetValue(*field, Page(type), given);
    if (given != wanted)
      unhonoured.push_back(absl::StrFormat("%s is %d, not %d", key, given, wanted));
  }
  return unhonoured;
}

}  // namespace internal

std::vector<std::string> ListUnhonoured(const Profile& profile, LinkType link) {
  return internal::Capabilities::Ceiling({.options = {.profile = profile}, .link = link})
      .Limit(profile);
}

}  // namespace wick::emu
