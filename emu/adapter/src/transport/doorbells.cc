#include "transport/doorbells.h"

namespace wick::emu::internal {
namespace {

constexpr u32 kHalfBytes = 1 << (kLogBlueFlameRegister - 1);
constexpr u32 kDoorbellBytes = 8;
static_assert(sizeof(Engine::blueflame.bytes) == kHalfBytes);

}  // namespace

WICK_INLINE Qp* Doorbells::RingSend(Uar& uar, u32 offset, fw::ControlSegment doorbell,
                                    Bytes bytes) {
  Qp* qp = engine_.objects.qps.Find(doorbell.qpn());
  if (qp == nullptr || qp->uses.uar.get() != &uar) [[unlikely]] {
    RingOther(uar, doorbell.qpn(), bytes);
    return nullptr;
  }
  if (engine_.core.strict()) [[unlikely]]
    CheckStrictly(uar, offset, *qp, doorbell);
  qp->requester.OnDoorbell(doorbell.index() + fw::BlocksFor(doorbell.ds()));
  return qp;
}

// A raw send queue reads each WQE from its ring. Only a NOP's BlueFlame copy is gathered for it.
WICK_COLD void Doorbells::RingOther(const Uar& uar, u32 number, Bytes bytes) const {
  if (engine_.objects.frames && engine_.objects.frames->OnDoorbell(uar, number, bytes)) return;
  engine_.core.Violation(
      {"UAR", uar.number}, "a send doorbell names QP %#x, which %s", number,
      engine_.objects.qps.Find(number) == nullptr ? "does not exist" : "has another UAR");
}

WICK_COLD void Doorbells::FinishOtherCopy(const Uar& uar) const {
  const auto control = Load<fw::ControlSegment>(engine_.blueflame.bytes);
  if (engine_.objects.frames && control.opcode() == fw::WqeOpcode::kNop)
    engine_.objects.frames->OnNopCopy(uar, control);
}

WICK_COLD void Doorbells::CheckStrictly(Uar& uar, u32 offset, const Qp& qp,
                                        fw::ControlSegment doorbell) {
  const Core& core = engine_.core;
  const u32 half = (offset - fw::uar::kBlueFlame) / kHalfBytes;
  if (std::exchange(uar.last_half[half / 2], half % 2) == static_cast<int>(half % 2) &&
      engine_.caps.general.bf()) {
    core.Violation({"UAR", uar.number}, "the same half of a BlueFlame register was used twice");
  }
  if (awaits_piece() && copy_.received > kDoorbellBytes) {
    core.Violation({"UAR", uar.number}, "a BlueFlame copy stopped after %d of %d bytes",
                   copy_.received, copy_.needed);
  }
  const Dma::Peeking peeking(engine_.core.dma);
  WqeBytes wqe;
  if (qp.requester.queue().Fetch(doorbell.index(), wqe) &&
      std::memcmp(wqe.bytes, doorbell.w, kDoorbellBytes) != 0) {
    core.Violation({"QP", qp.number}, "its doorbell is not the start of WQE %d", doorbell.index());
  }
}

WICK_COLD void Doorbells::CompareCopy(const Qp& qp) const {
  const u8* copy = engine_.blueflame.bytes;
  const auto control = Load<fw::ControlSegment>(copy);
  if (engine_.core.strict() && !engine_.caps.general.bf()) {
    engine_.core.Violation({"QP", qp.number}, "a WQE was copied, but BlueFlame is not offered");
  }
  const Dma::Peeking peeking(engine_.core.dma);
  WqeBytes wqe;
  if (qp.requester.queue().Fetch(control.index(), wqe) &&
      std::memcmp(wqe.bytes, copy, size_t{control.ds()} * fw::kSegmentBytes) != 0) {
    engine_.core.Violation({"QP", qp.number}, "the BlueFlame copy of WQE %d is unlike the ring's",
                           control.index());
  }
}

WICK_INLINE void Doorbells::FinishCopy(Qp& qp) {
  auto& copy = engine_.blueflame;
  const auto control = Load<fw::ControlSegment>(copy.bytes);
  // Linux tests write combining with NOPs that differ from the ring's on purpose.
  if (engine_.core.checks() && control.opcode() != fw::WqeOpcode::kNop) [[unlikely]]
    CompareCopy(qp);
  // A BlueFlame copy that comes too early or too late is dropped, and the WQE is read from the
  // ring.
  if (qp.state == fw::QpState::kRts && qp.requester.next_index() == control.index()) {
    copy.qp = &qp;
    copy.index = control.index();
  }
}

WICK_INLINE void Doorbells::WriteBlueFlame(Uar& uar, u64 bar_offset, Bytes bytes) {
  const u32 within = bar_offset % kHalfBytes;
  if (bytes.size() % kDoorbellBytes != 0 || within + bytes.size() > kHalfBytes) [[unlikely]] {
    engine_.core.Violation({"UAR", uar.number},
                           "BlueFlame takes whole 8-byte stores within one half of a register");
    return;
  }
  auto& buffer = engine_.blueflame;
  Qp* qp = nullptr;
  if (within == 0) {
    fw::ControlSegment doorbell;
    std::memcpy(doorbell.w, bytes.data(), kDoorbellBytes);
    qp = RingSend(uar, bar_offset % fw::kPageSize, doorbell, bytes);
    const u32 needed = fw::BlocksFor(doorbell.ds()) * fw::kBlockBytes;
    const bool is_wanted = qp != nullptr || doorbell.opcode() == fw::WqeOpcode::kNop;
    copy_ = {bar_offset, 0, is_wanted && needed <= kHalfBytes ? needed : 0};
    buffer.qp = nullptr;
  } else if (bar_offset != copy_.next_offset) {
    // Pieces of two BlueFlame copies have mixed, or this one lost its start. Both WQEs are read
    // from the ring.
    if (engine_.core.strict()) {
      engine_.core.Violation({"UAR", uar.number}, "a BlueFlame store at %#x continues no copy",
                             bar_offset % fw::kPageSize);
    }
    return;
  }
  copy_.next_offset += bytes.size();
  if (!awaits_piece()) return;
  std::memcpy(buffer.bytes + within, bytes.data(), bytes.size());
  copy_.received += bytes.size();
  if (awaits_piece()) return;
  if (qp == nullptr) qp = engine_.objects.qps.Find(Load<fw::ControlSegment>(buffer.bytes).qpn());
  qp != nullptr ? FinishCopy(*qp) : FinishOtherCopy(uar);
}

WICK_FLAT void Doorbells::Write(u64 bar_offset, Bytes bytes) {
  Uar* uar = engine_.objects.uars.Find(static_cast<u32>(bar_offset / fw::kPageSize));
  if (uar == nullptr || bar_offset % fw::kPageSize < fw::uar::kBlueFlame || bytes.empty())
      [[unlikely]] {
    WriteOther(uar, bar_offset, bytes);
  } else if (bytes.size() == fw::kBlockBytes && bar_offset % kHalfBytes == 0) {
    // A separate call for the usual size, so that the compiler can specialise it.
    WriteBlueFlame(*uar, bar_offset / kHalfBytes * kHalfBytes, bytes.first(fw::kBlockBytes));
  } else {
    WriteBlueFlame(*uar, bar_offset, bytes);
  }
}

bool Doorbells::SendAtOnce(u64 bar_offset, const u8* block) {
  Qp* qp = engine_.objects.qps.Find(Load<fw::ControlSegment>(block).qpn());
  // The start of either half of any BlueFlame register, on the QP's own page.
  constexpr u64 kAnyHalf = fw::kPageSize - fw::uar::kBlueFlame - kHalfBytes;
  return qp != nullptr && qp->uses.uar && !awaits_piece() &&
         (bar_offset & ~kAnyHalf) ==
             u64{qp->uses.uar->number} * fw::kPageSize + fw::uar::kBlueFlame &&
         engine_.scheduler.SendAtOnce(*qp, block);
}

WICK_APART void Doorbells::WriteOther(const Uar* uar, u64 bar_offset, Bytes bytes) {
  const Core& core = engine_.core;
  const auto index = static_cast<u32>(bar_offset / fw::kPageSize);
  const u32 offset = bar_offset % fw::kPageSize;
  if (uar == nullptr) {
    core.Violation({"UAR", index}, "it was written to, but is not allocated");
  } else if (offset == fw::uar::kArmCq && bytes.size() == sizeof(fw::CqDoorbell)) {
    const auto doorbell = Load<fw::CqDoorbell>(bytes.data());
    if (CompletionQueue* cq = engine_.objects.cqs.Find(doorbell.cqn()))
      return cq->OnDoorbell(*uar, doorbell);
    core.Violation({"UAR", index}, "a doorbell names CQ %#x, which does not exist", doorbell.cqn());
  } else if ((offset == fw::uar::kArmEq || offset == fw::uar::kUpdateEq) &&
             bytes.size() == sizeof(fw::EqDoorbell)) {
    const auto doorbell = Load<fw::EqDoorbell>(bytes.data());
    if (EventQueue* eq = engine_.objects.events.queues.Find(doorbell.eqn())) {
      return eq->OnDoorbell(*uar, doorbell.consumer_index(), offset == fw::uar::kArmEq);
    }
    core.Violation({"UAR", index}, "a doorbell names EQ %#x, which does not exist", doorbell.eqn());
  } else {
    core.Violation({"UAR", index}, "no register takes %d bytes at %#x", bytes.size(), offset);
  }
}

}  // namespace wick::emu::internal
