// A WQE fault carries no address, so the handler reads the WQE.
#include "wick/internal/hw/pager.h"

namespace wick::internal {
namespace {

uint64_t LengthOf(const fw::DataSegment& segment) {
  return segment.byte_count() != 0 ? segment.byte_count() : uint64_t{1} << 31;
}

std::optional<std::vector<Extent>> SendBuffers(uint16_t index, const QueueRings& rings) {
  if (rings.send.empty()) return std::nullopt;
  const auto at = [&](uint32_t segment) {
    return &rings.send[(size_t{index} * fw::kBlockBytes + size_t{segment} * fw::kSegmentBytes) %
                       rings.send.size()];
  };
  const auto control = fw::Load<fw::ControlSegment>(at(0));
  if (control.index() != index) return std::nullopt;
  uint32_t next = 1;
  if (rings.service == fw::ServiceType::kXrc) ++next;
  if (rings.service == fw::ServiceType::kUd || rings.service == fw::ServiceType::kDci) {
    fw::AddressVector vector;
    std::memcpy(vector.w, at(next), fw::kSegmentBytes);
    next += vector.extended() ? sizeof(vector) / fw::kSegmentBytes : 1;
  }
  using enum fw::WqeOpcode;
  const fw::WqeOpcode opcode = control.opcode();
  if (opcode == kWrite || opcode == kWriteImmediate || opcode == kRead) next += 1;
  if (opcode == kCompareSwap || opcode == kFetchAdd) next += 2;
  if (opcode == kMaskedCompareSwap || opcode == kMaskedFetchAdd) {
    next += 1 + fw::MaskedOperandSegments(opcode, control.opmod());
  }

  std::vector<Extent> buffers;
  while (next < control.ds()) {
    const auto header = fw::Load<fw::InlineHeader>(at(next));
    const auto segment = fw::Load<fw::DataSegment>(at(next));
    buffers.push_back(header.is_inline()
                          ? Extent{0, 0, header.byte_count()}
                          : Extent{segment.lkey(), segment.addr(), LengthOf(segment)});
    next += header.is_inline() ? fw::InlineSegments(header.byte_count()) : 1;
  }
  return buffers;
}

std::optional<std::vector<Extent>> ReceiveBuffers(uint16_t index, const QueueRings& rings,
                                                  bool is_shared) {
  if (rings.receive.empty()) return std::nullopt;
  const Bytes wqe = rings.receive.subspan(
      size_t{index} * rings.receive_stride % rings.receive.size(), rings.receive_stride);
  std::vector<Extent> buffers;
  for (size_t at = is_shared ? sizeof(fw::NextSegment) : 0; at < wqe.size();
       at += fw::kSegmentBytes) {
    const auto segment = fw::Load<fw::DataSegment>(&wqe[at]);
    if (segment.lkey() == fw::kEndOfListKey) break;
    buffers.push_back({segment.lkey(), segment.addr(), LengthOf(segment)});
  }
  return buffers;
}

}  // namespace

std::optional<std::vector<Extent>> BuffersOf(const fw::Eqe& fault, const QueueRings& rings) {
  namespace type = fw::fault_type;
  const uint8_t kind = fault.fault_type();
  std::optional<std::vector<Extent>> buffers =
      kind == type::kSendOrWrite || kind == type::kReadOrAtomic
          ? SendBuffers(fault.wqe_index(), rings)
          : ReceiveBuffers(fault.wqe_index(), rings, kind == type::kSharedReceive);
  if (!buffers) return buffers;
  uint64_t committed = fault.bytes_committed();
  for (Extent& buffer : *buffers) {
    const uint64_t moved = std::min(committed, buffer.length);
    buffer.start += moved;
    buffer.length -= moved;
    committed -= moved;
  }
  std::erase_if(*buffers, [](const Extent& buffer) { return buffer.length == 0; });
  return buffers;
}

}  // namespace wick::internal
