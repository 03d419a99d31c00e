#include "monitor/monitor.h"

#include "wick/fw/commands.h"
#include "wick/fw/decode.h"

namespace wick::emu::internal {

class Monitor::Tracer final : public wick::internal::Recorder {
 public:
  explicit Tracer(Engine& engine)
      : Recorder(engine.core.config.options.trace, engine.core.config.node,
                 engine.core.config.process),
        engine_(engine) {}

 private:
  u64 Nanos() override { return engine_.core.now.count(); }
  const u8* MemoryAt(u64 address) override {
    return engine_.core.dma.MapToRead(address, fw::kPageSize - address % fw::kPageSize,
                                      Purpose::kNone);
  }

  bool ReadBuffer(u32 queue, const fw::DataSegment& buffer, MutableBytes bytes) override {
    const Mkey* key = engine_.objects.keys.Find(buffer.lkey());
    SpanList pieces;
    if (key == nullptr || engine_.objects.keys.Resolve(buffer.lkey(), buffer.addr(), bytes.size(),
                                                       {key->pd.get(), queue, right::kLocalRead},
                                                       pieces) != KeyFault::kNone) {
      return false;
    }
    Flatten(pieces.view(), bytes.data());
    return true;
  }

  Engine& engine_;
};

Monitor::Monitor(Engine& engine) : engine_(engine) {
  const AdapterConfig& config = engine.core.config;
  if (config.options.trace) tracer_ = std::make_unique<Tracer>(engine);
  if (config.options.check) buffers_.emplace(engine);
  if (config.options.check && config.connections) peers_.emplace(engine, *config.connections);
  engine.core.monitor = this;
}

Monitor::~Monitor() {
  engine_.core.monitor = nullptr;
  Flush(/*all=*/true);
}

void Monitor::Flush(bool all) {
  if (!tracer_ || (!all && engine_.core.now < next_flush_)) return;
  next_flush_ = engine_.core.now + 100ms;
  const Dma::Peeking peeking(engine_.core.dma);
  tracer_->Flush();
}

void Monitor::BeforeCommand(Bytes input) {
  const Dma::Peeking peeking(engine_.core.dma);
  const auto command = fw::Peek<fw::DestroyMkey>(input);
  if (!buffers_ || command.opcode() != fw::DestroyMkey::kOpcode) return;
  if (const Mkey* key = engine_.objects.keys.table.Find(command.mkey_index()))
    buffers_->BeforeDestroying(*key);
}

void Monitor::AfterCommand(Bytes input, Bytes output) {
  const Dma::Peeking peeking(engine_.core.dma);
  using namespace fw;
  if (tracer_) tracer_->OnCommand(input, output);
  const auto command = Peek<DestroyQp>(input);
  const u16 opcode = command.opcode();
  const bool ends = opcode == DestroyQp::kOpcode || opcode == QpToReset::kOpcode;
  if (output[0] != 0) return;
  if (buffers_ && ends) buffers_->Forget(command.qpn());
  if (peers_ && (ends || opcode == Init2RtrQp::kOpcode || opcode == Rtr2RtsQp::kOpcode ||
                 opcode == QpToError::kOpcode)) {
    peers_->OnChange(command.qpn());
  }
}

void Monitor::OnEvent(const fw::Eqe& event) {
  const Dma::Peeking peeking(engine_.core.dma);
  if (!tracer_) return;
  if (event.type() == fw::EventType::kPageFault) tracer_->LookForAllReceives();
  tracer_->OnEvent(event);
}

void Monitor::BeforeDoorbell(u64 bar_offset, Bytes bytes) {
  const Dma::Peeking peeking(engine_.core.dma);
  const u32 offset = bar_offset % fw::kPageSize;
  if (tracer_) tracer_->OnDoorbell(bar_offset / fw::kPageSize, offset, bytes);
  if (!buffers_ || offset < fw::uar::kBlueFlame || offset % fw::uar::kBlueFlameHalf != 0) return;
  if (const Qp* qp = engine_.objects.qps.Find(fw::Peek<fw::ControlSegment>(bytes).qpn())) {
    if (qp->requester.queue().blocks() != 0) buffers_->OnDoorbell(*qp);
  }
}

void Monitor::CheckCompletion(const Qp& qp, const fw::Cqe& cqe) {
  if (cqe.opcode() == fw::CqeOpcode::kRequest) return buffers_->OnCompleted(qp, cqe.wqe_counter());
  if (cqe.opcode() < fw::CqeOpcode::kRequestError) return;
  if (peers_ && cqe.syndrome() == fw::Syndrome::kRetriesExceeded) peers_->ExplainSilence(qp);
  if (cqe.opcode() == fw::CqeOpcode::kRequestError) buffers_->OnFailed(qp);
  if (cqe.vendor_syndrome() == fw::VendorSyndrome::kRequesterDma ||
      cqe.vendor_syndrome() == fw::VendorSyndrome::kResponderDma) {
    engine_.core.Violation({"QP", qp.number}, "the memory of WQE %d was unmapped while in use",
                           cqe.wqe_counter());
  }
}

void Monitor::BeforeCompletion(const fw::Cqe& cqe) {
  const Dma::Peeking peeking(engine_.core.dma);
  const Qp* qp = engine_.objects.qps.Find(cqe.qpn());
  // A frame's CQE has its flow tag where others have a QP's number, so the match may be chance.
  if (qp != nullptr && qp->context.user_index() != cqe.user_index() && !qp->uses.srq) qp = nullptr;
  if (buffers_ && qp != nullptr) CheckCompletion(*qp, cqe);
  if (!tracer_ || cqe.opcode() == fw::CqeOpcode::kRequest ||
      cqe.opcode() == fw::CqeOpcode::kRequestError)
    return;
  if (qp != nullptr && qp->own_receives) return tracer_->LookForReceives(qp->number, false);
  if (qp != nullptr && qp->uses.srq) return tracer_->LookForReceives(qp->uses.srq->number, true);
  tracer_->LookForAllReceives();
}

void Monitor::AfterCompletion(u32 cqn, const fw::Cqe& cqe) {
  const Dma::Peeking peeking(engine_.core.dma);
  if (tracer_) tracer_->OnCompletion(cqn, cqe);
}

}  // namespace wick::emu::internal
