// The capability pages that QUERY_HCA_CAP reads and SET_HCA_CAP writes.
#pragma once

#include "wick/fw/layout.h"

namespace wick::fw {

enum class CapabilityType : u16 {
  kGeneral = 0,
  kEthernet = 1,
  kOnDemandPaging = 2,
  kAtomic = 3,
  kRoce = 4,
  kFlowTables = 7,
  kQos = 0xc,
  kDeviceMemory = 0xf,
  kVirtio = 0x13,
  kEvents = 0x14,
  kCrypto = 0x1a,
};
enum class PortType : u8 { kInfiniBand = 0, kEthernet = 1 };

// Which clocks a kind of queue can stamp with: the values of the capabilities named ts_format.
inline constexpr u8 kOffersTicks = 0, kOffersRealTime = 1, kOffersBothClocks = 2;
// What a queue's context asks for. The default is real time wherever that is offered.
inline constexpr u8 kStampInTicks = 0, kStampByDefault = 1, kStampInRealTime = 2;

// Bits of RoceCaps::l3_type.
inline constexpr u8 kRoceIpv4 = 1 << 1, kRoceIpv6 = 1 << 2;

inline constexpr u32 kCapabilityPageBytes = 0x1000;

constexpr u16 CapabilityOpMod(CapabilityType type, bool current) {
  return static_cast<u16>(static_cast<u16>(type) << 1 | (current ? 1 : 0));
}

inline constexpr u16 kAtomicCompareSwap = 1 << 0;
inline constexpr u16 kAtomicFetchAdd = 1 << 1;
inline constexpr u16 kAtomicMaskedCompareSwap = 1 << 2;
inline constexpr u16 kAtomicMaskedFetchAdd = 1 << 3;
inline constexpr u16 kAtomicSize4 = 1 << 2;
inline constexpr u16 kAtomicSize8 = 1 << 3;

// The bit of wrapped_import_method by which keys for AES-XTS must come wrapped.
inline constexpr u8 kWrapsXtsKeys = 1 << 2;
// The bit of general_obj_types under which Linux offers VARs.
inline constexpr u64 kVirtioQueueObjects = 1 << 0xd;

// clang-format off
WICK_LAYOUT(GeneralCaps, 0x100,
  (u8,       log_dma_mmo_max_size,            0x0c, 20, 16)
  (u8,       log_max_srq_sz,                  0x10, 31, 24)
  (u8,       log_max_qp_sz,                   0x10, 23, 16)
  (bool,     event_cap,                       0x10, 15)
  (u8,       log_max_qp,                      0x10, 4, 0)
  (u8,       log_max_srq,                     0x14, 20, 16)
  (u8,       log_max_cq_sz,                   0x18, 23, 16)
  (bool,     relaxed_ordering_write_umr,      0x18, 15)
  (bool,     relaxed_ordering_read_umr,       0x18, 14)
  (u8,       log_max_cq,                      0x18, 4, 0)
  (u8,       log_max_eq_sz,                   0x1c, 31, 24)
  (bool,     relaxed_ordering_write,          0x1c, 23)
  (bool,     relaxed_ordering_read,           0x1c, 22)
  (u8,       log_max_mkey,                    0x1c, 21, 16)
  (bool,     dump_fill_mkey,                  0x1c, 7)
  (bool,     fast_teardown,                   0x1c, 4)
  (u8,       log_max_eq,                      0x1c, 3, 0)
  (u8,       max_indirection,                 0x20, 31, 24)
  (bool,     fixed_buffer_size,               0x20, 23)
  (u8,       log_max_mrw_sz,                  0x20, 22, 16)
  (u8,       log_max_bsf_list_size,           0x20, 13, 8)
  (bool,     umr_extended_translation_offset, 0x20, 7)
  (bool,     null_mkey,                       0x20, 6)
  (u8,       log_max_klm_list_size,           0x20, 5, 0)
  (bool,     qpc_extension,                   0x24, 29)
  (u8,       log_max_ra_req_dc,               0x24, 21, 16)
  (u8,       log_max_ra_res_dc,               0x24, 5, 0)
  (bool,     sig_crc64_xp10,                  0x28, 24)
  (bool,     sig_crc32c,                      0x28, 23)
  (u8,       log_max_ra_req_qp,               0x28, 21, 16)
  (bool,     rts2rts_qp_udp_sport,            0x28, 14)
  (bool,     rts2rts_lag_tx_port_affinity,    0x28, 13)
  (bool,     dma_mmo_sq,                      0x28, 12)
  (u8,       log_max_ra_res_qp,               0x28, 5, 0)
  (bool,     cc_query_allowed,                0x2c, 30)
  (bool,     cc_modify_allowed,               0x2c, 29)
  (u16,      gid_table_size,                  0x2c, 15, 0)
  (bool,     out_of_seq_cnt,                  0x30, 31)
  (bool,     vport_counters,                  0x30, 30)
  (bool,     retransmission_q_counters,       0x30, 29)
  (bool,     modify_rq_counter_set_id,        0x30, 27)
  (u16,      max_qp_cnt,                      0x30, 25, 16)
  (u16,      pkey_table_size,                 0x30, 15, 0)
  (bool,     vport_group_manager,             0x34, 31)
  (bool,     ib_virt,                         0x34, 29)
  (bool,     nic_flow_table,                  0x34, 25)
  (bool,     eswitch_manager,                 0x34, 24)
  (bool,     device_memory,                   0x34, 23)
  (bool,     mcam_reg,                        0x34, 22)
  (bool,     pcam_reg,                        0x34, 21)
  (u8,       local_ca_ack_delay,              0x34, 20, 16)
  (bool,     enhanced_error_q_counters,       0x34, 14)
  (bool,     disable_link_up,                 0x34, 11)
  (PortType, port_type,                       0x34, 9, 8)
  (u8,       num_ports,                       0x34, 7, 0)
  (u8,       log_max_msg,                     0x38, 28, 24)
  (bool,     multi_path_rc_rdma,              0x38, 21)
  (u16,      stat_rate_support,               0x3c, 31, 16)
  (bool,     sig_block_4048,                  0x3c, 15)
  (u8,       cqe_version,                     0x3c, 3, 0)
  (bool,     compact_address_vector,          0x40, 31)
  (bool,     striding_rq,                     0x40, 30)
  (bool,     umr_modify_entity_size_disabled, 0x40, 24)
  (bool,     umr_modify_atomic_disabled,      0x40, 23)
  (bool,     umr_indirect_mkey_disabled,      0x40, 22)
  (bool,     dc_req_scat_data_cqe,            0x40, 19)
  (bool,     drain_sigerr,                    0x40, 16)
  (u8,       cmdif_checksum,                  0x40, 15, 14)
  (bool,     sigerr_cqe,                      0x40, 13)
  (bool,     sctr_data_cqe,                   0x40, 10)
  (bool,     sho,                             0x40, 8)
  (bool,     dct,                             0x40, 5)
  (bool,     qos,                             0x40, 4)
  (bool,     eth_net_offloads,                0x40, 3)
  (bool,     roce,                            0x40, 2)
  (bool,     atomic,                          0x40, 1)
  (bool,     cq_oi,                           0x44, 31)
  (bool,     cq_resize,                       0x44, 30)
  (bool,     cq_moderation,                   0x44, 29)
  (bool,     pg,                              0x44, 24)
  (bool,     block_lb_mc,                     0x44, 23)
  (bool,     umr_ptr_rlky,                    0x44, 15)
  (bool,     imaicl,                          0x44, 14)
  (bool,     qkv,                             0x44, 9)
  (bool,     pkv,                             0x44, 8)
  (bool,     xrc,                             0x44, 3)
  (bool,     ud,                              0x44, 2)
  (bool,     uc,                              0x44, 1)
  (bool,     rc,                              0x44, 0)
  (bool,     fl_rc_qp_when_roce_disabled,     0x48, 23)
  (u8,       uar_sz,                          0x48, 21, 16)
  (bool,     umem_uid_0,                      0x48, 13)
  (u8,       log_pg_sz,                       0x48, 7, 0)
  (bool,     bf,                              0x4c, 31)
  (bool,     pad_tx_eth_packet,               0x4c, 29)
  (u8,       log_bf_reg_size,                 0x4c, 20, 16)
  (u8,       lag_dct,                         0x4c, 9, 8)
  (bool,     lag_master,                      0x4c, 4)
  (u8,       num_lag_ports,                   0x4c, 3, 0)
  (u16,      max_wqe_sz_sq,                   0x50, 15, 0)
  (u16,      max_wqe_sz_rq,                   0x54, 15, 0)
  (u16,      max_flow_counter_31_16,          0x58, 31, 16)
  (u16,      max_wqe_sz_sq_dc,                0x58, 15, 0)
  (u32,      max_qp_mcg,                      0x5c, 24, 0)
  (u8,       log_max_mcg,                     0x60, 7, 0)
  (u8,       log_max_transport_domain,        0x64, 28, 24)
  (u8,       log_max_pd,                      0x64, 20, 16)
  (bool,     dp_ordering_ooo_all_rc,          0x64, 11)
  (u8,       log_max_xrcd,                    0x64, 4, 0)
  (bool,     nic_receive_steering_discard,    0x68, 31)
  (u8,       log_max_flow_counter_bulk,       0x68, 23, 16)
  (u16,      max_flow_counter_15_0,           0x68, 15, 0)
  (u8,       log_max_rq,                      0x6c, 28, 24)
  (u8,       log_max_sq,                      0x6c, 20, 16)
  (u8,       log_max_tir,                     0x6c, 12, 8)
  (u8,       log_max_tis,                     0x6c, 4, 0)
  (bool,     basic_cyclic_rcv_wqe,            0x70, 31)
  (u8,       log_max_rmp,                     0x70, 28, 24)
  (u8,       log_max_rqt,                     0x70, 20, 16)
  (u8,       log_max_rqt_size,                0x70, 12, 8)
  (bool,     ext_stride_num_range,            0x74, 31)
  (u8,       log_max_wq_sz,                   0x78, 4, 0)
  (u8,       log_max_vlan_list,               0x7c, 20, 16)
  (bool,     aes_xts_single_block_le_tweak,   0x7c, 14)
  (bool,     aes_xts_multi_block_be_tweak,    0x7c, 13)
  (u8,       log_max_current_mc_list,         0x7c, 12, 8)
  (u8,       log_max_current_uc_list,         0x7c, 4, 0)
  (u64,      general_obj_types,               0x80)
  (u8,       sq_ts_format,                    0x88, 31, 30)
  (u8,       rq_ts_format,                    0x88, 29, 28)
  (u8,       steering_format_version,         0x88, 27, 24)
  (u8,       log_max_uctx,                    0x8c, 28, 24)
  (bool,     crypto,                          0x8c, 22)
  (u8,       log_max_umem,                    0x8c, 20, 16)
  (u16,      max_num_eqs,                     0x8c, 15, 0)
  (bool,     sigerr_domain_and_sig_type,      0x90, 31)
  (u8,       log_max_l2_table,                0x90, 28, 24)
  (u16,      log_uar_page_sz,                 0x90, 15, 0)
  (u32,      device_frequency_mhz,            0x98)
  (u32,      device_frequency_khz,            0x9c)
  (u8,       log_max_dci_stream_channels,     0xb0, 20, 16)
  (u8,       log_max_dci_errored_streams,     0xb0, 12, 8)
  (bool,     mini_cqe_resp_stride_index,      0xb4, 3)
  (bool,     cqe_128_always,                  0xb4, 2)
  (bool,     cqe_compression_128,             0xb4, 1)
  (bool,     cqe_compression,                 0xb4, 0)
  (u16,      cqe_compression_max_num,         0xb8, 15, 0)
  (bool,     tag_matching,                    0xbc, 15)
  (bool,     rndv_offload_rc,                 0xbc, 14)
  (u8,       log_tag_matching_list_sz,        0xbc, 12, 8)
  (u8,       log_max_xrq,                     0xbc, 4, 0)
  (u8,       num_vhca_ports,                  0xc0, 15, 8)
  (bool,     sw_owner_id,                     0xc0, 1)
  (bool,     dma_mmo_qp,                      0xe8, 23));

// Which operations may take a page fault.
WICK_LAYOUT(PagingCaps, 0x100,
  (bool, rc_send,         0x10, 31)
  (bool, rc_receive,      0x10, 30)
  (bool, rc_write,        0x10, 29)
  (bool, rc_read,         0x10, 28)
  (bool, rc_atomic,       0x10, 27)
  (bool, rc_srq_receive,  0x10, 26)
  (bool, ud_send,         0x18, 31)
  (bool, xrc_send,        0x1c, 31)
  (bool, xrc_write,       0x1c, 29)
  (bool, xrc_read,        0x1c, 28)
  (bool, xrc_atomic,      0x1c, 27)
  (bool, xrc_srq_receive, 0x1c, 26)
  (bool, dc_send,         0x20, 31)
  (bool, dc_write,        0x20, 29)
  (bool, dc_read,         0x20, 28)
  (bool, dc_atomic,       0x20, 27)
  (bool, dc_srq_receive,  0x20, 26));

WICK_LAYOUT(AtomicCaps, 0x100,
  (u8,   result_in_host_order,   0x08, 31, 30)
  (bool, host_order_supported,   0x08, 25)
  (u16,  atomic_operations,      0x10, 15, 0)
  (u16,  atomic_size_qp,         0x14, 15, 0)
  (u16,  atomic_size_dc,         0x18, 15, 0));

WICK_LAYOUT(DeviceMemoryCaps, 0x100,
  (bool, memic,                        0x00, 31)
  (u8,   increment_sizes,              0x04, 31, 24)  // Bit n stands for 2^n bytes.
  (u8,   log_min_memic_alloc_size,     0x04, 20, 16)
  (u8,   test_and_set_sizes,           0x04, 15, 8)
  (u8,   log_max_memic_addr_alignment, 0x04, 7, 0)
  (u64,  memic_bar_start_addr,         0x08)
  (u32,  memic_bar_size,               0x10)
  (u32,  max_memic_size,               0x14)
  // The ranges in which software keeps flow tables of its own.
  (u64,  steering_sw_icm_start_address,              0x18)
  (u8,   log_header_modify_sw_icm_size,              0x20, 23, 16)
  (u8,   log_sw_icm_alloc_granularity,               0x20, 13, 8)
  (u8,   log_steering_sw_icm_size,                   0x20, 7, 0)
  (u8,   log_header_modify_pattern_sw_icm_size,      0x24, 7, 0)
  (u64,  header_modify_sw_icm_start_address,         0x28)
  (u64,  header_modify_pattern_sw_icm_start_address, 0x38)
  (u32,  memic_operations,             0x40));  // A bit for each MemicOperation.

WICK_LAYOUT(CryptoCaps, 0x100,
  (bool, wrapped_crypto_operational, 0x00, 31)
  (u8,   wrapped_import_method,      0x00, 7, 0)
  (u8,   log_max_num_deks,           0x04, 20, 16));

// The pages of BAR 0 that hold the doorbells of virtio queues, which the vendor calls VARs.
WICK_LAYOUT(VirtioCaps, 0x100,
  (u8,  log_doorbell_stride,   0x04, 12, 8)
  (u8,  log_doorbell_bar_size, 0x04, 4, 0)  // In pages.
  (u64, doorbell_bar_offset,   0x08));

// The events that DevX programs may ask for, with a bit for each in big-endian words of 64.
WICK_LAYOUT(EventCaps, 0x40,
  (ByteArray<32>, user_affiliated_events,   0x00)
  (ByteArray<32>, user_unaffiliated_events, 0x20)
  (u64,           object_events,            0x00));  // The first word, which holds each EventType.

// Rates are in kilobits a second.
WICK_LAYOUT(QosCaps, 0x100,
  (bool, packet_pacing,                 0x00, 31)
  (bool, nic_sq_scheduling,             0x00, 23)
  (bool, nic_bw_share,                  0x00, 22)
  (bool, nic_rate_limit,                0x00, 21)
  (bool, packet_pacing_uid,             0x00, 20)
  (bool, flow_meter_old,                0x00, 24)
  (u8,   log_max_flow_meter,            0x00, 15, 8)
  (u8,   flow_meter_reg_id,             0x00, 7, 0)  // A bit for each register C that it may use.
  (bool, flow_meter,                    0x04, 23)    // It leaves that register's upper bytes alone.
  (bool, nic_qp_scheduling,             0x04, 30)
  (u8,   log_max_qos_nic_queue_group,   0x04, 20, 16)
  (u32,  packet_pacing_max_rate,        0x08)
  (u32,  packet_pacing_min_rate,        0x0c)
  (u16,  packet_pacing_rate_table_size, 0x10, 15, 0)
  (u32,  max_tsar_bw_share,             0x1c)
  (u16,  nic_element_type,              0x20, 31, 16)  // A bit for each ElementType.
  (u16,  nic_tsar_type,                 0x20, 15, 0));

WICK_LAYOUT(RoceCaps, 0x100,
  (bool, sw_r_roce_src_udp_port,      0x00, 27)
  (bool, fl_rc_qp_when_roce_disabled, 0x00, 26)
  (bool, fl_rc_qp_when_roce_enabled,  0x00, 25)
  (u8,   qp_ts_format,                0x00, 1, 0)
  (u8,   l3_type,                     0x10, 19, 16)
  (u8,   roce_version,                0x10, 7, 0)
  (u16,  r_roce_dest_udp_port,        0x14, 15, 0)
  (u16,  r_roce_max_src_udp_port,     0x18, 31, 16)
  (u16,  r_roce_min_src_udp_port,     0x18, 15, 0)
  (u16,  roce_address_table_size,     0x1c, 15, 0));
// clang-format on

inline u32 MostFlowCounters(const GeneralCaps& caps) {
  return u32{caps.max_flow_counter_31_16()} << 16 | caps.max_flow_counter_15_0();
}

// Older firmware gives only the logarithm.
inline u32 MostEventQueues(const GeneralCaps& caps) {
  return caps.max_num_eqs() != 0 ? caps.max_num_eqs() : 1U << caps.log_max_eq();
}

}  // namespace wick::fw
