// Atomics, plain and masked. Each is one of the host's own, so it is atomic for the processor too.
#include <atomic>

#include "transport/engine.h"
#include "transport/responder.h"

namespace wick::emu::internal {
namespace {

struct AtomicOperands {
  u64 Apply(u64 value) const {
    if (adds) return ((value & ~mask) + (swap_add & ~mask)) ^ ((value ^ swap_add) & mask);
    return ((value ^ compare) & compare_mask) == 0 ? (value & ~mask) | (swap_add & mask) : value;
  }

  bool adds;
  u64 swap_add;
  u64 mask;  // The bits to swap, or those from which no carry passes on.
  u64 compare = 0, compare_mask = 0;
};

AtomicOperands PlainOperands(const TransportHeaders& headers) {
  if (headers.operation() == Operation::kFetchAdd) return {true, headers.swap_add, 0};
  return {false, headers.swap_add, ~u64{0}, headers.compare, ~u64{0}};
}

std::optional<AtomicOperands> MaskedOperands(const Packet& packet,
                                             const TransportHeaders& headers) {
  const bool adds = headers.operation() == Operation::kMaskedFetchAdd;
  const u32 size = headers.length;
  u8 bytes[4 * sizeof(u64)];
  if ((size != sizeof(u32) && size != sizeof(u64)) || packet.payload_size > sizeof(bytes) ||
      packet.payload_size < size * (adds ? 2 : 4)) {
    return std::nullopt;
  }
  Flatten(packet.payload, bytes);
  const auto operand = [&](size_t index) -> u64 {
    const u8* at = bytes + index * size;
    return size == sizeof(u32) ? fw::Be32(Load<u32>(at)) : fw::Be64(Load<u64>(at));
  };
  if (adds) return AtomicOperands{true, operand(0), operand(1)};
  return AtomicOperands{false, operand(0), operand(2), operand(1), operand(3)};
}

// Gives the value that it found.
template <class Word>
u64 ApplyAtomically(u8* bytes, const AtomicOperands& operands) {
  std::atomic_ref word(*reinterpret_cast<Word*>(bytes));
  Word found = word.load();
  while (!word.compare_exchange_weak(found, static_cast<Word>(operands.Apply(found)))) continue;
  return found;
}

}  // namespace

Responder::Verdict Responder::ExecuteAtomic(const Packet& packet, TransportHeaders headers) {
  if (!qp_.context.rae()) return Refuse(Verdict::kInvalid, "the QP does not allow atomics");
  const bool is_masked = headers.traits() & trait::kReth;
  if (is_masked && qp_.context.atomic_mode() < fw::kAtomicMode8Bytes) {
    return Refuse(Verdict::kInvalid, "the QP's atomic_mode does not allow masked atomics");
  }
  const auto operands = is_masked ? MaskedOperands(packet, headers) : PlainOperands(headers);
  if (!operands) return Refuse(Verdict::kInvalid, "a masked atomic must have 4 or 8 bytes");
  const u32 size = is_masked ? headers.length : sizeof(u64);
  const fw::AtomicCaps& offered = engine_.caps.atomic;
  const u16 operation = (operands->adds ? fw::kAtomicFetchAdd : fw::kAtomicCompareSwap)
                        << (is_masked ? 2 : 0);
  const u16 sizes =
      headers.service() == Service::kDc ? offered.atomic_size_dc() : offered.atomic_size_qp();
  if (!engine_.caps.general.atomic() || (offered.atomic_operations() & operation) == 0 ||
      (sizes & size) == 0) {
    return Refuse(Verdict::kInvalid, "the capabilities do not offer that atomic");
  }
  if (headers.address % size != 0) {
    return Refuse(Verdict::kInvalid, "an atomic's address must be a multiple of its size");
  }
  SpanList& target = engine_.incoming;
  target.Clear();
  const KeyFault fault =
      engine_.objects.keys.Resolve(headers.rkey, headers.address, size,
                                   AccessFor(right::kAtomic, headers.service(), srqn_), target);
  if (fault != KeyFault::kNone) {
    return FaultOrDeny(fault,
                       PageFault::InRange(true, headers.rkey, headers.address, size, 0, size),
                       /*is_atomic=*/true);
  }
  auto* bytes = const_cast<u8*>(target.view()[0].data());
  const bool is_plain = target.is_plain();
  if ((!is_plain && target.view().size() != 1) || reinterpret_cast<uintptr_t>(bytes) % size != 0) {
    return Refuse(Verdict::kInvalid, "the key puts the atomic's target off a boundary of its size");
  }
  const u64 original = size == sizeof(u32) ? ApplyAtomically<u32>(bytes, *operands)
                                           : ApplyAtomically<u64>(bytes, *operands);
  if (!is_plain) [[unlikely]]
    target.Commit();
  ++qp_.counters->atomics;
  atomics_[atomic_count_++ % kMaxReadDepth] = {original, expected_psn_};
  QueueReply(
      {.address = original, .psn = expected_psn_, .msn = PsnAdd(msn_, 1), .is_atomic = true});
  return Verdict::kDone;
}

}  // namespace wick::emu::internal
