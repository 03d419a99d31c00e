// The command queue: takes entries and their mailboxes from the host, and gives back replies.
#pragma once

#include <deque>

#include "firmware/firmware.h"

namespace wick::emu::internal {

class CommandQueue {
 public:
  explicit CommandQueue(Firmware& firmware);

  u8 log_slots() const { return log_slots_; }
  u8 log_stride() const { return log_stride_; }
  u64 address() const { return address_; }
  void set_address(u64 address) { address_ = address; }

  void OnDoorbell(u32 slots);

 private:
  struct Slot {
    Slot(CommandQueue& queue, u32 slot_index);

    u32 index;
    bool busy = false;
    bool awaits_pages = false;
    bool by_event = false;
    fw::CommandStatus injected = fw::CommandStatus::kOk;
    fw::CommandEntry entry;  // As it was at the doorbell.
    Timer start;
  };

  u64 AddressOf(const Slot& slot) const { return address_ + (u64{slot.index} << log_stride_); }
  void Accept(Slot& slot);
  Time DrawFault(Slot& slot);
  void Run(Slot& slot);
  void Finish(Slot& slot, fw::DeliveryStatus status, const fw::ByteArray<16>& output);

  Firmware& firmware_;
  Core& core_;
  u8 log_slots_;
  u8 log_stride_;
  u64 address_ = 0;
  std::deque<Slot> slots_;
};

}  // namespace wick::emu::internal
