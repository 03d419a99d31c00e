// A ring of packets in shared memory, from one process to another. The reader polls the next
// record itself, so that a small packet moves one cache line.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>
#include <vector>

#include "wick/internal/shared_fabric/payload_copier.h"
#include "wick/internal/wire/record.h"

namespace wick::emu::internal {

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
  std::atomic<bool> is_taken;   // The service has passed it on to the reader.
  std::atomic<bool> has_twin;   // The reader has given the service a ring for the way back.
};

class RingWriter {
 public:
  RingWriter() = default;
  explicit RingWriter(Ring& ring) : ring_(&ring) { ring.tail = Ring::kStart; }

  // False if there is no room. `spare` is the memory by which rings may still grow.
  WICK_INLINE bool Write(const Packet& packet, uint32_t& spare) {
    const Record record = Record::For(packet);
    const uint32_t bytes = record.bytes();
    if (bytes > kLongestStaged || head_ + bytes >= cleared_to_) return WriteNow(packet, spare);
    if (staged_bytes_ + bytes > staged_.size()) Unstage();
    // The reader's prefetcher may have taken the line. The first two it would take again.
    if (staged_bytes_ >= 2 * Record::kLine) {
      for (uint32_t at = 0; at < bytes; at += Record::kLine)
        PayloadCopier::Claim(ring_->At(head_ + at));
    }
    uint8_t* line = &staged_[staged_bytes_];
    fw::Store(line, record);
    record.WriteBody(packet, line);
    staged_bytes_ += bytes;
    head_ += bytes;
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
  static constexpr uint32_t kStagedLines = 32, kLongestStaged = 3 * Record::kLine;
  static constexpr uint32_t kClearedLines = 4 * kStagedLines;

  bool WriteNow(const Packet& packet, uint32_t& spare);
  bool MakeRoom(uint32_t bytes, uint32_t& spare);
  void WriteLarge(Record record, const Packet& packet);
  void ClearAhead();
  WICK_INLINE void Announce(uint32_t at, Record record) {
    ring_->WordAt(at).store(std::bit_cast<uint64_t>(record), std::memory_order_release);
  }
  // The reader finds the later records only through the first, which therefore goes in last.
  WICK_INLINE void Unstage() {
    if (staged_bytes_ == 0) return;
    const uint32_t first = head_ - staged_bytes_;
    auto record = fw::Load<Record>(staged_.data());
    if (staged_bytes_ > Record::kLine) {
      // So that the two lines that the reader polls cross side by side.
      PayloadCopier::Claim(ring_->At(first));
      PayloadCopier::Claim(ring_->At(first + Record::kLine));
    }
    record.lines_ready = staged_bytes_ / Record::kLine;
    while ((staged_bytes_ -= Record::kLine) != 0) {
      std::memcpy(ring_->At(first + staged_bytes_), &staged_[staged_bytes_], Record::kLine);
    }
    std::memcpy(ring_->At(first + sizeof(Record)), &staged_[sizeof(Record)],
                Record::kLine - sizeof(Record));
    Announce(first, record);
  }

  Ring* ring_ = nullptr;
  uint32_t head_ = Ring::kStart;
  uint32_t end_ = Ring::kFirstBytes;  // Of the room that is known to be free.
  uint32_t size_ = Ring::kFirstBytes;
  // Each cache line from the head up to here starts with the word that says "empty".
  uint32_t cleared_to_ = 0;
  // The first record whose payload was streamed keeps back those after it, so that all share one
  // fence.
  uint32_t withheld_at_ = 0;
  Record withheld_{};
  PayloadCopier copier_;
  // The short records that precede the head. A store to a line that the reader polls stalls the
  // writer, so they go in together.
  uint32_t staged_bytes_ = 0;
  std::array<uint8_t, size_t{kStagedLines} * Record::kLine> staged_{};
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
    // Each record's place follows from the last, so otherwise they would cross one by one.
    for (uint32_t line = 1; line < record.lines_ready; ++line) {
      __builtin_prefetch(ring_->At(tail_ + line * Record::kLine));
    }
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
  // A record is prefetched only once it is written. Sooner would take its cache lines from the
  // writer.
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
