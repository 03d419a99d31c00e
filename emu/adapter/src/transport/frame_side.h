// What the transport needs of the Ethernet side of a function, which stands above it.
#pragma once

#include "queues/event_queue.h"

namespace wick::emu::internal {

// Doorbells name QPs and send queues alike, so no QP of an Ethernet port has a number from here on.
inline constexpr u32 kFirstRawQueue = 0xff8000;

class FrameSide {
 public:
  virtual ~FrameSide() = default;

  virtual void Receive(Bytes frame) = 0;
  // In a bond. False if no rule here has taken the frame, which is then the other function's.
  virtual bool ReceiveFromSecondPort(Bytes frame) = 0;
  // Gives each queue with work a burst. True if work remains.
  virtual bool Transmit() = 0;
  // Receives come without a doorbell, so queues in error are searched for them now and then.
  virtual void Sweep() = 0;
  virtual bool needs_sweeps() const = 0;
  // False if no send queue has this number.
  virtual bool OnDoorbell(const Uar& uar, u32 number, Bytes bytes) = 0;
  // For a whole BlueFlame copy of a NOP that names no QP.
  virtual void OnNopCopy(const Uar& uar, fw::ControlSegment copy) = 0;
  // Gives how many there were.
  virtual u32 DestroyObjects() = 0;
};

}  // namespace wick::emu::internal
