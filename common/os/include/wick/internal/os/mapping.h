// Memory from the kernel: mappings, where they lie, and why they cannot be pinned.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace wick::internal {

class Mapping {
 public:
  Mapping() = default;
  // Zeroed pages that a child process does not inherit: its copy-on-write could otherwise take
  // them from under the device.
  static absl::StatusOr<Mapping> Anonymous(size_t size);
  // Anonymous pages on a NUMA node, and from 1 MiB up on huge pages, as far as the host has either.
  static absl::StatusOr<Mapping> ForDevice(size_t size, std::optional<int> numa_node);
  // `what` names it in the error.
  static absl::StatusOr<Mapping> Shared(int fd, uint64_t offset, size_t size,
                                        std::string_view what = "the device's registers",
                                        bool writable = true);

  Mapping(Mapping&& other) noexcept
      : bytes_(std::exchange(other.bytes_, nullptr)), size_(other.size_) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(bytes_, other.bytes_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping();

  uint8_t* bytes() const { return bytes_; }
  size_t size() const { return size_; }

 private:
  static absl::StatusOr<Mapping> OnHugePages(size_t size);
  Mapping(void* bytes, size_t size) : bytes_(static_cast<uint8_t*>(bytes)), size_(size) {}

  uint8_t* bytes_ = nullptr;
  size_t size_ = 0;
};

// The NUMA node of the device with this folder in sysfs.
std::optional<int> NumaNodeOf(const std::string& folder);

// Says what to do when pinning fails for want of locked memory.
absl::Status MemlockError(size_t size);

}  // namespace wick::internal
