// The one seam between the driver and an adapter, real or emulated.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "wick/data_path_observer.h"

namespace wick {

struct IovaRange {
  uint64_t first;
  uint64_t last;
};

struct UarMapping {
  uint8_t* page;
  bool write_combining;
  std::string_view why_uncached{};  // If the wish for it was not met. The text must last.
};

// One PCI function, owned by one driver. Opening it leaves it reset, with bus mastering off.
// Now and WaitUntil may be called from any thread; the driver serialises all the rest.
class PciFunction {
 public:
  virtual ~PciFunction() = default;

  // Config space, in aligned little-endian dwords.
  virtual uint32_t ReadConfig(uint32_t offset) = 0;
  virtual void WriteConfig(uint32_t offset, uint32_t value) = 0;

  // The init segment of BAR 0. Values are numbers: the byte swap is done here.
  virtual uint32_t ReadRegister(uint32_t offset) = 0;
  virtual void WriteRegister(uint32_t offset, uint32_t value) = 0;

  // Maps one UAR page for as long as the function is open. Write combining is only a wish.
  virtual absl::StatusOr<UarMapping> MapUar(uint32_t index, bool write_combining) = 0;

  // Maps device memory that ALLOC_MEMIC has given, at an offset in BAR 0. It is good until it is
  // deallocated.
  virtual absl::StatusOr<uint8_t*> MapDeviceMemory(uint64_t /*offset*/, size_t /*size*/) {
    return absl::UnimplementedError("this kind of PCI function cannot map device memory");
  }

  // The device addresses that may be mapped, in ascending order.
  virtual std::vector<IovaRange> IovaRanges() = 0;
  // Pins whole pages and maps them. An unmap must name a mapping exactly.
  virtual absl::Status MapDma(void* address, size_t size, uint64_t iova, bool writable) = 0;
  virtual absl::Status UnmapDma(uint64_t iova, size_t size) = 0;

  // A non-blocking eventfd that MSI-X vector 0 signals. The function owns it.
  virtual int interrupt_fd() = 0;

  // A function-level reset. Once it has succeeded the device makes no DMA. Mappings stay.
  virtual absl::Status Reset() = 0;

  // The driver's only clock.
  virtual absl::Time Now() = 0;
  // True if the time of day is the host's, apart from that clock, as on any real machine. With
  // false, that clock is the time of day too, as in a simulation.
  virtual bool has_own_calendar() const { return false; }
  // Returns at the deadline, or sooner if an interrupt is pending or `wake_fd` is readable.
  // That is how a waiter hears of an interrupt that another thread took. It may be -1.
  virtual void WaitUntil(absl::Time deadline, int wake_fd) = 0;

  // Null unless something must hear of doorbells and polls. Lives as long as the function.
  virtual DataPathObserver* observer() { return nullptr; }
};

}  // namespace wick
