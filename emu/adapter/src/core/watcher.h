// The moments at which a function tells its tracer and its checkers what it is doing.
#pragma once

#include "wick/fw/cqe.h"
#include "wick/internal/wire/vocabulary.h"

namespace wick::emu::internal {

class Watcher {
 public:
  virtual void BeforeCommand(Bytes input) = 0;
  virtual void AfterCommand(Bytes input, Bytes output) = 0;
  virtual void OnEvent(const fw::Eqe& event) = 0;
  virtual void BeforeDoorbell(u64 bar_offset, Bytes bytes) = 0;
  // These two come just before and after software can see the completion.
  virtual void BeforeCompletion(const fw::Cqe& cqe) = 0;
  virtual void AfterCompletion(u32 cqn, const fw::Cqe& cqe) = 0;
  // Writes out the trace records that have been held for a while, or all of them.
  virtual void Flush(bool all) = 0;

 protected:
  ~Watcher() = default;
};

}  // namespace wick::emu::internal
