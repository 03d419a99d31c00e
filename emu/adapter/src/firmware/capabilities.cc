#include "wick/internal/adapter/capabilities.h"

#include "ethernet/nic.h"
#include "firmware/firmware.h"
#include "firmware/steering_capabilities.h"
#include "memory/memory_move.h"
#include "transport/doorbells.h"
#include "wick/fw/decode.h"
#include "wick/fw/protection.h"

namespace wick::emu::internal {
namespace {

fw::GeneralCaps Limits(const Profile& profile) {
  return fw::GeneralCaps()
      .set_log_max_qp(profile.log_max_qp)
      .set_log_max_qp_sz(15)
      .set_log_max_srq(23)
      .set_log_max_rmp(23)
      .set_log_max_srq_sz(15)
      .set_log_max_wq_sz(15)
      .set_log_max_cq(24)
      .set_log_max_cq_sz(22)
      .set_log_max_eq(8)
      .set_log_max_eq_sz(22)
      .set_max_num_eqs(profile.completion_vectors + 4)
      .set_log_max_mkey(24)
      .set_log_max_mrw_sz(64)
      .set_log_max_klm_list_size(16)
      .set_max_indirection(Keys::kMaxIndirection)
      .set_log_max_pd(profile.log_max_pd)
      .set_log_max_xrcd(24)
      .set_log_max_uctx(16)
      .set_log_max_umem(24)
      .set_log_max_mcg(21)
      .set_max_qp_mcg(240)
      .set_max_qp_cnt(255)
      .set_log_max_ra_req_qp(std::countr_zero(kMaxReadDepth))
      .set_log_max_ra_res_qp(std::countr_zero(kMaxReadDepth))
      .set_log_max_ra_req_dc(std::countr_zero(kMaxReadDepth))
      .set_log_max_ra_res_dc(std::countr_zero(kMaxReadDepth))
      .set_max_wqe_sz_sq_dc(fw::kMaxWqeBytes)
      .set_cqe_compression_max_num(CompletionQueue::kLongestRun)
      .set_log_dma_mmo_max_size(kLogMaxMoveBytes)
      .set_log_max_msg(30)
      .set_max_wqe_sz_sq(fw::kMaxWqeBytes)
      .set_max_wqe_sz_rq(ReceiveWqe::kMaxBytes)
      .set_local_ca_ack_delay(16)
      .set_log_pg_sz(fw::kPageShift)
      .set_uar_sz(std::countr_zero(Adapter::kBarBytes >> 20))
      .set_log_bf_reg_size(kLogBlueFlameRegister)
      .set_device_frequency_mhz(profile.clock_khz / 1000)
      .set_device_frequency_khz(profile.clock_khz);
}

void AddEthernet(Capabilities& caps) {
  constexpr u8 kLogRqtSize = 11;
  caps.general.set_eth_net_offloads(true)
      .set_nic_flow_table(true)
      .set_striding_rq(true)
      .set_ext_stride_num_range(true)
      .set_umr_ptr_rlky(true)
      .set_pad_tx_eth_packet(true)
      .set_modify_rq_counter_set_id(true)
      .set_nic_receive_steering_discard(true)
      .set_log_max_transport_domain(kLogMaxNicObjects)
      .set_log_max_rq(kLogMaxNicObjects)
      .set_log_max_tis(kLogMaxNicObjects)
      .set_log_max_tir(kLogMaxNicObjects)
      .set_log_max_rqt(kLogMaxNicObjects)
      .set_log_max_rqt_size(kLogRqtSize)
      .set_max_flow_counter_15_0(1 << kLogMaxNicObjects)
      .set_log_max_flow_counter_bulk(kLogMaxNicObjects)
      .set_mcam_reg(true)
      .set_log_max_vlan_list(11)
      .set_log_max_current_mc_list(11);
  caps.ethernet.set_csum_cap(true)
      .set_vlan_cap(true)
      .set_wqe_vlan_insert(true)
      .set_self_lb_en_modifiable(true)
      .set_max_lso_cap(kLogLargestSend)
      .set_wqe_inline_mode(fw::InlineRule::kNotRequired)
      .set_rss_ind_tbl_cap(kLogRqtSize)
      .set_reg_umr_sq(true);

  caps.qos.set_packet_pacing(true)
      .set_packet_pacing_uid(true)
      .set_packet_pacing_min_rate(1)
      .set_packet_pacing_max_rate(100'000'000)
      .set_packet_pacing_rate_table_size(128);

  // Every field that the layout lists is matched, under any mask.
  fw::MatchSupport fields;
  for (const fw::Field& field : fw::MatchSupport::kFields) {
    fw::AsMutableBytes(fields)[field.first_bit / 8] |= 0x80 >> field.first_bit % 8;
  }
  caps.flow_tables.set_nic_rx_multi_path_tirs(true)
      .set_nic_rx_multi_path_tirs_fts(true)
      .set_receive(fw::FlowTableProperties()
                       .set_ft_support(true)
                       .set_flow_counter(true)
                       .set_flow_modify_en(true)
                       .set_modify_root(true)
                       .set_identified_miss_table_mode(true)
                       .set_flow_table_modify(true)
                       .set_ignore_flow_level(true)
                       .set_log_max_ft_size(24)
                       .set_max_ft_level(255)
                       .set_log_max_ft_num(kLogMaxNicObjects)
                       .set_log_max_flow_counter(5)
                       .set_log_max_destination(7)
                       .set_log_max_flow(24)
                       .set_ft_field_support(fields)
                       .set_ft_field_bitmask_support(fields));
  AddSteeringCapabilities(caps);
}

// What a physical function can do for its card: bond the ports, tune congestion control, and manage
// virtual functions.
void AddManagement(const AdapterConfig& config, Capabilities& caps) {
  const Profile& profile = config.options.profile;
  if (profile.virtual_function) return;
  const size_t ports = PortsOf(config);
  const bool can_bond = ports > 1 && config.link == LinkType::kRoce;
  const bool has_switch = config.options.virtual_functions != 0;
  caps.general.set_pcam_reg(true)
      .set_cc_modify_allowed(true)
      .set_vport_group_manager(can_bond || has_switch)
      .set_eswitch_manager(has_switch && config.link == LinkType::kRoce)
      .set_lag_master(can_bond)
      .set_num_lag_ports(can_bond ? ports : 0)
      .set_lag_dct(can_bond)
      .set_rts2rts_lag_tx_port_affinity(can_bond);
}

void AddProtection(Capabilities& caps) {
  caps.general.set_sho(true)
      .set_sigerr_cqe(true)
      .set_sigerr_domain_and_sig_type(true)
      .set_drain_sigerr(true)
      .set_sig_block_4048(true)
      .set_sig_crc32c(true)
      .set_sig_crc64_xp10(true)
      .set_log_max_bsf_list_size(1)
      .set_crypto(true)
      .set_aes_xts_single_block_le_tweak(true)
      .set_aes_xts_multi_block_be_tweak(true);
  caps.crypto.set_wrapped_crypto_operational(true)
      .set_wrapped_import_method(fw::kWrapsXtsKeys)
      .set_log_max_num_deks(22);
}

void AddScheduling(Capabilities& caps) {
  caps.general.set_qos(true).set_qpc_extension(true);
  caps.qos.set_nic_sq_scheduling(true)
      .set_nic_qp_scheduling(true)
      .set_nic_bw_share(true)
      .set_nic_rate_limit(true)
      .set_log_max_qos_nic_queue_group(10)
      .set_max_tsar_bw_share(1 << 20)
      .set_nic_element_type(1 << static_cast<u8>(fw::ElementType::kArbiter) |
                            1 << static_cast<u8>(fw::ElementType::kQueueGroup))
      .set_nic_tsar_type(1 << fw::kWeightedRoundRobin);
}

// The records of real adapters show tag matching only on InfiniBand.
void AddTransportOffloads(bool ethernet, Capabilities& caps) {
  caps.general.set_log_max_dci_stream_channels(8)
      .set_log_max_dci_errored_streams(4)
      .set_multi_path_rc_rdma(true)
      .set_dp_ordering_ooo_all_rc(true)
      .set_rts2rts_qp_udp_sport(ethernet);
  if (ethernet) return;
  caps.general.set_tag_matching(true)
      .set_rndv_offload_rc(true)
      .set_log_tag_matching_list_sz(7)
      .set_log_max_xrq(23);
}

// Its pages are the upper half of those below the UARs. The model has no virtio queues to ring.
void AddVars(Capabilities& caps) {
  constexpr u32 kPages = Adapter::kFirstUar / 2;
  caps.general.set_general_obj_types(caps.general.general_obj_types() | fw::kVirtioQueueObjects);
  caps.virtio.set_log_doorbell_stride(fw::kPageShift)
      .set_log_doorbell_bar_size(std::countr_zero(kPages))
      .set_doorbell_bar_offset(u64{kPages} * fw::kPageSize);
}

// A profile that was saved without a type of object, or without a capability, lacks the other too.
void MatchObjectTypes(Capabilities& caps) {
  fw::GeneralCaps& general = caps.general;
  constexpr u64 kOfKeys =
      u64{1} << fw::CreateDek::kObjectType | u64{1} << fw::CreateCryptoLogin::kObjectType;
  if (general.crypto() && (general.general_obj_types() & kOfKeys) != 0) return;
  general.set_crypto(false)
      .set_aes_xts_single_block_le_tweak(false)
      .set_aes_xts_multi_block_be_tweak(false)
      .set_general_obj_types(general.general_obj_types() & ~kOfKeys);
  caps.crypto = {};
}

void AddEvents(Capabilities& caps) {
  using enum fw::EventType;
  u64 of_objects = 0;
  for (const auto type :
       {kCommunicationEstablished, kSendQueueDrained, kCqError, kQpFatal, kQpInvalidRequest,
        kQpAccessError, kSrqError, kLastWqeReached, kSrqLimit, kDctDrained, kDctKeyViolation}) {
    of_objects |= fw::EventBit(type);
  }
  caps.general.set_event_cap(true);
  const u64 of_none = fw::Be64(fw::EventBit(kPortChange));
  caps.events.set_object_events(of_objects)
      .set_user_unaffiliated_events(fw::Peek<fw::ByteArray<32>>(fw::AsBytes(of_none)));
}

}  // namespace

Capabilities Capabilities::Ceiling(const AdapterConfig& config) {
  const bool ethernet = config.link == LinkType::kRoce;
  Capabilities caps{Limits(config.options.profile)};
  caps.general.set_num_ports(1)
      .set_port_type(ethernet ? fw::PortType::kEthernet : fw::PortType::kInfiniBand)
      .set_roce(ethernet)
      .set_ib_virt(!ethernet)
      .set_log_max_current_uc_list(ethernet ? 7 : 0)
      .set_log_max_l2_table(ethernet ? 16 : 0)
      .set_num_vhca_ports(1)
      .set_disable_link_up(true)
      .set_stat_rate_support(1)
      .set_cmdif_checksum(3)
      .set_fast_teardown(true)
      .set_general_obj_types(HandledObjectTypes())
      .set_rc(true)
      .set_uc(true)
      .set_ud(true)
      .set_xrc(true)
      .set_dct(true)
      .set_dc_req_scat_data_cqe(true)
      .set_device_memory(true)
      .set_dma_mmo_sq(true)
      .set_dma_mmo_qp(true)
      .set_umr_modify_entity_size_disabled(true)
      .set_umr_modify_atomic_disabled(true)
      .set_umr_indirect_mkey_disabled(true)
      .set_sq_ts_format(fw::kOffersBothClocks)
      .set_rq_ts_format(fw::kOffersBothClocks)
      .set_dump_fill_mkey(true)
      .set_relaxed_ordering_write(true)
      .set_relaxed_ordering_read(true)
      .set_relaxed_ordering_write_umr(true)
      .set_relaxed_ordering_read_umr(true)
      .set_cqe_compression(true)
      .set_cqe_compression_128(true)
      .set_mini_cqe_resp_stride_index(true)
      .set_cqe_128_always(true)
      .set_atomic(true)
      .set_bf(true)
      .set_log_max_sq(kLogMaxNicObjects)
      .set_pg(true)
      .set_fixed_buffer_size(true)
      .set_null_mkey(true)
      .set_fl_rc_qp_when_roce_disabled(true)
      .set_compact_address_vector(true)
      .set_block_lb_mc(true)
      .set_basic_cyclic_rcv_wqe(true)
      .set_cqe_version(1)
      .set_sctr_data_cqe(true)
      .set_cq_oi(true)
      .set_cq_resize(true)
      .set_cq_moderation(true)
      .set_imaicl(true)
      .set_umr_extended_translation_offset(true)
      .set_umem_uid_0(true)
      .set_qkv(true)
      .set_pkv(true)
      .set_vport_counters(true)
      .set_cc_query_allowed(true)
      .set_out_of_seq_cnt(true)
      .set_retransmission_q_counters(true)
      .set_enhanced_error_q_counters(true);
  caps.atomic.set_result_in_host_order(1)
      .set_host_order_supported(true)
      .set_atomic_operations(fw::kAtomicCompareSwap | fw::kAtomicFetchAdd |
                             fw::kAtomicMaskedCompareSwap | fw::kAtomicMaskedFetchAdd)
      .set_atomic_size_qp(fw::kAtomicSize4 | fw::kAtomicSize8)
      .set_atomic_size_dc(fw::kAtomicSize4 | fw::kAtomicSize8);
  caps.device_memory.set_memic(true)
      .set_log_min_memic_alloc_size(std::countr_zero(fw::kMemicUnit))
      .set_log_max_memic_addr_alignment(std::countr_zero(fw::kPageSize / fw::kMemicUnit))
      .set_memic_bar_start_addr(Adapter::kDeviceMemoryStart)
      .set_memic_bar_size(Adapter::kBarBytes - Adapter::kDeviceMemoryStart)
      .set_max_memic_size(DeviceMemory::kCapacity)
      .set_memic_operations(1 << static_cast<u8>(fw::MemicOperation::kIncrement) |
                            1 << static_cast<u8>(fw::MemicOperation::kTestAndSet))
      .set_increment_sizes(1)
      .set_test_and_set_sizes(1);
  caps.paging.set_rc_send(true)
      .set_rc_receive(true)
      .set_rc_write(true)
      .set_rc_read(true)
      .set_rc_atomic(true)
      .set_rc_srq_receive(true)
      .set_ud_send(true)
      .set_xrc_send(true)
      .set_xrc_write(true)
      .set_xrc_read(true)
      .set_xrc_atomic(true)
      .set_xrc_srq_receive(true)
      .set_dc_send(true)
      .set_dc_write(true)
      .set_dc_read(true)
      .set_dc_atomic(true)
      .set_dc_srq_receive(true);
  if (ethernet) {
    AddEthernet(caps);
    AddVars(caps);
    constexpr u8 kVersions =
        1 << static_cast<u8>(fw::RoceVersion::kV1) | 1 << static_cast<u8>(fw::RoceVersion::kV2);
    caps.roce.set_sw_r_roce_src_udp_port(true)
        .set_fl_rc_qp_when_roce_disabled(true)
        .set_fl_rc_qp_when_roce_enabled(true)
        .set_qp_ts_format(fw::kOffersBothClocks)
        .set_l3_type(0b111)  // GRH, IPv4, IPv6.
        .set_roce_version(config.options.profile.virtual_function ? kVersions & ~1 : kVersions)
        .set_r_roce_dest_udp_port(kRoceUdpPort)
        .set_r_roce_min_src_udp_port(kMinRoceSourcePort)
        .set_r_roce_max_src_udp_port(0xffff)
        .set_roce_address_table_size(kRoceTableSize);
  }
  AddManagement(config, caps);
  AddProtection(caps);
  AddScheduling(caps);
  AddTransportOffloads(ethernet, caps);
  AddEvents(caps);
  return caps;
}

Capabilities Capabilities::Maximum(const AdapterConfig& config) {
  Capabilities caps = Ceiling(config);
  caps.Limit(config.options.profile);
  MatchObjectTypes(caps);
  SettleSteeringCapabilities(caps);
  if (!caps.atomic.host_order_supported()) caps.atomic.set_result_in_host_order(0);
  // All that the model has to list in MCAM is the setting of the real-time clock.
  if (caps.general.sq_ts_format() == fw::kOffersTicks || config.options.profile.virtual_function) {
    caps.general.set_mcam_reg(false);
  }
  // Linux adds each listed event to its own queue's mask, where DC's need DC.
  if (!caps.general.dct())
    caps.events.set_object_events(caps.events.object_events() & ~fw::kDcEvents);
  return caps;
}

MutableBytes Capabilities::Page(fw::CapabilityType type) {
  using enum fw::CapabilityType;
  switch (type) {
    case kGeneral: return fw::AsMutableBytes(general);
    case kAtomic: return fw::AsMutableBytes(atomic);
    case kOnDemandPaging: return fw::AsMutableBytes(paging);
    case kRoce: return fw::AsMutableBytes(roce);
    case kDeviceMemory: return fw::AsMutableBytes(device_memory);
    case kEthernet: return fw::AsMutableBytes(ethernet);
    case kFlowTables: return fw::AsMutableBytes(flow_tables);
    case kEvents: return fw::AsMutableBytes(events);
    case kQos: return fw::AsMutableBytes(qos);
    case kVirtio: return fw::AsMutableBytes(virtio);
    case kCrypto: return fw::AsMutableBytes(crypto);
  }
  return {};
}

Capabilities Capabilities::Default(const AdapterConfig& config) {
  Capabilities caps = Maximum(config);
  caps.general.set_cmdif_checksum(1).set_disable_link_up(false);
  caps.atomic.set_result_in_host_order(0);
  // Linux turns all of these on, so a driver cannot count on finding them so.
  caps.general.set_dct(false);
  caps.roce.set_sw_r_roce_src_udp_port(false);
  const fw::PagingCaps most = caps.paging;
  caps.paging = fw::PagingCaps()
                    .set_rc_send(most.rc_send())
                    .set_rc_receive(most.rc_receive())
                    .set_rc_write(most.rc_write())
                    .set_rc_read(most.rc_read())
                    .set_rc_atomic(most.rc_atomic())
                    .set_ud_send(most.ud_send());
  return caps;
}

}  // namespace wick::emu::internal
