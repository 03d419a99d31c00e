#pragma once

#include <cstdint>

namespace wick {

// Hears of what the data path does to plain memory. An emulated adapter does its work in these
// calls, on the caller's thread.
class DataPathObserver {
 public:
  // `size` bytes were stored at `address`, in the page of the UAR with this index, and flushed.
  virtual void OnDoorbell(uint32_t uar, const uint8_t* address, uint32_t size) = 0;
  // A poll found its completion queue empty, and will look once more.
  virtual void OnEmptyPoll() = 0;

 protected:
  ~DataPathObserver() = default;
};

}  // namespace wick
