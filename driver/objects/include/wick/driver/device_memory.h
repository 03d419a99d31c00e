#pragma once

#include "wick/driver/device.h"

namespace wick {

// Memory on the adapter, which it reaches without crossing PCIe. Mr::Register gives it keys.
// Threads may read and write different parts of it at once.
class DeviceMemory : public internal::Handle<internal::DeviceMemoryState> {
 public:
  static absl::StatusOr<DeviceMemory> Allocate(const Device& device, size_t size);

  // Offsets and sizes are multiples of four.
  absl::Status Write(size_t offset, Bytes bytes);
  absl::Status Read(size_t offset, MutableBytes bytes) const;
  size_t size() const;

 private:
  using Handle::Handle;
};

}  // namespace wick
