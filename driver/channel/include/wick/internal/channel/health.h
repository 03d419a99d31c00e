// Watches the init segment for signs that the device has died.
#pragma once

#include "wick/fw/layout.h"
#include "wick/pci_function.h"

namespace wick::internal {

// A register that is a layout of one dword.
template <class Register>
Register ReadAs(PciFunction& function, uint32_t offset) {
  return {{fw::Be32(function.ReadRegister(offset))}};
}

class HealthMonitor {
 public:
  explicit HealthMonitor(PciFunction& function) : function_(function) {}

  // Reads the registers only if some time has passed, since each read crosses the bus.
  absl::Status CheckIfDue();
  absl::Status Check();
  // The counter stands still until the firmware has booted.
  void WatchCounter() { watches_counter_ = true; }

 private:
  PciFunction& function_;
  absl::Time next_check_ = absl::InfinitePast();
  bool watches_counter_ = false;
  uint32_t counter_ = 0;
  absl::Time counter_moved_ = absl::InfiniteFuture();
  int checks_since_move_ = 0;
};

}  // namespace wick::internal
