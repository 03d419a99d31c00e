// Tag matching. An XRQ is a shared receive queue with a list of tagged buffers beside it.
#pragma once

#include "wick/fw/commands.h"

namespace wick::fw {

inline constexpr u8 kTagTopology = 1;
inline constexpr u16 kArmXrqByRq = 2;  // The op_mod of ARM_RQ.
inline constexpr u8 kTagApplication = 1;
// Beyond this size, headers included, software must carry a rendezvous out.
inline constexpr u32 kLongestRendezvousRequest = 64;

enum class TagProtocol : u8 { kNoTag = 0, kRendezvous = 1, kFinished = 2, kEager = 3 };
enum class TagListOperation : u8 { kSynchronize = 0, kAppend = 1, kRemove = 2 };

enum class TagEvent : u8 {
  kMatched = 0x1,
  kArrived = 0x2,
  kUnexpected = 0x3,
  kNoTag = 0x4,
  kAppended = 0x5,
  kRemoved = 0x6,
  kSynchronized = 0x7,
  kMatchedAndArrived = 0xa,
  kLeftToSoftware = 0xb,  // A rendezvous has matched, and its request is in the buffer.
  kCanceled = 0xc,
};

// clang-format off
// Starts each send to a QP that matches tags.
WICK_LAYOUT(TagHeader, 0x10,
  (TagProtocol, protocol, 0x00, 31, 24)
  (u32,         app_ctx,  0x04)
  (u64,         tag,      0x08));

// Follows that of a rendezvous, and says what the receiver is to read.
WICK_LAYOUT(RendezvousHeader, 0x10,
  (u64, va,   0x00)
  (u32, rkey, 0x08)
  (u32, len,  0x0c));

// To append, a DataSegment follows. The new entry takes the index that the one before it named.
WICK_LAYOUT(TagSegment, 0x20,
  (TagListOperation, operation,   0x00, 31, 28)
  (bool,             signaled,    0x00, 23)
  (bool,             has_sw_cnt,  0x00, 22)
  (u16,              index,       0x00, 15, 0)
  (u16,              sw_cnt,      0x04, 15, 0)  // The unexpected messages that software has seen.
  (u64,              append_tag,  0x10)
  (u64,              append_mask, 0x18));

// What a CQE of an XRQ has beyond a receive's. That of a match starts with the TagHeader.
WICK_LAYOUT(TagCqe, 0x40,
  (bool,     success,      0x00, 31)
  (u16,      hw_phase_cnt, 0x04, 31, 16)
  (u8,       app,          0x28, 31, 24)
  (TagEvent, app_op,       0x28, 23, 16)
  (u16,      app_info,     0x28, 15, 0));  // The entry's index.

WICK_LAYOUT(XrqContext, 0x140,
  (u8,               state,                0x00, 31, 28)
  (u8,               topology,             0x00, 11, 8)
  (u8,               offload,              0x00, 3, 0)
  (u32,              user_index,           0x04, 23, 0)
  (u32,              cqn,                  0x08, 23, 0)
  (u8,               log_matching_list_sz, 0x20, 31, 28)
  (u16,              append_next_index,    0x20, 15, 0)
  (u16,              sw_phase_cnt,         0x24, 31, 16)
  (u16,              hw_phase_cnt,         0x24, 15, 0)
  (WorkQueueContext, wq,                   0x80));

WICK_COMMAND(CreateXrq, CREATE_XRQ, 0x717,
  0x150, (XrqContext, ctx, 0x10),
  0x10, (u32, xrqn, 0x08, 23, 0));
WICK_COMMAND(DestroyXrq, DESTROY_XRQ, 0x718, 0x10, (u32, xrqn, 0x08, 23, 0), 0x10, );
WICK_COMMAND(QueryXrq, QUERY_XRQ, 0x719,
  0x10, (u32, xrqn, 0x08, 23, 0),
  0x150, (XrqContext, ctx, 0x10));
WICK_COMMAND(ArmXrq, ARM_XRQ, 0x71a,
  0x10, (u32, xrqn, 0x08, 23, 0) (u16, lwm, 0x0c, 15, 0),
  0x10, );
WICK_COMMAND(ArmRq, ARM_RQ, 0x703,
  0x10, (u32, srq_number, 0x08, 23, 0) (u16, lwm, 0x0c, 15, 0),
  0x10, );
// clang-format on

}  // namespace wick::fw
