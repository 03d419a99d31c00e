#include "hosts/shared/ring.h"

#include <sys/mman.h>

#include <cerrno>

namespace wick::emu::internal {

StoredPacket::StoredPacket(const Packet& packet) : bytes_(Record::For(packet).bytes()) {
  const Record record = Record::For(packet);
  fw::Store(bytes_.data(), record);
  record.WriteBody(packet, bytes_.data());
}

uint32_t RingWriter::unread() const {
  const uint32_t read_to = tail();
  return read_to <= head_ ? head_ - read_to : size_ - (read_to - head_);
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
      ring_->WordAt(head_).store(std::bit_cast<uint64_t>(wrap), std::memory_order_release);
      head_ = Ring::kStart;
      end_ = read_to;
      cleared_ = 0;
      return true;
    }
  }
  was_full_ = true;
  return false;
}

}  // namespace wick::emu::internal
