// A ring of packets in shared memory, from one process to another. The reader polls the next
// record itself, so that a small packet moves one cache line.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include "hosts/shared/payload_copier.h"
#include "wick/emu/packet.h"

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
    for (const Bytes piece : packet.payload) at = std::copy(piece.begin(), piece.end(), at);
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
  uint8_t network_offset, transport_offset, header_size, unused;
  uint16_t payload_size;

 private:
  static constexpr uint32_t kLongestRoute = 68;
  static constexpr uint32_t WholeLines(uint32_t bytes) { return (bytes + kLine - 1) & -kLine; }
};
static_assert(sizeof(Record) == sizeof(uint64_t));

// A record with its bytes, outside a ring.
class StoredPacket {
 public:
  explicit StoredPacket(const Packet& packet);
  explicit StoredPacket(Bytes record) : bytes_(record.begin(), record.end()) {}

  Bytes bytes() const { return bytes_; }
  // Does nothing if the bytes are not a record.
  template <class Visitor>
  void Visit(Visitor visit) const {
    if (bytes_.size() < Record::kLine) return;
    const auto record = fw::Load<Record>(bytes_.data());
    if (!record.is_sound() || record.bytes() > bytes_.size()) return;
    Packet packet{};
    Bytes payload;
    record.Read(bytes_.data(), packet, payload);
    visit(packet);
  }

 private:
  std::vector<uint8_t> bytes_;
};

struct Ring {
  static constexpr uint32_t kBytes = 512 << 10;
  // The writer wraps early until the reader lags, so that a quiet ring costs little memory.
  static constexpr uint32_t kFirstBytes = 16 << 10;
  static constexpr uint32_t kStart = 256;  // Offsets count from the ring's first byte.

  WICK_INLINE uint8_t* At(uint32_t offset) { return reinterpret_cast<uint8_t*>(this) + offset; }
  WICK_INLINE std::atomic<uint64_t>& WordAt(uint32_t offset) {
    return *reinterpret_cast<std::atomic<uint64_t>*>(At(offset));
  }

  std::atomic<uint32_t> tail;  // The offset of the first record unread.
  alignas(128) std::atomic<bool> writer_waits;
  std::atomic<bool> is_parked;  // The reader does not poll it, and must be told of packets.
};

class RingWriter {
 public:
  RingWriter() = default;
  explicit RingWriter(Ring& ring) : ring_(&ring) { ring.tail = Ring::kStart; }

  // False if there is no room. `spare` is the memory by which rings may still grow.
  WICK_INLINE bool Write(const Packet& packet, uint32_t& spare) {
    const Record record = Record::For(packet);
    if (record.bytes() != Record::kLine || staged_count_ == staged_.size() ||
        head_ + Record::kLine >= cleared_to_) {
      return WriteNow(packet, spare);
    }
    uint8_t* line = staged_[staged_count_].data();
    fw::Store(line, record);
    record.WriteBody(packet, line);
    ++staged_count_;
    head_ += Record::kLine;
    return true;
  }
  // Lets the reader see all that has been written.
  WICK_INLINE void Publish() {
    Unstage();
    if (withheld_at_ == 0) return;
    PayloadCopier::Settle();
    Announce(std::exchange(withheld_at_, 0), withheld_);
  }
  // Work that can wait until the packets are on their way.
  WICK_INLINE void PrepareForMore() {
    if (cleared_to_ != 0 && head_ + kClearedLines / 2 * Record::kLine > cleared_to_) ClearAhead();
  }

  Ring& ring() const { return *ring_; }
  uint32_t size() const { return size_; }
  uint32_t tail() const { return ring_->tail.load(std::memory_order_acquire); }
  uint32_t unread() const;

 private:
  static constexpr uint32_t kClearedLines = 64;

  bool WriteNow(const Packet& packet, uint32_t& spare);
  bool MakeRoom(uint32_t bytes, uint32_t& spare);
  void WriteLarge(Record record, const Packet& packet);
  void ClearAhead();
  WICK_INLINE void Announce(uint32_t at, Record record) {
    ring_->WordAt(at).store(std::bit_cast<uint64_t>(record), std::memory_order_release);
  }
  WICK_INLINE void Unstage() {
    for (uint32_t at = head_; staged_count_ != 0;) {
      const uint8_t* line = staged_[--staged_count_].data();
      at -= Record::kLine;
      std::memcpy(ring_->At(at + sizeof(Record)), line + sizeof(Record),
                  Record::kLine - sizeof(Record));
      Announce(at, fw::Load<Record>(line));
    }
  }

  Ring* ring_ = nullptr;
  uint32_t head_ = Ring::kStart;
  uint32_t end_ = Ring::kFirstBytes;  // Of the room that is known to be free.
  uint32_t size_ = Ring::kFirstBytes;
  uint32_t cleared_to_ = 0;  // Each line from the head up to here starts with "empty".
  // The first record whose payload was streamed keeps back those after it, so that all share one
  // fence.
  uint32_t withheld_at_ = 0;
  Record withheld_{};
  PayloadCopier copier_;
  // The records of one line that precede the head. A store to a line that the reader polls stalls
  // the writer, so they go in together.
  uint32_t staged_count_ = 0;
  std::array<std::array<uint8_t, Record::kLine>, 16> staged_{};
  bool was_full_ = false;
};

class RingReader {
 public:
  RingReader() = default;
  explicit RingReader(Ring& ring) : ring_(&ring) {}

  // Passes on the next packet, if there is one. If `take` does not return, it stays the next.
  template <class Taker>
  WICK_INLINE bool Read(Taker&& take) {
    auto record = std::bit_cast<Record>(next_word()->load(std::memory_order_acquire));
    if (record.state == Record::State::kWrap) [[unlikely]] {
      tail_ = Ring::kStart;
      record = std::bit_cast<Record>(next_word()->load(std::memory_order_acquire));
    }
    const uint32_t next = tail_ + record.bytes();
    if (!record.is_sound() || next >= Ring::kBytes) return false;
    if (record.payload_size >= PayloadCopier::kLeastBytes) PrefetchRecord(next);
    Packet packet;
    Bytes payload;
    record.Read(ring_->At(tail_), packet, payload);
    take(packet);
    tail_ = next;
    return true;
  }

  // Gives the writer back what has been read. True if it is waiting for that.
  WICK_INLINE bool Release() {
    ring_->tail.store(tail_, std::memory_order_release);
    return ring_->writer_waits.load(std::memory_order_relaxed);
  }

  Ring& ring() const { return *ring_; }
  // Not zero once there is something to read.
  WICK_INLINE std::atomic<uint64_t>* next_word() const { return &ring_->WordAt(tail_); }

 private:
  // Not before it is written, which would take its lines from the writer.
  WICK_INLINE void PrefetchRecord(uint32_t at) const {
    const auto record = std::bit_cast<Record>(ring_->WordAt(at).load(std::memory_order_relaxed));
    if (record.state != Record::State::kPacket) return;
    for (const uint32_t end = at + record.bytes(); at < end;) {
      __builtin_prefetch(ring_->At(at += Record::kLine), 0, 2);
    }
  }

  Ring* ring_ = nullptr;
  uint32_t tail_ = Ring::kStart;
};

}  // namespace wick::emu::internal
