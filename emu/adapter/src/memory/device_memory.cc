#include "memory/device_memory.h"

#include <atomic>

namespace wick::emu::internal {

DeviceMemoryBlock* DeviceMemory::Find(u64 start, u64 size) {
  const auto next = blocks_.upper_bound(start);
  const bool holds =
      next != blocks_.end() && next->second.start <= start && size <= next->first - start;
  return holds ? &next->second : nullptr;
}

bool DeviceMemory::Overlaps(u64 start, u64 size) const {
  const auto next = blocks_.upper_bound(start);
  return (next != blocks_.end() && next->second.start < start + size) ||
         std::ranges::any_of(windows_, [&](const Window& each) {
           return each.start < start + size && start < each.start + each.block->size;
         });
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

// Windows start from the top, since Linux asks for blocks from the bottom. Each has pages of its
// own, and its block's offset in them.
std::optional<u64> DeviceMemory::OpenWindow(DeviceMemoryBlock& block,
                                            fw::MemicOperation operation) {
  for (const Window& each : windows_) {
    if (each.block.get() == &block && each.operation == operation) return std::nullopt;
  }
  const u64 offset = block.start % fw::kPageSize;
  const u64 span = (offset + block.size + fw::kPageSize - 1) / fw::kPageSize * fw::kPageSize;
  for (u64 page = Adapter::kBarBytes - span; page >= Adapter::kDeviceMemoryStart;
       page -= fw::kPageSize) {
    if (Overlaps(page, span)) continue;
    windows_.push_back({Ref(block), operation, page + offset});
    return page + offset;
  }
  return std::nullopt;
}

bool DeviceMemory::CloseWindow(const DeviceMemoryBlock& block, fw::MemicOperation operation) {
  return std::erase_if(windows_, [&](const Window& each) {
           return each.block.get() == &block && each.operation == operation;
         }) != 0;
}

u8* DeviceMemory::Through(fw::MemicOperation operation, u64 offset) const {
  for (const Window& each : windows_) {
    if (each.operation == operation && offset - each.start < each.block->size) {
      return each.block->bytes + (offset - each.start);
    }
  }
  return nullptr;
}

bool DeviceMemory::Increment(u64 offset, u8 addend) {
  u8* const byte = Through(fw::MemicOperation::kIncrement, offset);
  if (byte != nullptr) std::atomic_ref(*byte).fetch_add(addend);
  return byte != nullptr;
}

bool DeviceMemory::TestAndSet(u64 offset, u8& found) {
  u8* const byte = Through(fw::MemicOperation::kTestAndSet, offset);
  if (byte != nullptr) found = std::atomic_ref(*byte).exchange(1);
  return byte != nullptr;
}

u32 DeviceMemory::Clear() {
  windows_.clear();
  used_ = 0;
  return std::exchange(blocks_, {}).size();
}

}  // namespace wick::emu::internal
