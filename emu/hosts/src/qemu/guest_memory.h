// The guest's RAM, mapped into this process.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "wick/unique_fd.h"

namespace wick::emu::internal {

struct RamRegion {
  uint64_t address;
  uint64_t size;
  uint64_t file_offset;
  wick::internal::UniqueFd file;
};

class GuestMemory {
 public:
  GuestMemory() = default;
  GuestMemory(const GuestMemory&) = delete;
  GuestMemory& operator=(const GuestMemory&) = delete;
  ~GuestMemory();

  // Replaces the map. Each file is mapped once and stays so, since the map changes often.
  absl::Status SetMap(std::span<const RamRegion> regions);

  // Null unless the whole range is RAM.
  uint8_t* Find(uint64_t address, uint64_t size) const;
  // Reads an aligned table entry in one access, since the guest may be changing it.
  std::optional<uint64_t> ReadEntry(uint64_t address) const;

 private:
  struct Window {
    uint64_t address;
    std::span<uint8_t> bytes;
  };

  absl::StatusOr<std::span<uint8_t>> MapFile(int file);

  std::map<std::pair<dev_t, ino_t>, std::span<uint8_t>> files_;
  std::vector<Window> windows_;
};

}  // namespace wick::emu::internal
