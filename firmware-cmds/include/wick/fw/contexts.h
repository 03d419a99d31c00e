// The contexts that describe the adapter's objects in commands.
#pragma once

#include "wick/fw/layout.h"

namespace wick::fw {

enum class QpState : u8 {
  kReset = 0,
  kInit = 1,
  kRtr = 2,
  kRts = 3,
  kSendError = 4,
  kDrained = 5,
  kError = 6
};
enum class ServiceType : u8 {
  kRc = 0x0,
  kUc = 0x1,
  kUd = 0x2,
  kXrc = 0x3,
  kDci = 0x5,
  kDct = 0x6,  // Made by CREATE_DCT, not by CREATE_QP.
  kQp0 = 0x7,
  kQp1 = 0x8,
  kUmr = 0xc,
};
enum class ReceiveQueueType : u8 { kOwn = 0, kShared = 1, kNone = 3 };
enum class AccessMode : u8 {
  kPhysical = 0,
  kMtt = 1,
  kKlm = 2,
  kKsm = 3,
  kDeviceMemory = 5,
  kSteeringMemory = 4,
};
enum class MiniCqeFormat : u8 { kHash = 0, kChecksum = 1, kChecksumAndStride = 3 };
enum class WorkQueueType : u8 {
  kLinkedList = 0,
  kCyclic = 1,
  kLinkedStriding = 2,
  kCyclicStriding = 3
};
enum class DctState : u8 { kActive = 0, kDraining = 1, kDrained = 2 };
enum class RmpState : u8 { kReady = 1, kError = 3 };

// Which optional parts of a QP context a transition applies.
namespace optional {
inline constexpr u32 kAlternatePath = 1 << 0;
inline constexpr u32 kRemoteRead = 1 << 1;
inline constexpr u32 kRemoteAtomic = 1 << 2;
inline constexpr u32 kRemoteWrite = 1 << 3;
inline constexpr u32 kPkeyIndex = 1 << 4;
inline constexpr u32 kQkey = 1 << 5;
inline constexpr u32 kRnrTimer = 1 << 6;
inline constexpr u32 kPortAffinity = 1 << 15;
inline constexpr u32 kPort = 1 << 16;
inline constexpr u32 kCounterSet = 1 << 25;
inline constexpr u32 kDrainOnBadSignature = 1 << 11;
// Of opt_param_mask_95_32.
inline constexpr u64 kDcStreamReset = 1 << 0;
inline constexpr u64 kRateGroups = 1 << 1;
inline constexpr u64 kUdpSourcePort = 1 << 2;
inline constexpr u64 kMemoryMoves = 1 << 3;
}  // namespace optional

inline constexpr u8 kPathMigrated = 3;
inline constexpr u8 kRendezvousOffload = 1;  // Of a QP or an XRQ.
inline constexpr u8 kAtomicMode8Bytes = 3;   // Masked ones too, and those of 4 bytes.
inline constexpr u8 kCqeSize64 = 0, kCqeSize128 = 1, kCqeSize128Padded = 2;
// For cs_res and cs_req: how many bytes of a receive, or of a read's answer, may ride in the CQE.
inline constexpr u8 kScatterReceive32 = 1, kScatterReceive64 = 2;
inline constexpr u8 kScatterRequest32 = 0x11, kScatterRequest64 = 0x22;
inline constexpr u32 kNoQpn = 0xffffff;        // An mkey that any QP of its PD may use.
inline constexpr u32 kNoUserIndex = 0xffffff;  // CQEs then name the SRQ instead.
inline constexpr u16 kSharedUid = 0xffff;
inline constexpr u64 kMttReadable = 1;
inline constexpr u64 kMttWritable = 2;

// clang-format off
WICK_LAYOUT(AddressPath, 0x2c,
  (bool, fl,             0x00, 31)
  (u16,  pkey_index,     0x00, 15, 0)
  (bool, grh,            0x04, 23)
  (u8,   mlid,           0x04, 22, 16)
  (u16,  rlid,           0x04, 15, 0)
  (u8,   ack_timeout,    0x08, 31, 27)
  (u8,   src_addr_index, 0x08, 23, 16)
  (u8,   stat_rate,      0x08, 11, 8)
  (u8,   hop_limit,      0x08, 7, 0)
  (u8,   tclass,         0x0c, 27, 20)
  (u32,  flow_label,     0x0c, 19, 0)
  (Gid,  rgid_rip,       0x10)
  (u8,   dscp,           0x20, 21, 16)
  (u16,  udp_sport,      0x20, 15, 0)
  (u8,   eth_prio,       0x24, 30, 28)
  (u8,   sl,             0x24, 27, 24)
  (u8,   vhca_port_num,  0x24, 23, 16)
  (Mac,  rmac,           0x26));

WICK_LAYOUT(QpContext, 0xe8,
  (QpState,          state,                0x00, 31, 28)
  (u8,               lag_tx_port_affinity, 0x00, 27, 24)
  (ServiceType,      st,                   0x00, 23, 16)
  (u8,               pm_state,             0x00, 12, 11)
  (u8,               offload_type,         0x00, 7, 4)
  (bool,             wq_signature,         0x04, 31)
  (bool,             block_lb_mc,          0x04, 30)
  (bool,             drain_sigerr,         0x04, 26)
  (bool,             dp_ordering_0,        0x04, 25)  // Reads and writes may come out of order.
  (u32,              pd,                   0x04, 23, 0)
  (u8,               mtu,                  0x08, 31, 29)
  (u8,               log_msg_max,          0x08, 28, 24)
  (u8,               log_rq_size,          0x08, 22, 19)
  (u8,               log_rq_stride,        0x08, 18, 16)
  (bool,             no_sq,                0x08, 15)
  (u8,               log_sq_size,          0x08, 14, 11)
  (u8,               ts_format,            0x08, 7, 6)
  (bool,             rlky,                 0x08, 4)
  (u8,               counter_set_id,       0x0c, 31, 24)
  (u32,              uar_page,             0x0c, 23, 0)
  (u32,              user_index,           0x10, 23, 0)
  (u8,               log_page_size,        0x14, 28, 24)
  (u32,              remote_qpn,           0x14, 23, 0)
  (AddressPath,      primary_address_path, 0x18)
  (u8,               log_ack_req_freq,     0x70, 31, 28)
  (u8,               log_sra_max,          0x70, 23, 21)
  (u8,               retry_count,          0x70, 18, 16)
  (u8,               rnr_retry,            0x70, 15, 13)
  (bool,             fre,                  0x70, 11)
  (u32,              next_send_psn,        0x78, 23, 0)
  (u32,              cqn_snd,              0x7c, 23, 0)
  (u8,               log_num_dci_stream_channels, 0x7c, 28, 24)
  (u8,               log_num_dci_errored_streams, 0x80, 28, 24)
  (u32,              last_acked_psn,       0x88, 23, 0)
  (u8,               log_rra_max,          0x90, 23, 21)
  (u8,               atomic_mode,          0x90, 19, 16)
  (bool,             rre,                  0x90, 15)
  (bool,             rwe,                  0x90, 14)
  (bool,             rae,                  0x90, 13)
  (u8,               page_offset,          0x90, 11, 6)
  (bool,             dp_ordering_1,        0x90, 3)  // So may sends.
  (u8,               min_rnr_nak,          0x94, 28, 24)
  (u32,              next_rcv_psn,         0x94, 23, 0)
  (u32,              xrcd,                 0x98, 23, 0)
  (u32,              cqn_rcv,              0x9c, 23, 0)
  (u64,              dbr_addr,             0xa0)
  (u32,              q_key,                0xa8)
  (ReceiveQueueType, rq_type,              0xac, 26, 24)
  (u32,              srqn_rmpn_xrqn,       0xac, 23, 0)
  (u32,              rmsn,                 0xb0, 23, 0)
  (u16,              hw_sq_wqebb_counter,  0xb4, 31, 16)
  (u16,              sw_sq_wqebb_counter,  0xb4, 15, 0)
  (u32,              hw_rq_counter,        0xb8)
  (u8,               cs_req,               0xc4, 15, 8)
  (u8,               cs_res,               0xc4, 7, 0)
  (bool,             dbr_umem_valid,       0xd0, 28)
  (u32,              dbr_umem_id,          0xe4));

WICK_LAYOUT(QpExtension, 0xc0,
  (bool, mmo,                          0x00, 29)  // The QP may move memory.
  (u16,  dci_stream_channel_id,        0x00, 15, 0)
  (u32,  qos_queue_group_id_requester, 0x04)
  (u32,  qos_queue_group_id_responder, 0x08));

WICK_LAYOUT(DctContext, 0x40,
  (DctState, state,                         0x00, 27, 24)
  (u32,      user_index,                    0x04, 23, 0)
  (u32,      cqn,                           0x08, 23, 0)
  (u8,       counter_set_id,                0x0c, 31, 24)
  (u8,       atomic_mode,                   0x0c, 23, 20)
  (bool,     rre,                           0x0c, 19)
  (bool,     rwe,                           0x0c, 18)
  (bool,     rae,                           0x0c, 17)
  (u8,       cs_res,                        0x10, 23, 16)
  (u8,       min_rnr_nak,                   0x10, 12, 8)
  (u32,      srqn_xrqn,                     0x14, 23, 0)
  (u32,      pd,                            0x18, 23, 0)
  (u8,       tclass,                        0x1c, 31, 24)
  (u32,      flow_label,                    0x1c, 19, 0)
  (u64,      dc_access_key,                 0x20)
  (u8,       mtu,                           0x28, 26, 24)
  (u8,       port,                          0x28, 23, 16)
  (u16,      pkey_index,                    0x28, 15, 0)
  (u8,       my_addr_index,                 0x2c, 23, 16)
  (u8,       hop_limit,                     0x2c, 7, 0)
  (u32,      dc_access_key_violation_count, 0x30)
  (u8,       eth_prio,                      0x34, 10, 8)
  (u8,       dscp,                          0x34, 5, 0));

WICK_LAYOUT(MkeyContext, 0x40,
  (bool,       free,                      0x00, 30)
  (u8,         access_mode_4_2,           0x00, 28, 26)
  (bool,       relaxed_ordering_write,    0x00, 18)
  (bool,       umr_en,                    0x00, 15)
  (bool,       a,                         0x00, 14)
  (bool,       rw,                        0x00, 13)
  (bool,       rr,                        0x00, 12)
  (bool,       lw,                        0x00, 11)
  (bool,       lr,                        0x00, 10)
  (AccessMode, access_mode_1_0,           0x00, 9, 8)
  (u32,        qpn,                       0x04, 31, 8)
  (u8,         mkey_7_0,                  0x04, 7, 0)
  (bool,       length64,                  0x0c, 31)
  (bool,       bsf_en,                    0x0c, 30)
  (bool,       expected_sigerr_count,     0x0c, 26)
  (bool,       en_rinval,                 0x0c, 24)
  (u32,        pd,                        0x0c, 23, 0)
  (u64,        start_addr,                0x10)
  (u64,        len,                       0x18)
  (u32,        bsf_octword_size,          0x20)
  (u32,        translations_octword_size, 0x34)
  (bool,       relaxed_ordering_read,     0x38, 6)
  (u8,         log_page_size,             0x38, 4, 0)
  (u8,         crypto_en,                 0x3c, 28, 27));

WICK_LAYOUT(CqContext, 0x40,
  (u8,            status,                 0x00, 31, 28)
  (bool,          dbr_umem_valid,         0x00, 25)
  (u8,            cqe_sz,                 0x00, 23, 21)
  (bool,          cc,                     0x00, 20)
  (bool,          oi,                     0x00, 17)
  (bool,          cqe_comp_en,            0x00, 14)
  (MiniCqeFormat, mini_cqe_res_format,    0x00, 13, 12)
  (u8,            cqe_compression_layout, 0x00, 1, 0)
  (u32,           dbr_umem_id,            0x04)
  (u8,            page_offset,            0x08, 11, 6)
  (u8,            log_cq_size,            0x0c, 28, 24)
  (u32,           uar_page,               0x0c, 23, 0)
  (u16,           cq_period,              0x10, 27, 16)
  (u16,           cq_max_count,           0x10, 15, 0)
  (u32,           c_eqn,                  0x14)
  (u8,            log_page_size,          0x18, 28, 24)
  (u32,           consumer_counter,       0x28, 23, 0)
  (u32,           producer_counter,       0x2c, 23, 0)
  (u64,           dbr_addr,               0x38));

WICK_LAYOUT(EqContext, 0x40,
  (u8,   status,           0x00, 31, 28)
  (bool, oi,               0x00, 17)
  (u8,   page_offset,      0x08, 11, 6)
  (u8,   log_eq_size,      0x0c, 28, 24)
  (u32,  uar_page,         0x0c, 23, 0)
  (u16,  intr,             0x14, 11, 0)
  (u8,   log_page_size,    0x18, 28, 24)
  (u32,  consumer_counter, 0x28, 23, 0)
  (u32,  producer_counter, 0x2c, 23, 0));

WICK_LAYOUT(WorkQueueContext, 0xc0,
  (WorkQueueType, wq_type,                0x00, 31, 28)
  (bool,          wq_signature,           0x00, 27)
  (u8,            page_offset,            0x04, 20, 16)
  (u16,           lwm,                    0x04, 15, 0)
  (u32,           pd,                     0x08, 23, 0)
  (u32,           uar_page,               0x0c, 23, 0)
  (u64,           dbr_addr,               0x10)
  (u32,           hw_counter,             0x18)
  (u8,            log_wq_stride,          0x20, 19, 16)
  (u8,            log_wq_pg_sz,           0x20, 12, 8)
  (u8,            log_wq_sz,              0x20, 4, 0)
  (bool,          dbr_umem_valid,         0x24, 31)
  (bool,          wq_umem_valid,          0x24, 30)
  (u8,            log_wqe_num_of_strides, 0x24, 11, 8)
  (bool,          two_byte_shift_en,      0x24, 7)
  (u8,            log_wqe_stride_size,    0x24, 2, 0)
  (u32,           dbr_umem_id,            0x28)
  (u32,           wq_umem_id,             0x2c)
  (u64,           wq_umem_offset,         0x30));

// A shared receive queue.
WICK_LAYOUT(RmpContext, 0xf0,
  (RmpState,         state,                0x00, 23, 20)
  (bool,             basic_cyclic_rcv_wqe, 0x04, 31)
  (WorkQueueContext, wq,                   0x30));

WICK_LAYOUT(XrcSrqContext, 0x40,
  (u8,   log_xrc_srq_size, 0x00, 27, 24)
  (bool, wq_signature,     0x04, 31)
  (u8,   log_rq_stride,    0x04, 26, 24)
  (u32,  xrcd,             0x04, 23, 0)
  (u8,   page_offset,      0x08, 31, 26)
  (bool, dbr_umem_valid,   0x08, 24)
  (u32,  cqn,              0x08, 23, 0)
  (u32,  dbr_umem_id,      0x0c)
  (u8,   log_page_size,    0x10, 29, 24)
  (u32,  user_index,       0x10, 23, 0)
  (u32,  pd,               0x18, 23, 0)
  (u16,  lwm,              0x1c, 31, 16)
  (u16,  wqe_cnt,          0x1c, 15, 0)
  (u64,  dbr_addr,         0x28));

WICK_LAYOUT(UmemContext, 0x20,
  (u8,  log_page_size, 0x10, 4, 0)
  (u32, page_offset,   0x14)
  (u64, num_of_mtt,    0x18));
// clang-format on

constexpr u32 CqeBytes(u8 cqe_sz) { return cqe_sz == kCqeSize64 ? 64 : 128; }

inline AccessMode ModeOf(const MkeyContext& context) {
  return static_cast<AccessMode>(context.access_mode_4_2() << 2 |
                                 static_cast<u8>(context.access_mode_1_0()));
}
inline MkeyContext WithMode(MkeyContext context, AccessMode mode) {
  return context.set_access_mode_1_0(mode).set_access_mode_4_2(static_cast<u8>(mode) >> 2);
}

}  // namespace wick::fw
