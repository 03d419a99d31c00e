// The base transport header and the extended headers that its opcode calls for.
#pragma once

#include "wick/emu/packet.h"

namespace wick::emu {

// An opcode is a service in its top three bits, and an operation.
enum class Service : uint8_t {
  kRc = 0x00,
  kUc = 0x20,
  kDc = 0x40,
  kUd = 0x60,
  kCnp = 0x80,
  kXrc = 0xa0,
};
enum class Operation : uint8_t {
  kSendFirst = 0x00,
  kSendMiddle,
  kSendLast,
  kSendLastImmediate,
  kSendOnly,
  kSendOnlyImmediate,
  kWriteFirst,
  kWriteMiddle,
  kWriteLast,
  kWriteLastImmediate,
  kWriteOnly,
  kWriteOnlyImmediate,
  kReadRequest,
  kReadResponseFirst,
  kReadResponseMiddle,
  kReadResponseLast,
  kReadResponseOnly,
  kAck,
  kAtomicAck,
  kCompareSwap,
  kFetchAdd,
  kConnect,
  kSendLastInvalidate,
  kSendOnlyInvalidate,
  // No capture shows these, so their codes and formats are the model's own. A masked atomic has an
  // RETH, and the operands of its WQE as its payload.
  kMaskedCompareSwap,
  kMaskedFetchAdd,
  kDisconnect,
};

constexpr uint8_t MakeOpcode(Service service, Operation operation) {
  return static_cast<uint8_t>(service) | static_cast<uint8_t>(operation);
}

// The opcodes of a congestion notification packet.
inline constexpr uint8_t kInfiniBandCnp = 0x80, kRoceCnp = 0x81;

// What an opcode means and which headers it brings.
namespace trait {
inline constexpr uint16_t kSend = 1 << 0, kWrite = 1 << 1, kRead = 1 << 2, kAtomic = 1 << 3;
inline constexpr uint16_t kResponse = 1 << 4, kFirst = 1 << 5, kLast = 1 << 6;
inline constexpr uint16_t kDeth = 1 << 7, kXrceth = 1 << 8, kReth = 1 << 9, kAtomicEth = 1 << 10;
inline constexpr uint16_t kAeth = 1 << 11, kAtomicAckEth = 1 << 12;
inline constexpr uint16_t kImmediate = 1 << 13, kInvalidate = 1 << 14, kCongestion = 1 << 15;
inline constexpr uint32_t kDceth = 1 << 16, kConnect = 1 << 17;
inline constexpr uint32_t kOnly = kFirst | kLast;

// Zero for an opcode that is not defined.
inline constexpr std::array<uint32_t, 256> kOf = [] {
  constexpr uint32_t kReliable[] = {
      kSend | kFirst,
      kSend,
      kSend | kLast,
      kSend | kLast | kImmediate,
      kSend | kOnly,
      kSend | kOnly | kImmediate,
      kWrite | kFirst | kReth,
      kWrite,
      kWrite | kLast,
      kWrite | kLast | kImmediate,
      kWrite | kOnly | kReth,
      kWrite | kOnly | kReth | kImmediate,
      kRead | kOnly | kReth,
      kResponse | kRead | kFirst | kAeth,
      kResponse | kRead,
      kResponse | kRead | kLast | kAeth,
      kResponse | kRead | kOnly | kAeth,
      kResponse | kAeth,
      kResponse | kAtomic | kOnly | kAeth | kAtomicAckEth,
      kAtomic | kOnly | kAtomicEth,
      kAtomic | kOnly | kAtomicEth,
      0,
      kSend | kLast | kInvalidate,
      kSend | kOnly | kInvalidate,
      kAtomic | kOnly | kReth,
      kAtomic | kOnly | kReth,
  };
  std::array<uint32_t, 256> table{};
  for (size_t i = 0; i < std::size(kReliable); ++i) {
    const uint32_t traits = kReliable[i];
    const auto operation = static_cast<Operation>(i);
    if (traits == 0) continue;
    table[MakeOpcode(Service::kRc, operation)] = traits;
    table[MakeOpcode(Service::kXrc, operation)] = traits | (traits & kResponse ? 0 : kXrceth);
    table[MakeOpcode(Service::kDc, operation)] = traits | kDceth;
    if (operation < Operation::kReadRequest) table[MakeOpcode(Service::kUc, operation)] = traits;
    if (operation == Operation::kSendOnly || operation == Operation::kSendOnlyImmediate) {
      table[MakeOpcode(Service::kUd, operation)] = traits | kDeth;
    }
  }
  table[MakeOpcode(Service::kDc, Operation::kConnect)] = kDceth | kConnect;
  table[MakeOpcode(Service::kDc, Operation::kDisconnect)] = kDceth;
  table[kInfiniBandCnp] = table[kRoceCnp] = kCongestion;
  return table;
}();
}  // namespace trait

// AETH syndromes. The low five bits of the first two hold credits and an RNR timer.
namespace aeth {
inline constexpr uint8_t kAck = 0x00, kRnrNak = 0x20, kKindMask = 0x60, kNoCredits = 0x1f;
inline constexpr uint8_t kSequenceNak = 0x60, kInvalidRequestNak = 0x61;
inline constexpr uint8_t kAccessNak = 0x62, kOperationNak = 0x63;
// DC's answers to a connect, and to a request on a connection that the target does not have. The
// second is the model's own.
inline constexpr uint8_t kConnected = 0x64, kNotConnected = 0x65;
}  // namespace aeth

inline constexpr uint32_t kPsnMask = 0xffffff;
constexpr uint32_t PsnAdd(uint32_t psn, uint32_t count) { return (psn + count) & kPsnMask; }
// How far `a` is ahead of `b`, modulo 2^24.
constexpr int32_t PsnDistance(uint32_t a, uint32_t b) {
  return static_cast<int32_t>((a - b) << 8) >> 8;
}

// clang-format off
WICK_LAYOUT(Bth, 12,
  (uint8_t,  opcode,      0, 31, 24)
  (bool,     solicited,   0, 23)
  (bool,     migrated,    0, 22)
  (uint8_t,  pad,         0, 21, 20)
  (uint8_t,  version,     0, 19, 16)
  (uint16_t, pkey,        0, 15, 0)
  (bool,     fecn,        4, 31)
  (bool,     becn,        4, 30)
  (uint32_t, dest_qpn,    4, 23, 0)
  (bool,     ack_request, 8, 31)
  (bool,     any_order,   8, 30)  // The model's own use of a reserved bit: the QP takes any order.
  (uint32_t, psn,         8, 23, 0));

// Follows the BTH of every DC packet. The names are inferred from captures.
WICK_LAYOUT(Dceth, 20,
  (uint8_t,  direction,    0, 31, 24)
  (uint32_t, source_qpn,   0, 23, 0)
  (uint32_t, dctn,         4, 23, 0)
  (uint32_t, target_id,    8, 23, 0)  // Each end gives a connection a number of its own.
  (uint32_t, initiator_id, 12));
// clang-format on

namespace dc {
inline constexpr uint8_t kToTarget = 0x11, kToInitiator = 0x10;
// A connect has this as its destination QP and its target_id.
inline constexpr uint32_t kUnassigned = 0xffffff;
// The words that precede a connect's key, and that follow the answer's AETH, in the captures.
inline constexpr uint64_t kConnectFlags = uint64_t{0x20} << 56;
inline constexpr uint8_t kConnectedFlags[8] = {0x10};
}  // namespace dc

// A field after `bth` means something only if the opcode brings its header.
struct TransportHeaders {
  // Initialises member by member. Otherwise GCC clears the whole with a string instruction, which
  // is slow to start.
  WICK_INLINE TransportHeaders() {}  // NOLINT(modernize-use-equals-default)

  uint32_t traits() const { return trait::kOf[bth.opcode()]; }
  Service service() const { return static_cast<Service>(bth.opcode() & 0xe0); }
  Operation operation() const { return static_cast<Operation>(bth.opcode() & 0x1f); }

  Bth bth;
  Dceth dc{};
  uint64_t connect_flags = 0, dc_key = 0;
  uint32_t qkey = 0, source_qpn = 0;  // DETH
  uint32_t xrc_srqn = 0;              // XRCETH
  uint64_t address = 0;               // RETH, AtomicETH
  uint32_t rkey = 0, length = 0;
  uint64_t swap_add = 0, compare = 0;
  uint64_t original = 0;   // AtomicAckETH
  uint32_t immediate = 0;  // ImmDt, IETH
  uint32_t msn = 0;        // AETH
  uint8_t syndrome = 0;
};

namespace internal {

// The order of the extended headers, stated once for reading, writing and measuring.
template <class Headers, class Visitor>
WICK_INLINE void VisitExtendedHeaders(uint32_t traits, Headers& h, Visitor&& visit) {
  if (traits & (trait::kDceth | trait::kDeth | trait::kXrceth | trait::kAtomicEth)) [[unlikely]] {
    if (traits & trait::kDceth) visit(h.dc);
    if (traits & trait::kConnect) visit(h.connect_flags), visit(h.dc_key);
    if (traits & trait::kDeth) visit(h.qkey), visit(h.source_qpn);
    if (traits & trait::kXrceth) visit(h.xrc_srqn);
    if (traits & trait::kAtomicEth) {
      visit(h.address), visit(h.rkey), visit(h.swap_add), visit(h.compare);
    }
  }
  if (traits & trait::kReth) visit(h.address), visit(h.rkey), visit(h.length);
  if (traits & trait::kAeth) {
    visit(h.syndrome, h.msn);
    if (traits & trait::kAtomicAckEth) visit(h.original);
  }
  if (traits & (trait::kImmediate | trait::kInvalidate)) visit(h.immediate);
}

struct HeaderWriter {
  // By value: if its address were taken, none of the headers could stay in registers.
  WICK_INLINE void operator()(Dceth header) { fw::Store(at, header), at += sizeof(header); }
  WICK_INLINE void operator()(uint32_t value) { fw::Store(at, fw::Be32(value)), at += 4; }
  WICK_INLINE void operator()(uint64_t value) { fw::Store(at, fw::Be64(value)), at += 8; }
  WICK_INLINE void operator()(uint8_t high, uint32_t low) { (*this)(uint32_t{high} << 24 | low); }
  uint8_t* at;
};

struct HeaderReader {
  WICK_INLINE void operator()(Dceth& header) { header = fw::Load<Dceth>(at), at += sizeof(header); }
  WICK_INLINE void operator()(uint32_t& value) {
    value = fw::Be32(fw::Load<uint32_t>(at)), at += 4;
  }
  WICK_INLINE void operator()(uint64_t& value) {
    value = fw::Be64(fw::Load<uint64_t>(at)), at += 8;
  }
  WICK_INLINE void operator()(uint8_t& high, uint32_t& low) {
    high = *at;
    (*this)(low);
    low &= 0xffffff;
  }
  const uint8_t* at;
};

}  // namespace internal

// Appends the headers to a packet that has its route and payload, and sets the pad count.
WICK_INLINE void WriteTransport(const TransportHeaders& headers, Packet& packet) {
  Bth bth = headers.bth;
  uint8_t* const start = packet.header + packet.transport_offset;
  bth.set_pad(-packet.payload_size & 3);
  // Stored in the same pieces that a receiver loads, since a load that spans two stores would
  // stall.
  fw::Store(start, uint64_t{bth.w[1]} << 32 | bth.w[0]);
  fw::Store(start + 8, bth.w[2]);
  internal::HeaderWriter writer{start + sizeof(Bth)};
  internal::VisitExtendedHeaders(headers.traits(), headers, writer);
  packet.header_size = static_cast<uint8_t>(writer.at - packet.header);
}

WICK_INLINE Bth ReadBth(const Packet& packet) {
  return fw::Load<Bth>(packet.header + packet.transport_offset);
}

// The QP or DC target that a packet is for. A DC request's BTH names only its connection.
WICK_INLINE uint32_t DestinationNumber(const Packet& packet) {
  const Bth bth = ReadBth(packet);
  if ((trait::kOf[bth.opcode()] & (trait::kDceth | trait::kResponse)) != trait::kDceth) [[likely]]
    return bth.dest_qpn();
  return fw::Load<Dceth>(packet.header + packet.transport_offset + sizeof(Bth)).dctn();
}

// Reads those that `headers.bth` calls for. Gives the offset at which they end.
WICK_INLINE uint32_t ReadExtendedHeaders(const Packet& packet, TransportHeaders& headers) {
  internal::HeaderReader reader{packet.header + packet.transport_offset + sizeof(Bth)};
  internal::VisitExtendedHeaders(headers.traits(), headers, reader);
  return static_cast<uint32_t>(reader.at - packet.header);
}

WICK_INLINE uint32_t ReadTransport(const Packet& packet, TransportHeaders& headers) {
  headers.bth = ReadBth(packet);
  return ReadExtendedHeaders(packet, headers);
}

}  // namespace wick::emu
