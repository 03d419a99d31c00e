#include "memory/device_memory.h"

namespace wick::emu::internal {

DeviceMemoryBlock* DeviceMemory::Find(u64 start, u64 size) {
  const auto next = blocks_.upper_bound(start);
  const bool holds =
      next != blocks_.end() && next->second.start <= start && size <= next->first - start;
  return holds ? &next->second : nullptr;
}

bool DeviceMemory::Overlaps(u64 start, u64 size) const {
  const auto next = blocks_.upper_bound(start);
  return next != blocks_.end() && next->second.start < start + size;
}

DeviceMemoryBlock& DeviceMemory::Add(u64 start, u32 size) {
  DeviceMemoryBlock& block = blocks_[start + size];
  block.start = start;
  block.size = size;
  block.own.resize(size);
  block.bytes = block.own.data();
  used_ += size;
  return block;
}

void DeviceMemory::Remove(const DeviceMemoryBlock& block) {
  used_ -= block.size;
  blocks_.erase(block.start + block.size);
}

u32 DeviceMemory::Clear() {
  used_ = 0;
  return std::exchange(blocks_, {}).size();
}

}  // namespace wick::emu::internal
