// The messages of InfiniBand's communication manager, each a whole management datagram.
#pragma once

#include <optional>

#include "wick/fw/layout.h"

namespace wick::internal::cm {

using fw::ByteArray;
using fw::u16;
using fw::u32;
using fw::u64;
using fw::u8;

inline constexpr u32 kMadBytes = 256;
inline constexpr u32 kManagementQpn = 1, kManagementQkey = 0x80010000;
inline constexpr u8 kClass = 7, kClassVersion = 2, kSendMethod = 3;
using Mad = ByteArray<kMadBytes>;

enum class Kind : u16 {
  kRequest = 0x10,
  kMra = 0x11,  // Message receipt acknowledgement: the answer will take longer.
  kReject = 0x12,
  kReply = 0x13,
  kRtu = 0x14,   // Ready to use.
  kDreq = 0x15,  // The request to disconnect, and its reply.
  kDrep = 0x16,
  kSidrRequest = 0x17,  // Service id resolution, which finds the QP of a UD service.
  kSidrReply = 0x18,
};

// What a rejection or an MRA is about.
enum class About : u8 { kRequest = 0, kReply = 1, kOther = 2 };
enum class Reason : u16 {
  kTimeout = 4,
  kInvalidId = 6,
  kInvalidService = 8,
  kInvalidGid = 12,
  kConsumer = 28,
  kVendorOption = 35,
};
enum class SidrStatus : u8 { kFound = 0, kUnsupported = 1, kRejected = 2 };
enum class TransportType : u8 { kRc = 0, kUc = 1, kExtended = 3 };

// The top byte of a communication id says which process of a node made it.
inline constexpr u32 kProcessShift = 24;

// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
#define WICK_CM_HEADER_ROWS \
  (u8, base_version, 0x00, 31, 24) (u8, management_class, 0x00, 23, 16) \
  (u8, class_version, 0x00, 15, 8) (u8, method, 0x00, 7, 0) (u64, transaction, 0x08) \
  (Kind, kind, 0x10, 31, 16) (u32, local_id, 0x18)
#define WICK_CM_MESSAGE(Name, rows)                                           \
  struct Name {                                                               \
    WICK_FW_BODY(#Name, kMadBytes, WICK_CM_HEADER_ROWS rows)                  \
    Name() {                                                                  \
      set_base_version(1).set_management_class(kClass).set_kind(Kind::k##Name); \
      set_class_version(kClassVersion).set_method(kSendMethod);               \
    }                                                                         \
  }
// NOLINTEND(bugprone-macro-parentheses)

// The fields that all messages share. In requests and SIDR messages, remote_id means nothing.
WICK_LAYOUT(Header, kMadBytes, WICK_CM_HEADER_ROWS
  (u32, remote_id,  0x1c)
  (u64, service_id, 0x20));

WICK_CM_MESSAGE(Request,
  (u64,           service_id,          0x20)
  (u64,           guid,                0x28)
  (u32,           qpn,                 0x38, 31, 8)
  (u8,            responder_resources, 0x38, 7, 0)
  (u8,            initiator_depth,     0x3c, 7, 0)
  (u8,            remote_timeout,      0x40, 7, 3)
  (TransportType, transport,           0x40, 2, 1)
  (bool,          flow_control,        0x40, 0)
  (u32,           psn,                 0x44, 31, 8)
  (u8,            local_timeout,       0x44, 7, 3)
  (u8,            retry_count,         0x44, 2, 0)
  (u16,           pkey,                0x48, 31, 16)
  (u8,            mtu,                 0x48, 15, 12)
  (u8,            rnr_retry,           0x48, 10, 8)
  (u8,            max_retries,         0x48, 7, 4)
  (bool,          srq,                 0x48, 3)
  (u8,            extended_transport,  0x48, 2, 0)
  (u16,           local_lid,           0x4c, 31, 16)
  (u16,           remote_lid,          0x4c, 15, 0)
  (Gid,           local_gid,           0x50)
  (Gid,           remote_gid,          0x60)
  (u32,           flow_label,          0x70, 31, 12)
  (u8,            rate,                0x70, 5, 0)
  (u8,            traffic_class,       0x74, 31, 24)
  (u8,            hop_limit,           0x74, 23, 16)
  (u8,            service_level,       0x74, 15, 12)
  (bool,          subnet_local,        0x74, 11)
  (u8,            ack_timeout,         0x74, 7, 3)
  (ByteArray<92>, private_data,        0xa4));

WICK_CM_MESSAGE(Mra,
  (u32,   remote_id, 0x1c)
  (About, about,     0x20, 31, 30)
  (u8,    timeout,   0x20, 23, 19));

WICK_CM_MESSAGE(Reject,
  (u32,            remote_id,    0x1c)
  (About,          about,        0x20, 31, 30)
  (u8,             detail_bytes, 0x20, 23, 17)
  (Reason,         reason,       0x20, 15, 0)
  (u64,            guid,         0x24)  // A rejection for a time-out names the rejecting node.
  (ByteArray<148>, private_data, 0x6c));

WICK_CM_MESSAGE(Reply,
  (u32,            remote_id,           0x1c)
  (u32,            qpn,                 0x24, 31, 8)
  (u32,            xrc_qpn,             0x28, 31, 8)
  (u32,            psn,                 0x2c, 31, 8)
  (u8,             responder_resources, 0x30, 31, 24)
  (u8,             initiator_depth,     0x30, 23, 16)
  (u8,             ack_delay,           0x30, 15, 11)
  (bool,           flow_control,        0x30, 8)
  (u8,             rnr_retry,           0x30, 7, 5)
  (bool,           srq,                 0x30, 4)
  (u64,            guid,                0x34)
  (ByteArray<196>, private_data,        0x3c));

WICK_CM_MESSAGE(Rtu, (u32, remote_id, 0x1c));
WICK_CM_MESSAGE(Dreq, (u32, remote_id, 0x1c) (u32, remote_qpn, 0x20, 31, 8));
WICK_CM_MESSAGE(Drep, (u32, remote_id, 0x1c));

// Both SIDR messages carry the id of the side that asks.
WICK_CM_MESSAGE(SidrRequest,
  (u16,            pkey,         0x1c, 31, 16)
  (u64,            service_id,   0x20)
  (ByteArray<216>, private_data, 0x28));

WICK_CM_MESSAGE(SidrReply,
  (SidrStatus,   status,       0x1c, 31, 24)
  (u32,            qpn,          0x20, 31, 8)
  (u64,            service_id,   0x24)
  (u32,            qkey,         0x2c)
  (ByteArray<136>, private_data, 0x78));

// Starts the private data of rdma_cm's requests of both kinds. An IPv4 address takes the last
// four bytes of its field.
WICK_LAYOUT(IpHeader, 36,
  (u8,  version,     0x00, 31, 24)
  (u8,  ip_version,  0x00, 23, 20)
  (u16, source_port, 0x00, 15, 0)
  (Gid, source,      0x04)
  (Gid, destination, 0x14));
// clang-format on

inline bool IsMessage(const Header& header) {
  return header.base_version() == 1 && header.management_class() == kClass &&
         header.class_version() == kClassVersion && header.method() == kSendMethod;
}

// What a manager answers to a message that no listener or connection of its own wants.
inline std::optional<Mad> AnswerUnwanted(const Header& asked) {
  const auto answer = [&](auto message) {
    return std::bit_cast<Mad>(message.set_transaction(asked.transaction()));
  };
  switch (asked.kind()) {
    case Kind::kRequest:
      return answer(Reject().set_remote_id(asked.local_id()).set_reason(Reason::kInvalidService));
    case Kind::kReply:
      return answer(Reject()
                        .set_local_id(asked.remote_id())
                        .set_remote_id(asked.local_id())
                        .set_about(About::kReply)
                        .set_reason(Reason::kInvalidId));
    case Kind::kDreq:
      return answer(Drep().set_local_id(asked.remote_id()).set_remote_id(asked.local_id()));
    case Kind::kSidrRequest:
      return answer(SidrReply()
                        .set_local_id(asked.local_id())
                        .set_service_id(asked.service_id())
                        .set_status(SidrStatus::kUnsupported));
    default: return std::nullopt;
  }
}

}  // namespace wick::internal::cm
