#include "queues/send_queue.h"

namespace wick::emu::internal {
namespace {

using fw::ServiceType;

constexpr u16 Bit(ServiceType service) { return 1 << static_cast<u8>(service); }
constexpr u16 kReliable = Bit(ServiceType::kRc) | Bit(ServiceType::kXrc) | Bit(ServiceType::kDci);
constexpr u16 kConnected = kReliable | Bit(ServiceType::kUc);
constexpr u16 kDatagram = Bit(ServiceType::kUd) | Bit(ServiceType::kQp0) | Bit(ServiceType::kQp1);
constexpr u16 kAny = kConnected | kDatagram | Bit(ServiceType::kUmr);

struct OpcodeRule {
  u16 services = 0;
  u16 kind = 0;
  u8 segments = 0;  // Remote address and atomic operands.
};

constexpr auto kRules = [] {
  using enum fw::WqeOpcode;
  std::array<OpcodeRule, 256> rules{};
  const auto add = [&](fw::WqeOpcode opcode, OpcodeRule rule) {
    rules[static_cast<u8>(opcode)] = rule;
  };
  add(kNop, {kAny});
  add(kUmr, {kAny});
  add(kSetPsv, {kAny});
  add(kTagList, {Bit(ServiceType::kRc)});
  add(kMemoryMove, {Bit(ServiceType::kRc) | Bit(ServiceType::kDci)});
  add(kSend, {kConnected | kDatagram, trait::kSend});
  add(kSendImmediate, {kConnected | kDatagram, trait::kSend});
  add(kSendInvalidate, {kReliable, trait::kSend});
  add(kWrite, {kConnected, trait::kWrite, 1});
  add(kWriteImmediate, {kConnected, trait::kWrite, 1});
  add(kRead, {kReliable, trait::kRead, 1});
  add(kCompareSwap, {kReliable, trait::kAtomic, 2});
  add(kFetchAdd, {kReliable, trait::kAtomic, 2});
  add(kMaskedCompareSwap, {kReliable, trait::kAtomic, 1});
  add(kMaskedFetchAdd, {kReliable, trait::kAtomic, 1});
  return rules;
}();

}  // namespace

fw::AddressVector SendWqe::address_vector() const {
  auto vector = Load<fw::AddressVector>(bytes + fw::kSegmentBytes);
  if (!vector.extended()) std::fill(std::begin(vector.w) + 4, std::end(vector.w), 0);
  return vector;
}

const char* Decode(SendWqe& wqe, u32 qpn, u16 index) {
  const fw::ControlSegment control = wqe.control;
  const ServiceType service = wqe.service;
  const u32 size = control.ds();
  wqe.blocks = fw::BlocksFor(size);
  if (size == 0 || size > fw::kMaxWqeBytes / fw::kSegmentBytes) return "ds is not 1 to 64";
  if (control.index() != index) return "its index is not its place in the ring";
  if (control.qpn() != qpn) return "it names another QP";
  const OpcodeRule rule = kRules[static_cast<u8>(control.opcode())];
  if ((rule.services & Bit(service)) == 0) return "this type of QP has no such opcode";
  wqe.kind = rule.kind;
  wqe.length = 0;
  if (rule.kind == 0) return nullptr;

  u32 next = 1;
  if (service == ServiceType::kXrc) {
    ++next;
  } else if (Bit(service) & (kDatagram | Bit(ServiceType::kDci))) {
    next += wqe.address_vector().extended() ? sizeof(fw::AddressVector) / fw::kSegmentBytes : 1;
  }
  wqe.remote_offset = next * fw::kSegmentBytes;
  next += rule.segments;
  if (wqe.is_masked()) {
    if (control.opmod() != fw::kMasked4Bytes && control.opmod() != fw::kMasked8Bytes) {
      return "opmod gives a masked atomic another size than 4 or 8 bytes";
    }
    next += fw::MaskedOperandSegments(control.opcode(), control.opmod());
  }
  if (next > size) return "ds leaves no room for the segments that its opcode needs";

  wqe.data = {wqe.bytes + size_t{next} * fw::kSegmentBytes, size - next, false};
  for (wqe.pieces = 0; next < size; ++wqe.pieces) {
    const u8* segment = wqe.bytes + size_t{next} * fw::kSegmentBytes;
    const auto header = Load<fw::InlineHeader>(segment);
    if (header.is_inline()) {
      if (rule.kind & (trait::kRead | trait::kAtomic)) return "a read or atomic has inline data";
      wqe.length += header.byte_count();
      next += fw::InlineSegments(header.byte_count());
    } else {
      wqe.length += SegmentLength(Load<fw::DataSegment>(segment).byte_count());
      ++next;
    }
  }
  if (next > size) return "its inline data runs past ds";
  if (rule.kind == trait::kAtomic) {
    wqe.length =
        wqe.is_masked() && control.opmod() == fw::kMasked4Bytes ? sizeof(u32) : sizeof(u64);
  }
  return nullptr;
}

}  // namespace wick::emu::internal
