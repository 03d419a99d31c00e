// Watches a function at work, for its trace and its checkers. A function has a monitor only if it
// has one of those, or its DMA is observed.
#pragma once

#include "monitor/buffer_checker.h"
#include "monitor/peer_checker.h"
#include "wick/trace/recorder.h"

namespace wick::emu::internal {

class Monitor final : public Watcher {
 public:
  explicit Monitor(Engine& engine);
  ~Monitor();

  void BeforeCommand(Bytes input) override;
  void AfterCommand(Bytes input, Bytes output) override;
  void OnEvent(const fw::Eqe& event) override;
  void BeforeDoorbell(u64 bar_offset, Bytes bytes) override;
  void BeforeCompletion(const fw::Cqe& cqe) override;
  void AfterCompletion(u32 cqn, const fw::Cqe& cqe) override;
  void Flush(bool all) override;

 private:
  class Tracer;

  void CheckCompletion(const Qp& qp, const fw::Cqe& cqe);

  Engine& engine_;
  std::unique_ptr<Tracer> tracer_;
  Time next_flush_{};
  std::optional<BufferChecker> buffers_;
  std::optional<PeerChecker> peers_;
};

}  // namespace wick::emu::internal
