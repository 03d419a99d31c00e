#pragma once

#include <atomic>

#include "wick/data_path_observer.h"
#include "wick/driver/internal/barriers.h"
#include "wick/fw/bar.h"

namespace wick::internal {

// One BlueFlame register. Without copies, several threads may ring it at once.
struct DoorbellRegister {
  // Gives the half to write to. Its address is a multiple of its size, as is the register's.
  WICK_INLINE uint8_t* half() const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<uint8_t*>(next_half.load(std::memory_order_relaxed));
  }
  WICK_INLINE void TurnFrom(const uint8_t* used) {
    next_half.store(reinterpret_cast<uintptr_t>(used) ^ half_bytes, std::memory_order_relaxed);
  }

  // Tells the observer, if there is one, of stores to the register.
  WICK_INLINE void Announce(const uint8_t* stored, uint32_t size) const {
    if (observer != nullptr) [[unlikely]] {
      observer->OnDoorbell(uar, reinterpret_cast<uintptr_t>(stored) % fw::kPageSize,
                           {stored, size});
    }
  }

  std::atomic<uintptr_t> next_half = 0;
  uintptr_t half_bytes = 0;
  uint32_t max_copy_bytes = 0;  // Zero means plain doorbells only.
  uint32_t uar = 0;

  DataPathObserver* observer = nullptr;
};

}  // namespace wick::internal
