#include "wick/driver/prepared.h"

#include "wick/internal/objects/state.h"

namespace wick {
namespace internal {
namespace {

uint8_t* SlotOf(const RingPlace& place, uint32_t block) {
  return place.ring + size_t{(place.head + block) & place.block_mask} * fw::kBlockBytes;
}

}  // namespace

void PlaceWqe(const PreparedWqe& wqe, const RingPlace& place) {
  for (uint32_t block = 0; block < wqe.blocks; ++block) {
    std::memcpy(SlotOf(place, block), wqe.bytes + size_t{block} * fw::kBlockBytes, fw::kBlockBytes);
  }
  fw::Store(SlotOf(place, 0), fw::Load<uint64_t>(wqe.bytes) | place.first_word());
}

void RingForWqe(uint32_t blocks, const RingPlace& place, bool is_alone) {
  const auto first = fw::Load<uint64_t>(SlotOf(place, 0));
  DmaWriteBarrier();  // The adapter may fetch the WQE as soon as the record counts it.
  StoreOnce(place.record, fw::Be32((place.head + blocks) & 0xffff));
  MmioWriteBarrier();  // A write-combined doorbell could otherwise overtake the record.
  DoorbellRegister& doorbell = *place.doorbell;
  uint8_t* const target = doorbell.half();
  const uint32_t size = blocks * fw::kBlockBytes;
  const uint32_t written = is_alone && size <= doorbell.max_copy_bytes ? size : sizeof(first);
  if (written == sizeof(first)) {
    StoreOnce(target, first);
  } else {
    for (uint32_t block = 0; block < blocks; ++block) {
      CopyBlockToRegister(target + size_t{block} * fw::kBlockBytes, SlotOf(place, block));
    }
  }
  MmioFlush();  // The doorbell could otherwise linger in this core's write-combining buffer.
  doorbell.TurnFrom(target);
  doorbell.Announce(target, written);
}

[[gnu::flatten]] void LaunchAnyWqe(const PreparedWqe& wqe, const RingPlace& place) {
  PlaceWqe(wqe, place);
  RingForWqe(wqe.blocks, place, /*is_alone=*/true);
}

PostResult SendRing::Fire(const PreparedWqe& wqe, uint64_t id) {
  // Every connected transport has both sends and writes.
  if ((abilities_ & kCanWrite) == 0) return WhyNot(kCanWrite);
  if (wqe.payload_size > limits_.max_inline) return PostResult::kInlineTooLong;
  if (!HasRoom()) return PostResult::kQueueFull;
  const RingPlace place = {
      ring_, static_cast<uint32_t>(block_mask_), head_, doorbell_word_, record_, doorbell_};
  LaunchWqe(wqe, place);
  EndBatch();
  Advance(place.head & block_mask_, static_cast<uint16_t>(place.head + wqe.blocks), posted_, id);
  return PostResult::kOk;
}

PostResult SendRing::Warm(const PreparedWqe& wqe) {
  const std::tuple before = {head_, posted_, last_unrung_, copy_limit_};
  const Rehearsal rehearsal(record_, doorbell_);
  const PostResult result = Fire(wqe, 0);
  std::tie(head_, posted_, last_unrung_, copy_limit_) = before;
  return result;
}

}  // namespace internal

absl::StatusOr<PreparedRequest> PreparedRequest::Make(fw::WqeOpcode opcode, Bytes segments,
                                                      Inline payload, const PostOptions& options) {
  const auto header_offset = static_cast<uint32_t>(sizeof(fw::ControlSegment) + segments.size());
  const uint32_t offset = header_offset + sizeof(fw::InlineHeader);
  WICK_RETURN_IF_ERROR(internal::CheckRange("the size of a prepared payload", payload.size, 0,
                                            internal::PreparedWqe::kMaxBytes - offset));
  const uint32_t size = header_offset / fw::kSegmentBytes +
                        (payload.size != 0 ? fw::InlineSegments(payload.size) : 0);
  PreparedRequest request;
  internal::PreparedWqe& wqe = request.wqe_;
  wqe.blocks = fw::BlocksFor(size);
  wqe.payload_offset = offset;
  wqe.payload_size = payload.size;
  fw::Store(wqe.bytes, internal::ControlFlags(options).set_opcode(opcode).set_ds(size));
  std::ranges::copy(segments, wqe.bytes + sizeof(fw::ControlSegment));
  fw::Store(wqe.bytes + header_offset,
            fw::InlineHeader().set_is_inline(true).set_byte_count(payload.size));
  std::copy_n(static_cast<const uint8_t*>(payload.data), payload.size, wqe.bytes + offset);
  return request;
}

absl::StatusOr<PreparedRequest> PreparedRequest::Send(Inline payload, const PostOptions& options) {
  return Make(options.immediate ? fw::WqeOpcode::kSendImmediate : fw::WqeOpcode::kSend, {}, payload,
              options);
}

absl::StatusOr<PreparedRequest> PreparedRequest::Write(Inline payload, RemoteAddress to,
                                                       const PostOptions& options) {
  return Make(options.immediate ? fw::WqeOpcode::kWriteImmediate : fw::WqeOpcode::kWrite,
              fw::AsBytes(fw::RemoteSegment().set_raddr(to.address).set_rkey(to.rkey)), payload,
              options);
}

}  // namespace wick
