#include "queues/receive_queue.h"

namespace wick::emu::internal {

u16 ReceiveQueue::Take() {
  ++consumed_;
  const u16 index = head_++;
  if (shape_.linked) {
    // A failure to map is ignored here, since the fetch will meet it too, and report it.
    if (const u8* entry = dma_.MapToRead(placement_.ring.AddressOf(OffsetOf(index)),
                                         sizeof(fw::NextSegment), Purpose::kReceiveWqe)) {
      head_ = Load<fw::NextSegment>(entry).next_wqe_index() & (size() - 1);
    }
  }
  return index;
}

bool ReceiveQueue::Fetch(u16 index, ReceiveWqe& wqe) const {
  const u32 stride = 1U << shape_.log_stride;
  for (u32 at = 0; at < stride; at += fw::kSegmentBytes) {
    const u8* segment = dma_.MapToRead(placement_.ring.AddressOf(OffsetOf(index) + at),
                                       fw::kSegmentBytes, Purpose::kReceiveWqe);
    if (segment == nullptr) return false;
    std::memcpy(wqe.bytes + at, segment, fw::kSegmentBytes);
  }
  const u32 skip = shape_.has_header ? fw::kSegmentBytes : 0;
  wqe.segments = {wqe.bytes + skip, (stride - skip) / fw::kSegmentBytes, true};
  return true;
}

}  // namespace wick::emu::internal
