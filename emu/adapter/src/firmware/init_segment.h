// The registers at the start of BAR 0.
#pragma once

#include "firmware/command_queue.h"

namespace wick::emu::internal {

class InitSegment {
 public:
  explicit InitSegment(Firmware& firmware);

  u32 Read(u32 offset) const;
  void Write(u32 offset, u32 value);
  void NeverFinishInitializing() { ready_at_ = kNever; }

  CommandQueue commands;

 private:
  bool initializing() const;
  void WriteQueueLow(u32 value);

  Firmware& firmware_;
  Core& core_;
  Time ready_at_;
  u32 queue_high_ = 0;
  bool high_is_fresh_ = false;
  fw::InterfaceState state_ = fw::InterfaceState::kFull;
};

}  // namespace wick::emu::internal
