// A packet as one run of bytes, for a ring, a message or a switch's queue.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "wick/emu/packet.h"
#include "wick/internal/wire/pieces.h"

namespace wick::emu::internal {

// Precedes a packet's header and payload, in a ring or in a message.
struct Record {
  enum class State : uint8_t { kEmpty, kPacket, kWrap };
  static constexpr uint32_t kLine = 64, kMaxPayload = 4096;

  WICK_INLINE static Record For(const Packet& packet) {
    return {State::kPacket,
            packet.framing,
            packet.network_offset,
            packet.transport_offset,
            packet.header_size,
            0,
            static_cast<uint16_t>(packet.payload_size)};
  }

  // A large payload starts on a line, for the copies' sake.
  WICK_INLINE uint32_t payload_offset() const {
    const uint32_t end = sizeof(Record) + header_size;
    return payload_size < 4 * kLine ? end : WholeLines(end);
  }
  WICK_INLINE uint32_t bytes() const { return WholeLines(payload_offset() + payload_size); }
  WICK_INLINE bool is_sound() const {
    return state == State::kPacket && framing <= Framing::kPlain &&
           network_offset <= transport_offset && transport_offset <= kLongestRoute &&
           transport_offset < header_size && header_size <= Packet::kMaxHeaderBytes &&
           payload_size <= (framing == Framing::kPlain ? PlainFrame::kMaxBytes : kMaxPayload);
  }

  // Writes all but the record itself.
  WICK_INLINE void WriteBody(const Packet& packet, uint8_t* at) const {
    CopyHeader(at + sizeof(Record), packet.header);
    at += payload_offset();
    if (payload_size == sizeof(uint64_t) && packet.payload.size() == 1) {
      return fw::Store(at, fw::Load<uint64_t>(packet.payload[0].data()));
    }
    Flatten(packet.payload, at);
  }

  // The packet views `payload`, which views the record's bytes.
  WICK_INLINE void Read(const uint8_t* at, Packet& packet, Bytes& payload) const {
    CopyHeader(packet.header, at + sizeof(Record));
    packet.framing = framing;
    packet.network_offset = network_offset;
    packet.transport_offset = transport_offset;
    packet.header_size = header_size;
    packet.payload_size = payload_size;
    packet.size = header_size + ((payload_size + 3U) & ~3U) + 4;
    payload = {at + payload_offset(), payload_size};
    packet.payload = {&payload, payload_size == 0 ? 0U : 1U};
  }

  // A copy of fixed size is faster, and the first line has room for it.
  WICK_INLINE void CopyHeader(uint8_t* to, const uint8_t* from) const {
    constexpr uint32_t kInFirstLine = kLine - sizeof(uint64_t);
    header_size <= kInFirstLine ? std::memcpy(to, from, kInFirstLine)
                                : std::memcpy(to, from, header_size);
  }

  State state;
  Framing framing;
  uint8_t network_offset, transport_offset, header_size;
  uint8_t lines_ready;  // In a ring: at least so many lines, from this one on, are written.
  uint16_t payload_size;

 private:
  static constexpr uint32_t kLongestRoute = 68;
  static constexpr uint32_t WholeLines(uint32_t bytes) { return (bytes + kLine - 1) & -kLine; }
};
static_assert(sizeof(Record) == sizeof(uint64_t));

// Reads from each page of the payload. A host escapes from a memory fault by a jump, which must
// come before anything that has a destructor holds a copy.
inline void TouchPayload(const Packet& packet) { TouchPieces(packet.payload); }

// Does nothing if the bytes are not a record.
template <class Visitor>
void VisitRecord(Bytes bytes, Visitor visit) {
  if (bytes.size() < Record::kLine) return;
  const auto record = fw::Load<Record>(bytes.data());
  if (!record.is_sound() || record.bytes() > bytes.size()) return;
  Packet packet{};
  Bytes payload;
  record.Read(bytes.data(), packet, payload);
  visit(packet);
}

// A record with its bytes, outside a ring.
class StoredPacket {
 public:
  explicit StoredPacket(const Packet& packet) : bytes_(Record::For(packet).bytes()) {
    const Record record = Record::For(packet);
    fw::Store(bytes_.data(), record);
    record.WriteBody(packet, bytes_.data());
  }
  explicit StoredPacket(Bytes record) : bytes_(record.begin(), record.end()) {}

  Bytes bytes() const { return bytes_; }
  template <class Visitor>
  void Visit(Visitor visit) const {
    VisitRecord(bytes_, visit);
  }

 private:
  std::vector<uint8_t> bytes_;
};

}  // namespace wick::emu::internal
