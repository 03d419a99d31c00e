#pragma once

#include <cstdint>
#include <span>

namespace wick {

// Hears of what the data path does to plain memory. An emulated adapter does its work in these
// calls, on the caller's thread.
class DataPathObserver {
 public:
  // These bytes were stored at `offset` in the page of the UAR with this index, and flushed. They
  // may lie in that page, so only the emulator can read those of a send.
  virtual void OnDoorbell(uint32_t uar, uint32_t offset, std::span<const uint8_t> bytes) = 0;
  // A poll found its completion queue empty. True if it may be worth looking once more.
  virtual bool OnEmptyPoll() = 0;
  // Whether it wants OnFramePolled for each poll that finds a frame, so that it can let time pass.
  virtual bool charges_for_frames() const { return false; }
  virtual void OnFramePolled() {}
  // For a program that sleeps in an event loop of its own: a descriptor that is readable while the
  // emulator has something to do that only OnEmptyPoll would get done. -1 if it never has.
  virtual int PendingWorkFd() { return -1; }
  static constexpr int kNoDescriptorLeft = -2;  // What that gives if it has failed.

 protected:
  ~DataPathObserver() = default;
};

}  // namespace wick
