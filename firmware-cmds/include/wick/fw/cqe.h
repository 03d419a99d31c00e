// What the adapter reports: completion queue entries and event queue entries.
#pragma once

#include "wick/fw/codes.h"
#include "wick/fw/layout.h"
#include "wick/fw/wqe.h"

namespace wick::fw {

enum class CqeOpcode : u8 {
  kRequest = 0x0,
  kWriteImmediate = 0x1,
  kSend = 0x2,
  kSendImmediate = 0x3,
  kSendInvalidate = 0x4,
  kResize = 0x5,
  kNoPacket = 0x6,
  kSignatureError = 0xc,
  kRequestError = 0xd,
  kReceiveError = 0xe,
  kInvalid = 0xf,
};

// Where a small payload was put in place of the buffer that the WQE names.
enum class CqeFormat : u8 { kPlain = 0, kInline32 = 1, kInline64 = 2, kCompressed = 3 };

// On RoCE, Cqe::sl holds this.
enum class RoceHeader : u8 { kGrh = 0, kIpv6 = 1, kIpv4 = 2 };
// The headers that a received Ethernet frame has.
enum class NetworkKind : u8 { kNone = 0, kIpv6 = 1, kIpv4 = 2 };
enum class TransportKind : u8 { kNone = 0, kTcp = 1, kUdp = 2, kTcpAck = 3, kTcpAckWithData = 4 };

enum class EventType : u8 {
  kCompletion = 0x00,
  kCommunicationEstablished = 0x02,
  kSendQueueDrained = 0x03,
  kCqError = 0x04,
  kQpFatal = 0x05,
  kInternalError = 0x08,
  kPortChange = 0x09,
  kCommandDone = 0x0a,
  kPageRequest = 0x0b,
  kPageFault = 0x0c,
  kQpInvalidRequest = 0x10,
  kQpAccessError = 0x11,
  kSrqError = 0x12,
  kLastWqeReached = 0x13,
  kSrqLimit = 0x14,
  kDctDrained = 0x1c,
  kDctKeyViolation = 0x1d,
};

enum class PortChange : u8 {
  kDown = 1,
  kActive = 4,
  kInitialized = 5,
  kLid = 6,
  kPkey = 7,
  kGuid = 8,
  kReregister = 9
};
// The sub-types of a page fault. The first names a WQE, and the second a range of a key.
inline constexpr u8 kWqeFault = 0, kRdmaFault = 1;

namespace fault_type {
inline constexpr u8 kSharedReceive = 0, kSendOrWrite = 1, kReceive = 2, kReadOrAtomic = 3;
inline constexpr u8 kRemoteRead = 4, kRemoteWrite = 6;
}  // namespace fault_type

// What an event's number counts. Linux finds a DevX RMP's subscribers under kReceive.
enum class QueueType : u8 { kQp = 0, kReceive = 1, kSend = 2 };

enum class CqError : u8 { kOverrun = 1, kAccess = 2 };

// clang-format off
// An error CQE has its syndromes where others have the end of the timestamp.
WICK_LAYOUT(Cqe, 0x40,
  (u16,            slid,            0x14, 15, 0)
  (u8,             grh,             0x18, 29, 28)
  (u8,             sl,              0x18, 27, 24)
  (u32,            source_qpn,      0x18, 23, 0)
  (u32,            user_index,      0x20, 23, 0)
  (u32,            immediate,       0x24)  // Or the key invalidated, or QP1's P_Key.
  (u32,            byte_cnt,        0x2c)
  (u64,            timestamp,       0x30)
  (VendorSyndrome, vendor_syndrome, 0x34, 15, 8)
  (Syndrome,       syndrome,        0x34, 7, 0)
  (WqeOpcode,      wqe_opcode,      0x38, 31, 24)
  (u32,            qpn,             0x38, 23, 0)
  (u16,            wqe_counter,     0x3c, 31, 16)
  (u8,             signature,       0x3c, 15, 8)
  (CqeOpcode,      opcode,          0x3c, 7, 4)
  (CqeFormat,      format,          0x3c, 3, 2)
  (bool,           solicited,       0x3c, 1)
  (bool,           owner,           0x3c, 0)
  (u8,             ml_path,         0x10, 22, 16)  // The low bits of a datagram's DLID.
  // Of a received Ethernet frame.
  (u32,            rss_hash,           0x0c)
  (u8,             rss_transport_type, 0x10, 31, 30)
  (u8,             rss_network_type,   0x10, 27, 26)
  (u16,            checksum,           0x14, 31, 16)  // The sum of its IP packet.
  (bool,           l4_ok,              0x1c, 26)
  (bool,           l3_ok,              0x1c, 25)
  (bool,           l2_ok,              0x1c, 24)
  (bool,           ip_fragment,        0x1c, 23)
  (TransportKind,  transport_kind,     0x1c, 22, 20)
  (NetworkKind,    network_kind,       0x1c, 19, 18)
  (bool,           vlan_stripped,      0x1c, 16)
  (u16,            vlan_tci,           0x1c, 15, 0)
  (u16,            frame_bytes,        0x2c, 15, 0)
  (u32,            flow_tag,           0x38, 23, 0)
  (bool,           outer_ipv6,         0x00, 25)
  (bool,           tunneled,           0x00, 24)  // The other fields are then of its inner headers.
  // Of a striding queue, whose wqe_counter is the frame's first stride.
  (u16,            wqe_id,             0x00, 15, 0)
  (bool,           filler,             0x2c, 31)  // It has no frame, and only uses strides up.
  (u16,            strides,            0x2c, 30, 16));

// One completion of a compressed run. The run's first CQE has the fields that all share, and the
// run's length as byte_cnt. Eight mini CQEs fill the run's second entry, and then its entries 8, 16
// and so on, counted from 0. A run never passes the end of the ring.
WICK_LAYOUT(MiniCqe, 8,
  (u16,       wqe_counter, 0, 31, 16)  // These two are a request's only.
  (WqeOpcode, wqe_opcode,  0, 15, 8)
  // The mini CQE of a frame has the hash or the checksum, as the CQ asks.
  (u32,       rss_hash,    0)
  (u16,       checksum,    0, 31, 16)
  (u16,       stride,      0, 15, 0)  // Beside the checksum, if the CQ asks for both.
  (u32,       byte_cnt,    4));

// The type says which of the fields from 0x20 on are present.
WICK_LAYOUT(Eqe, 0x40,
  (EventType, type,          0x00, 23, 16)
  (u8,        sub_type,      0x00, 7, 0)
  (u32,       command_slots, 0x20)
  (u32,       failed_cqn,    0x20)
  (u16,       function_id,   0x20, 15, 0)
  (u32,       num_pages,     0x24)  // Signed: a negative count offers pages back.
  (u8,        port,          0x28, 31, 28)
  (CqError,   cq_error,      0x28, 7, 0)
  (QueueType, queue_type,    0x34, 31, 24)
  (u32,       number,        0x38)  // Of the CQ, QP, SRQ or DCT.
  (bool,      owner,         0x3c, 0)
  // Of a page fault. An RDMA fault has its token in the place of a queue's number.
  (u32,       bytes_committed, 0x20)
  (u16,       wqe_index,       0x24, 15, 0)
  (u32,       r_key,           0x24)
  (u16,       packet_length,   0x28, 15, 0)
  (u32,       wqe_token,       0x2c)
  (u32,       rdma_op_len,     0x2c)
  (u64,       rdma_va,         0x30)
  (u8,        fault_type,      0x38, 26, 24)
  (u32,       fault_queue,     0x38, 23, 0));
// clang-format on

constexpr u64 EventBit(EventType type) { return u64{1} << static_cast<u8>(type); }
inline constexpr u64 kDcEvents =
    EventBit(EventType::kDctDrained) | EventBit(EventType::kDctKeyViolation);

}  // namespace wick::fw
