// Work queue entries: what software puts in send and receive rings.
#pragma once

#include "wick/fw/layout.h"

namespace wick::fw {

inline constexpr u32 kSegmentBytes = 16;  // The unit of ControlSegment::ds.
inline constexpr u32 kBlockBytes = 64;    // The unit of a send ring.
inline constexpr u32 kMaxWqeBytes = 1024;
inline constexpr u32 kEndOfListKey = 0x100;
inline constexpr u32 kGrhBytes = 40;  // Precede the payload of every datagram received.

// A QP's doorbell record is two big-endian counters.
inline constexpr u32 kReceiveRecord = 0;
inline constexpr u32 kSendRecord = 1;

enum class WqeOpcode : u8 {
  kNop = 0x00,
  kSendInvalidate = 0x01,
  kWrite = 0x08,
  kWriteImmediate = 0x09,
  kSend = 0x0a,
  kSendImmediate = 0x0b,
  kLargeSend = 0x0e,  // Cut into TCP segments or UDP datagrams.
  kRead = 0x10,
  kCompareSwap = 0x11,
  kFetchAdd = 0x12,
  kMaskedCompareSwap = 0x14,
  kMaskedFetchAdd = 0x15,
  kSetPsv = 0x20,
  kUmr = 0x25,
  kTagList = 0x28,
  kMemoryMove = 0x2f,
};

// Values of ControlSegment::opmod.
inline constexpr u8 kMasked4Bytes = 8, kMasked8Bytes = 9, kMoveByDma = 1;
// In the place of an indirect table's first key, this marks a RepeatBlock. No key has the value.
inline constexpr u32 kRepeatBlockMark = 0x400;

enum class Fence : u8 { kNone = 0, kSmall = 1, kFence = 2, kStrong = 3, kSmallAndFence = 4 };

// Which parts of an mkey a UMR request changes.
namespace umr_mask {
inline constexpr u64 kLength = 1 << 0;
inline constexpr u64 kPageSize = 1 << 1;
inline constexpr u64 kStartAddress = 1 << 6;
inline constexpr u64 kPd = 1 << 7;
inline constexpr u64 kRemoteInvalidate = 1 << 8;
inline constexpr u64 kSignatureErrors = 1 << 9;
inline constexpr u64 kBsfEnable = 1 << 12;
inline constexpr u64 kKey = 1 << 13;
inline constexpr u64 kQpn = 1 << 14;
inline constexpr u64 kLocalRead = 1 << 17;
inline constexpr u64 kLocalWrite = 1 << 18;
inline constexpr u64 kRemoteRead = 1 << 19;
inline constexpr u64 kRemoteWrite = 1 << 20;
inline constexpr u64 kAtomic = 1 << 21;
inline constexpr u64 kRelaxedWrite = 1 << 25;
inline constexpr u64 kFree = 1 << 29;
inline constexpr u64 kRelaxedRead = 1ULL << 47;
}  // namespace umr_mask

// clang-format off
// Its first eight bytes are also the send doorbell.
WICK_LAYOUT(ControlSegment, 0x10,
  (u8,        opmod,     0x00, 31, 24)
  (u16,       index,     0x00, 23, 8)
  (WqeOpcode, opcode,    0x00, 7, 0)
  (u32,       qpn,       0x04, 31, 8)
  (u8,        ds,        0x04, 7, 0)  // Up to 64: real adapters take a WQE of 1,024 bytes.
  (u16,       dc_stream, 0x08, 23, 8)
  (Fence,     fence,     0x08, 7, 5)
  (bool,      signaled,  0x08, 3)
  (bool,      solicited, 0x08, 1)
  (u32,       imm,       0x0c));

WICK_LAYOUT(RemoteSegment, 0x10,
  (u64, raddr, 0x00)
  (u32, rkey,  0x08));

WICK_LAYOUT(AtomicSegment, 0x10,
  (u64, swap_add, 0x00)
  (u64, compare,  0x08));

// A byte count of zero means 2 GiB. An indirect key's entries have this shape too.
WICK_LAYOUT(DataSegment, 0x10,
  (u32, byte_count, 0x00)
  (u32, lkey,       0x04)
  (u64, addr,       0x08));

// Stands where a DataSegment would. The bytes follow at once, padded to a whole segment.
WICK_LAYOUT(InlineHeader, 4,
  (bool, is_inline,  0, 31)
  (u32,  byte_count, 0, 9, 0));

WICK_LAYOUT(XrcSegment, 0x10,
  (u32, xrc_srqn, 0));

// Only the first 16 bytes are present unless `extended` is set.
WICK_LAYOUT(AddressVector, 0x30,
  (u32,  qkey,       0x00)
  (u64,  dc_key,     0x00)
  (bool, extended,   0x08, 31)
  (u32,  dqp,        0x08, 23, 0)
  (u8,   sl,         0x0c, 27, 24)
  (bool, fl,         0x0c, 23)
  (u16,  rlid,       0x0c, 15, 0)  // The UDP source port on RoCEv2.
  (Mac,  rmac,       0x14)
  (u8,   tclass,     0x18, 15, 8)
  (u8,   hop_limit,  0x18, 7, 0)
  (bool, grh,        0x1c, 30)
  (u8,   gid_index,  0x1c, 27, 20)
  (u32,  flow_label, 0x1c, 19, 0)
  (Gid,  rgid,       0x20)
  (u8,   mlid,       0x0c, 22, 16));  // The low bits of the source LID.

// Followed by an MkeyContext, then by the entries or a DataSegment that points to them.
WICK_LAYOUT(UmrSegment, 0x30,
  (bool, is_inline,        0x00, 31)
  (bool, fail_if_free,     0x00, 30)
  (bool, fail_unless_free, 0x00, 29)
  (bool, offset_valid,     0x00, 28)
  (bool, check_qpn,        0x00, 27)
  (u16,  xlt_octowords,    0x04, 31, 16)
  (u16,  xlt_offset,       0x04, 15, 0)  // Without offset_valid, the size of the BSFs that follow.
  (u64,  mkey_mask,        0x08)
  (u32,  xlt_offset_47_16, 0x10));

// Starts the table of an interleaved key. Each cycle takes a piece from every entry that follows.
WICK_LAYOUT(RepeatBlock, 0x10,
  (u32, byte_count,   0x00)  // Of a cycle.
  (u32, op,           0x04)
  (u32, repeat_count, 0x08)
  (u16, num_ent,      0x0c, 15, 0));

WICK_LAYOUT(RepeatEntry, 0x10,
  (u16, stride,     0x00, 31, 16)
  (u16, byte_count, 0x00, 15, 0)
  (u32, memkey,     0x04)
  (u64, va,         0x08));

// Starts each entry of a shared receive queue.
WICK_LAYOUT(NextSegment, 0x10,
  (u16, next_wqe_index, 0, 15, 0));
// clang-format on

constexpr u32 BlocksFor(u32 segments) { return (segments + 3) / 4; }
// What follows the remote address of a masked atomic, each big-endian and of the atomic's size: the
// value to swap in, the one to compare with and a mask for each; or the addend and a mask of the
// bits from which no carry passes on.
constexpr u32 MaskedOperandSegments(WqeOpcode opcode, u8 opmod) {
  return opcode == WqeOpcode::kMaskedCompareSwap && opmod == kMasked8Bytes ? 2 : 1;
}
constexpr u32 InlineSegments(u32 bytes) {
  return (u32{sizeof(InlineHeader)} + bytes + kSegmentBytes - 1) / kSegmentBytes;
}

}  // namespace wick::fw
