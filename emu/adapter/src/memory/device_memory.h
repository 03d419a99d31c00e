// The adapter's own memory, which software reaches through a window of BAR 0.
#pragma once

#include <map>
#include <vector>

#include "core/core.h"
#include "core/object_table.h"
#include "wick/fw/commands.h"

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

  // A window is a second range of the BAR over a block, through which accesses are atomic.
  // Nothing if the block has one for that operation, or the BAR has no room.
  std::optional<u64> OpenWindow(DeviceMemoryBlock& block, fw::MemicOperation operation);
  // False if there is none.
  bool CloseWindow(const DeviceMemoryBlock& block, fw::MemicOperation operation);
  // Each is false unless a window of the right kind has that byte.
  bool Increment(u64 offset, u8 addend);
  bool TestAndSet(u64 offset, u8& found);
  u32 free_bytes() const { return kCapacity - used_; }

 private:
  struct Window {
    Ref<DeviceMemoryBlock> block;
    fw::MemicOperation operation;
    u64 start;
  };

  u8* Through(fw::MemicOperation operation, u64 offset) const;

  std::map<u64, DeviceMemoryBlock> blocks_;  // By the offset just past each.
  std::vector<Window> windows_;
  u32 used_ = 0;
};

}  // namespace wick::emu::internal
