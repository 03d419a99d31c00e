// Requests that put nothing on the wire.
#include "memory/memory_move.h"
#include "memory/umr.h"
#include "transport/engine.h"
#include "transport/rendezvous.h"
#include "transport/requester.h"
#include "transport/tag_receiver.h"
#include "wick/fw/protection.h"

namespace wick::emu::internal {

WICK_APART bool Requester::RunLocal(const SendWqe& wqe, const Summary& summary) {
  if (summary.opcode == fw::WqeOpcode::kUmr && !RunUmr(wqe)) return false;
  if (summary.opcode == fw::WqeOpcode::kMemoryMove && !RunMove(wqe)) return false;
  const char* rule = summary.opcode == fw::WqeOpcode::kSetPsv ? SetPsv(wqe) : nullptr;
  if (qp_.uses.rendezvous) {
    qp_.uses.rendezvous->OnRead(qp_);
  } else if (summary.opcode == fw::WqeOpcode::kTagList) {
    rule = RunTagListOperation(qp_, wqe);
  }
  if (rule != nullptr) FailMalformed(next_, rule);
  if (qp_.state != fw::QpState::kRts) return false;
  next_ += summary.blocks;
  --qp_.counters->sent;  // Complete counts a message as sent, and local work is none.
  Complete(summary);
  return true;
}

bool Requester::RunUmr(const SendWqe& wqe) {
  ++engine_.core.counters.umrs;
  const std::string rule =
      ExecuteUmr({wqe.control.imm(), wqe.body(), qp_.uses.pd.get(), qp_.number, qp_.context.fre()},
                 engine_.objects.keys, engine_.objects.pds, engine_.objects.protections,
                 engine_.caps.general, engine_.core.strict());
  if (rule.empty()) return true;
  Fail(next_, {fw::Syndrome::kWindowBind, fw::VendorSyndrome::kUmrRefused,
               absl::StrFormat("UMR on key %#x: %s", wqe.control.imm(), rule)});
  return false;
}

const char* Requester::SetPsv(const SendWqe& wqe) {
  if (wqe.body().size() < sizeof(fw::PsvSegment)) return "ds leaves no room for its PSV segment";
  const auto segment = fw::Load<fw::PsvSegment>(wqe.body().data());
  const Psv* psv = engine_.objects.protections.psvs.Find(segment.psvn());
  if (psv == nullptr || psv->pd.get() != qp_.uses.pd.get()) return "the QP's PD has no such PSV";
  *psv->ref_tag = segment.ref_tag();
  return nullptr;
}

bool Requester::RunMove(const SendWqe& wqe) {
  struct Body {
    fw::DataSegment metadata, from, to;
  };
  if (wqe.control.opmod() != fw::kMoveByDma || wqe.body().size() != sizeof(Body)) {
    FailMalformed(next_, "a memory move needs opmod 1 and ds 4");
    return false;
  }
  const fw::GeneralCaps& caps = engine_.caps.general;
  if (caps.dma_mmo_qp() ? !qp_.is_enabled_for_moves : !caps.dma_mmo_sq()) {
    FailMalformed(next_, "a memory move needs dma_mmo_sq, or with dma_mmo_qp, the QP's mmo bit");
    return false;
  }
  const auto body = fw::Load<Body>(wqe.body().data());
  if (body.metadata.addr() % fw::kBlockBytes != 0) {
    FailMalformed(next_, "a memory move's scratch buffer must be aligned to its 64 bytes");
    return false;
  }
  const u64 length = SegmentLength(body.from.byte_count());
  const u64 limit = std::min(SegmentLength(body.to.byte_count()), u64{1} << kLogMaxMoveBytes);
  if (length > limit) {
    FailTooLong(next_, length, limit);
    return false;
  }
  const KeyFault fault = MoveMemory(engine_.objects.keys, body.from, body.to, qp_.uses.pd.get(),
                                    qp_.number, engine_.outgoing, engine_.incoming);
  if (fault != KeyFault::kNone) FailOnKey(next_, fault);
  return fault == KeyFault::kNone;
}

}  // namespace wick::emu::internal
