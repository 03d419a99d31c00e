// The adapter's own memory, which software reaches through a window of BAR 0.
#pragma once

#include <map>
#include <vector>

#include "core/core.h"
#include "core/object_table.h"

namespace wick::emu::internal {

struct DeviceMemoryBlock : Object {
  u64 start = 0;  // In the BAR.
  u32 size = 0;
  u8* bytes = nullptr;  // `own`, unless the host has put them elsewhere.
  std::vector<u8> own;
};

class DeviceMemory {
 public:
  static constexpr u32 kCapacity = 128 << 10;

  // Null unless one block holds the whole range of the BAR.
  DeviceMemoryBlock* Find(u64 start, u64 size);
  bool Overlaps(u64 start, u64 size) const;
  DeviceMemoryBlock& Add(u64 start, u32 size);
  void Remove(const DeviceMemoryBlock& block);
  // Gives how many blocks there were.
  u32 Clear();
  u32 free_bytes() const { return kCapacity - used_; }

 private:
  std::map<u64, DeviceMemoryBlock> blocks_;  // By the offset just past each.
  u32 used_ = 0;
};

}  // namespace wick::emu::internal
