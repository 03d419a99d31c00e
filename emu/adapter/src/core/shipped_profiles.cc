// The profiles that --model knows by name. docs/fidelity.md gives their sources.
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "wick/emu/profile.h"
#include "wick/fw/capabilities.h"

namespace wick::emu {
namespace {

constexpr uint8_t kEdr = 4, kHdr = 5, kNdr = 6;

Profile ConnectX5() {
  return {.name = "ConnectX-5",
          .device_id = 0x1017,
          .firmware_major = 16,
          .firmware_minor = 23,
          .firmware_subminor = 1020,
          .board_id = "MT_0000000008",
          .log_max_qp = 18,
          .reserved_qps = 269,
          .log_max_pd = 24,
          .link_rate = {4, kEdr}};
}

Profile ConnectX6() { return {}; }

Profile ConnectX7() {
  return {.name = "ConnectX-7",
          .device_id = 0x1021,
          .firmware_major = 28,
          .firmware_minor = 39,
          .firmware_subminor = 2048,
          .board_id = "LNV0000000056",
          .link_rate = {4, kNdr}};
}

// Each of the next two lists what its record has less of than the model does.

Profile ConnectX6Dx() {
  return {.name = "ConnectX-6 Dx",
          .device_id = 0x101d,
          .firmware_major = 22,
          .firmware_minor = 36,
          .firmware_subminor = 1010,
          .board_id = "MT_0000000359",
          .clock_khz = 1'000'000,
          .completion_vectors = 48,
          .capabilities = {{"general.port_type", 1},
                           {"general.log_max_eq", 7},
                           {"general.relaxed_ordering_read_umr", 0},
                           {"general.relaxed_ordering_write_umr", 0},
                           {"ethernet.wqe_vlan_insert", 0},
                           {"paging.rc_atomic", 0},
                           {"paging.xrc_atomic", 0}},
          .link_rate = {2, kHdr}};
}

Profile ConnectX4() {
  Profile profile = {.name = "ConnectX-4 Lx",
                     .device_id = 0x1015,
                     .firmware_major = 14,
                     .firmware_minor = 12,
                     .firmware_subminor = 1220,
                     .board_id = "MT_2430110027",
                     .log_max_qp = 23,
                     .log_max_pd = 24,
                     .clock_khz = 275'000,
                     .capabilities = {{"general.port_type", 1},
                                      {"general.cqe_compression_max_num", 16},
                                      {"general.log_max_rqt_size", 9},
                                      {"general.max_qp_cnt", 255},
                                      {"general.max_qp_mcg", 48},
                                      {"ethernet.rss_ind_tbl_cap", 9},
                                      {"ethernet.wqe_inline_mode", 1}},
                     .link_rate = {2, kEdr}};
  // clang-format off
  for (const char* lacking : {
      "cqe_128_always", "cqe_compression_128", "dc_req_scat_data_cqe", "dct", "device_memory",
      "disable_link_up", "dma_mmo_sq", "dump_fill_mkey", "enhanced_error_q_counters", "event_cap",
      "ext_stride_num_range", "fast_teardown", "fixed_buffer_size", "fl_rc_qp_when_roce_disabled",
      "general_obj_types", "imaicl", "log_dma_mmo_max_size", "log_max_flow_counter_bulk",
      "log_max_uctx", "log_max_umem", "max_flow_counter_15_0", "max_num_eqs",
      "mini_cqe_resp_stride_index", "modify_rq_counter_set_id", "nic_receive_steering_discard",
      "null_mkey", "out_of_seq_cnt", "pcam_reg", "pg", "qos", "relaxed_ordering_read",
      "relaxed_ordering_read_umr", "relaxed_ordering_write", "relaxed_ordering_write_umr",
      "retransmission_q_counters", "umem_uid_0", "umr_extended_translation_offset",
      "umr_ptr_rlky", "crypto", "drain_sigerr", "log_max_dci_errored_streams",
      "log_max_dci_stream_channels", "qpc_extension", "rndv_offload_rc", "rts2rts_qp_udp_sport",
      "sho", "sigerr_cqe", "sig_block_4048", "sig_crc32c", "sig_crc64_xp10", "sigerr_domain_and_sig_type",
      "steering_format_version", "tag_matching"}) {
    profile.capabilities[std::string("general.") + lacking] = 0;
  }
  for (const char* lacking : {
      "atomic.host_order_supported", "ethernet.reg_umr_sq", "ethernet.self_lb_en_modifiable",
      "ethernet.wqe_vlan_insert", "roce.fl_rc_qp_when_roce_disabled",
      "roce.fl_rc_qp_when_roce_enabled", "roce.sw_r_roce_src_udp_port",
      "flow_tables.nic_rx_multi_path_tirs", "flow_tables.nic_rx_multi_path_tirs_fts",
      "flow_tables.log_max_packet_reformat_context", "flow_tables.rx_max_modify_header_actions",
      "flow_tables.rx_outer_geneve_vni", "flow_tables.rx_pop_vlan", "flow_tables.tx_push_vlan"}) {
    profile.capabilities[lacking] = 0;
  }
  // clang-format on
  return profile;
}

Profile WithRealTimeClock() {
  Profile profile = ConnectX6Dx();
  for (const char* format : {"general.sq_ts_format", "general.rq_ts_format", "roce.qp_ts_format"}) {
    profile.capabilities[format] = fw::kOffersBothClocks;
  }
  return profile;
}

Profile WithoutRoce() {
  Profile profile = ConnectX6Dx();
  profile.capabilities["general.roce"] = 0;
  return profile;
}

Profile VirtualOnJumboPort() {
  Profile profile = ConnectX6Dx();
  Pose("vf", profile).IgnoreError();
  profile.port_mtu = 9000;
  return profile;
}

constexpr struct {
  const char* name;
  Profile (*make)();
} kShippedProfiles[] = {{"cx5", ConnectX5},
                        {"cx6", ConnectX6},
                        {"cx7", ConnectX7},
                        {"cx4", ConnectX4},
                        {"cx6dx", ConnectX6Dx},
                        {"cx6dx-real-time", WithRealTimeClock},
                        {"cx6dx-no-roce", WithoutRoce},
                        {"cx6dx-vf-jumbo", VirtualOnJumboPort}};

}  // namespace

std::vector<std::string> ProfileNames() {
  std::vector<std::string> names;
  for (const auto& each : kShippedProfiles) names.emplace_back(each.name);
  return names;
}

absl::StatusOr<Profile> FindProfile(std::string_view model) {
  const std::string name = absl::AsciiStrToLower(std::string(model));
  for (const auto& each : kShippedProfiles) {
    if (name == each.name) return each.make();
  }
  return absl::InvalidArgumentError(absl::StrCat("unknown model '", std::string(model),
                                                 "'; the models are ",
                                                 absl::StrJoin(ProfileNames(), ", ")));
}

}  // namespace wick::emu
