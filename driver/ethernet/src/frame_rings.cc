#include "wick/driver/internal/frame_rings.h"

#include "absl/strings/str_format.h"
#include "ethernet_state.h"
#include "wick/fw/ethernet.h"

namespace wick {
namespace internal {
namespace {

static_assert(kWqeFrameOffset + PreparedFrame::kMaxBytes == PreparedWqe::kMaxBytes);
// The most that one BlueFlame copy carries.
constexpr uint32_t kLongestInlineFrame = fw::uar::kBlueFlameHalf - kWqeFrameOffset;

// `head` goes in the WQE, and `rest`, if it is not empty, is pointed to.
void BuildFrameWqe(Bytes head, const Sge& rest, Checksums checksums, PreparedWqe& wqe) {
  const uint32_t inline_segments = 1 + fw::EthernetSegments(head.size());
  const uint32_t pointers = rest.length != 0 ? 1 : 0;
  const size_t last_block = fw::BlocksFor(inline_segments + pointers) - 1;
  wqe.payload_offset = kWqeFrameOffset;
  wqe.payload_size = head.size();
  std::memset(wqe.bytes + last_block * fw::kBlockBytes, 0, fw::kBlockBytes);
  fw::Store(wqe.bytes, fw::ControlSegment().set_opcode(fw::WqeOpcode::kSend).set_signaled(true));
  fw::Store(wqe.bytes + sizeof(fw::ControlSegment),
            fw::EthernetSegment()
                .set_l3_checksum(checksums == Checksums::kByAdapter)
                .set_l4_checksum(checksums == Checksums::kByAdapter));
  SizeFrameWqe(wqe, head.size(), pointers);
  std::ranges::copy(head, wqe.bytes + kWqeFrameOffset);
  if (rest.length == 0) return;
  fw::Store(
      wqe.bytes + size_t{inline_segments} * fw::kSegmentBytes,
      fw::DataSegment().set_byte_count(rest.length).set_lkey(rest.lkey).set_addr(rest.address));
}

Bytes BytesOf(Bytes frame) { return frame; }
Bytes BytesOf(const Sge& frame) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return {reinterpret_cast<const uint8_t*>(frame.address), frame.length};
}

}  // namespace

FrameCompletions::FrameCompletions(uint8_t* ring, uint32_t entries, DataPathObserver* observer)
    : ring_(reinterpret_cast<fw::Cqe*>(ring)),
      entries_(entries),
      mask_(entries - 1),
      observer_(observer) {
  // So that the owner bit alone tells that an entry is not new, on the first lap too.
  std::fill_n(reinterpret_cast<fw::Cqe*>(ring), entries,
              fw::Cqe().set_opcode(fw::CqeOpcode::kInvalid).set_owner(true));
}

bool FrameCompletions::HasOversize(uint32_t index) const {
  if (!Has(index, fw::CqeOpcode::kReceiveError)) return false;
  DmaReadBarrier();
  return At(index).syndrome() == fw::Syndrome::kLocalLength;
}

absl::Status FrameCompletions::status(uint32_t index) const {
  using enum fw::CqeOpcode;
  for (uint32_t at = index; at - index < entries_; ++at) {
    if (Has(at, kRequest) || Has(at, kSend) || HasOversize(at)) continue;
    if (!Has(at, kRequestError) && !Has(at, kReceiveError)) break;
    DmaReadBarrier();
    const auto [name, hint] = fw::Explain(At(at).syndrome());
    return absl::AbortedError(absl::StrFormat(
        "the queue has failed: %s (vendor syndrome %#x); %s", name,
        static_cast<uint8_t>(At(at).vendor_syndrome()),
        At(at).syndrome() == fw::Syndrome::kLocalLength ? "has the port's MTU grown?" : hint));
  }
  return absl::OkStatus();
}

bool FrameReceiveRing::LookAgain() {
  for (; !completions.Gets(consumed, fw::CqeOpcode::kSend); ++oversize_frames) {
    if (!completions.HasOversize(consumed)) return false;
    DmaReadBarrier();
    StoreOnce(record, fw::Be32((consumed++ + lead) & 0xffff));
  }
  if (quick_mark == FrameCompletions::kNoMark) completions.observer()->OnFramePolled();
  return true;
}

uint32_t FrameSendRing::HeadBytesFor(uint8_t inline_mode) {
  // All that fits beside a pointer covers IP and TCP headers with any options.
  return inline_mode <= fw::kInlineL2 ? kEthernetHeaderBytes + kVlanTagBytes
                                      : kLongestInlineFrame - sizeof(fw::DataSegment);
}

PostResult FrameSendRing::Fire(const PreparedWqe& wqe) {
  if (room_ <= quick_floor_ || wqe.blocks != 2) [[unlikely]]
    return FireOtherwise(wqe);
  const RingPlace place = place_;
  place_.head += 2;
  --room_;
  LaunchShortWqe<2>(wqe, place);
  return PostResult::kOk;
}

PostResult FrameSendRing::FireOtherwise(const PreparedWqe& wqe) {
  if (room_ == 0 && !MakeRoom()) return PostResult::kQueueFull;
  LaunchWqe(wqe, place_);
  place_.head += wqe.blocks;
  --room_;
  PlanQuickFirings();
  return PostResult::kOk;
}

PostResult FrameSendRing::Rehearse(absl::FunctionRef<PostResult()> fire) {
  if (room_ == 0 && !MakeRoom()) return PostResult::kQueueFull;
  const std::pair before = {place_.head, room_};
  const Rehearsal rehearsal(place_.record, place_.doorbell);
  const PostResult result = fire();
  std::tie(place_.head, room_) = before;
  PlanQuickFirings();
  return result;
}

// Sends complete in order, so one look far ahead frees many places.
bool FrameSendRing::MakeRoom() {
  for (uint32_t count = completions_.mask() / 2 + 1; count != 0 && room_ == 0; count /= 2) {
    if (count == 1 ? completions_.Gets(completed(), fw::CqeOpcode::kRequest)
                   : completions_.Has(completed() + count - 1, fw::CqeOpcode::kRequest)) {
      allowed_ += room_ = count;
    }
  }
  // The adapter has finished with those places only once their CQE has been seen.
  DmaReadBarrier();
  PlanQuickFirings();
  return room_ != 0;
}

void FrameSendRing::PlanQuickFirings() {
  const uint32_t blocks_to_end = (~place_.head & place_.block_mask) + 1;
  quick_floor_ = room_ - (FitsTwoBlocks(place_) ? std::min(room_, blocks_to_end / 2) : 0);
}

template <class Source>
PostResult FrameSendRing::Build(const Source& source, Checksums checksums, PreparedWqe& wqe) {
  const Bytes frame = BytesOf(source);
  if (frame.size() < kEthernetHeaderBytes || frame.size() > buffers_.max_frame) {
    return PostResult::kBadFrameLength;
  }
  if (room_ == 0 && !MakeRoom()) return PostResult::kQueueFull;
  Sge rest;
  if (frame.size() > kLongestInlineFrame) {
    const Bytes tail = frame.subspan(buffers_.head_bytes);
    if constexpr (std::is_same_v<Source, Sge>) {
      rest = {source.address + buffers_.head_bytes, static_cast<uint32_t>(tail.size()),
              source.lkey};
    } else {
      uint8_t* buffer = buffers_.bytes + (sent() & completions_.mask()) * buffers_.stride;
      std::ranges::copy(tail, buffer);
      rest = {reinterpret_cast<uintptr_t>(buffer), static_cast<uint32_t>(tail.size()),
              buffers_.lkey};
    }
  }
  BuildFrameWqe(frame.first(frame.size() - rest.length), rest, checksums, wqe);
  return PostResult::kOk;
}

template <class Source>
PostResult FrameSendRing::Send(const Source& frame, Checksums checksums) {
  PreparedWqe wqe;
  const PostResult result = Build(frame, checksums, wqe);
  return result == PostResult::kOk ? Fire(wqe) : result;
}

template <class Source>
PostResult FrameSendRing::SendBatch(std::span<const Source> frames, Checksums checksums,
                                    size_t& count) {
  PostResult result = PostResult::kOk;
  RingPlace last = place_;
  PreparedWqe wqe;
  for (count = 0; count < frames.size(); ++count) {
    result = Build(frames[count], checksums, wqe);
    if (result != PostResult::kOk) break;
    last = place_;
    PlaceWqe(wqe, last);
    place_.head += wqe.blocks;
    --room_;
  }
  PlanQuickFirings();
  if (count != 0) RingForWqe(place_.head - last.head, last, /*is_alone=*/count == 1);
  return result;
}

template PostResult FrameSendRing::Send(const Bytes&, Checksums);
template PostResult FrameSendRing::Send(const Sge&, Checksums);
template PostResult FrameSendRing::SendBatch(std::span<const Bytes>, Checksums, size_t&);
template PostResult FrameSendRing::SendBatch(std::span<const Sge>, Checksums, size_t&);

bool FrameSendRing::PollSent(uint64_t& number, uint64_t& timestamp) {
  if (completed() == sent() || !completions_.Gets(completed(), fw::CqeOpcode::kRequest)) {
    return false;
  }
  DmaReadBarrier();
  number = completed();
  timestamp = completions_.At(number).timestamp();
  ++allowed_;
  ++room_;
  PlanQuickFirings();
  return true;
}

}  // namespace internal

absl::StatusOr<PreparedFrame> PreparedFrame::Create(Bytes frame, Checksums checksums) {
  WICK_RETURN_IF_ERROR(internal::CheckRange("the size of a prepared frame", frame.size(),
                                            internal::kEthernetHeaderBytes, kMaxBytes));
  PreparedFrame prepared;
  internal::BuildFrameWqe(frame, {}, checksums, prepared.wqe_);
  return prepared;
}

}  // namespace wick
