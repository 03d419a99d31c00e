#include "wick/internal/shared_fabric/ring.h"

#include <sys/mman.h>

#include <cerrno>

namespace wick::emu::internal {

uint32_t RingWriter::unread() const {
  const uint32_t read_to = tail();
  return read_to <= head_ ? head_ - read_to : size_ - (read_to - head_);
}

[[gnu::noinline]] bool RingWriter::WriteNow(const Packet& packet, uint32_t& spare) {
  Unstage();
  const Record record = Record::For(packet);
  // The line after a record is always the writer's, for the word that says "empty".
  if (head_ + record.bytes() + Record::kLine > end_ && !MakeRoom(record.bytes(), spare)) {
    return false;
  }
  const uint32_t next = head_ + record.bytes();
  // The mark is reset during the copy, since a memory fault may abandon the copy half done.
  const uint32_t cleared_to = std::exchange(cleared_to_, 0);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (next >= cleared_to) ring_->WordAt(next).store(0, std::memory_order_relaxed);
  if (record.payload_size >= PayloadCopier::kLeastBytes && packet.payload.size() == 1) {
    WriteLarge(record, packet);
  } else {
    record.WriteBody(packet, ring_->At(head_));
    Announce(head_, record);
    cleared_to_ = std::max(cleared_to, next + Record::kLine);
  }
  head_ = next;
  return true;
}

void RingWriter::WriteLarge(Record record, const Packet& packet) {
  // A stream's next records will be of this size too. Claiming their first cache lines now saves
  // each a wait.
  for (const uint32_t ahead : {2, 3}) {
    const uint32_t at = head_ + ahead * record.bytes();
    if (at < end_) PayloadCopier::Claim(ring_->At(at));
  }
  record.CopyHeader(ring_->At(head_ + sizeof(Record)), packet.header);
  uint8_t* const to = ring_->At(head_ + record.payload_offset());
  const uint8_t* next = head_ + 2 * record.bytes() <= end_ ? to + record.bytes() : to;
  // Streaming delays a lone packet, so it is only for a ring that has had to grow.
  const bool is_unsettled = copier_.Copy(packet.payload[0], to, next, size_ >= Ring::kBytes / 4);
  if (is_unsettled && withheld_at_ == 0) {
    withheld_at_ = head_;
    withheld_ = record;
  } else {
    Announce(head_, record);
  }
}

// Marks the lines ahead as empty. Done in advance, that spares both cores a store to the line after
// each small record.
void RingWriter::ClearAhead() {
  const uint32_t end = std::min(head_ + kClearedLines * Record::kLine, end_);
  for (uint32_t at = cleared_to_; at < end; at += Record::kLine) {
    ring_->WordAt(at).store(0, std::memory_order_relaxed);
  }
  // Claims the lines for the next time. They cross side by side, which stores would not.
  const uint32_t claimed_to = std::min(end + (end - std::min(cleared_to_, end)), end_);
  for (uint32_t at = end; at < claimed_to; at += Record::kLine) PayloadCopier::Claim(ring_->At(at));
  cleared_to_ = std::max(cleared_to_, end);
}

bool RingWriter::MakeRoom(uint32_t bytes, uint32_t& spare) {
  const uint32_t needed = bytes + Record::kLine, read_to = tail();
  end_ = read_to > head_ ? read_to : size_;
  if (head_ + needed <= end_) return true;
  if (read_to <= head_) {
    const bool lags = was_full_ || head_ - read_to > size_ / 2;
    // Allocated now, since a store to a page that cannot be had would raise SIGBUS. A kernel
    // before 5.14 does not know the advice.
    if (lags && size_ < Ring::kBytes && size_ <= spare &&
        (madvise(ring_->At(size_), size_, MADV_POPULATE_WRITE) == 0 || errno == EINVAL)) {
      spare -= size_;
      end_ = size_ *= 2;
      was_full_ = false;
      return true;
    }
    if (Ring::kStart + needed <= read_to) {
      Record wrap{};
      wrap.state = Record::State::kWrap;
      ring_->WordAt(Ring::kStart).store(0, std::memory_order_relaxed);
      Announce(head_, wrap);
      head_ = Ring::kStart;
      end_ = read_to;
      cleared_to_ = 0;
      return true;
    }
  }
  was_full_ = true;
  return false;
}

}  // namespace wick::emu::internal
