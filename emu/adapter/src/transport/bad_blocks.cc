#include "transport/bad_blocks.h"

#include "transport/engine.h"
#include "wick/fw/protection.h"

namespace wick::emu::internal {

void OnBadBlock(Engine& engine, const Mkey& key, const BadBlock& block, const Access& access) {
  using enum BadBlock::Part;
  const u32 lkey = key.number << 8 | key.variant;
  ++engine.core.counters.signature_errors;
  engine.core.Emit(
      Report::Kind::kFailedWork, {"key", lkey},
      absl::StrFormat(
          "block %d %s, which ends at byte %d, has a bad %s: its field is %016x, not %016x",
          block.index, block.is_in_memory ? "in memory" : "on the wire", block.last_byte,
          block.part == kGuard            ? "guard"
          : block.part == kApplicationTag ? "application tag"
                                          : "reference tag",
          block.actual, block.expected));
  Qp* const qp = engine.objects.qps.Find(access.qpn);
  if (qp == nullptr) return;
  const bool serves_peer = access.serves_peer || access.right > right::kLocalWrite;
  const auto& cq = (serves_peer && qp->uses.receive_cq) || !qp->uses.send_cq ? qp->uses.receive_cq
                                                                             : qp->uses.send_cq;
  auto cqe = std::bit_cast<fw::Cqe>(fw::SignatureCqe()
                                        .set_expected_high(block.expected >> 32)
                                        .set_expected_low(block.expected)
                                        .set_actual_high(block.actual >> 32)
                                        .set_actual_low(block.actual)
                                        .set_bad_guard(block.part == kGuard)
                                        .set_bad_app_tag(block.part == kApplicationTag)
                                        .set_bad_ref_tag(block.part == kReferenceTag)
                                        .set_is_in_memory(block.is_in_memory)
                                        .set_lkey(lkey)
                                        .set_err_offset(block.last_byte));
  // The QP is in mid-packet. If the CQ has failed, it finds that at its next completion.
  if (cq)
    std::ignore = cq->Push(cqe.set_opcode(fw::CqeOpcode::kSignatureError).set_qpn(qp->number));
  if (qp->context.drain_sigerr() && !serves_peer) qp->requester.StopBeforeNextWqe();
}

}  // namespace wick::emu::internal
