// Handles are unique in the process, so that a hook can find an object without a lock.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

namespace wick::shim {

struct Object;

class Handles {
 public:
  // These two need the kernel's lock.
  uint32_t Add(Object& object);
  void Remove(uint32_t handle);

  // Null if there is none.
  Object* Find(uint32_t handle) const {
    const Chunk* chunk = chunks_[handle / kChunkSize % kChunks].load(std::memory_order_acquire);
    return chunk != nullptr ? (*chunk)[handle % kChunkSize].load(std::memory_order_acquire)
                            : nullptr;
  }

 private:
  static constexpr uint32_t kChunkSize = 4096, kChunks = 4096;
  using Chunk = std::array<std::atomic<Object*>, kChunkSize>;

  std::array<std::atomic<Chunk*>, kChunks> chunks_{};
  uint32_t next_ = 0;
  std::vector<uint32_t>* free_ = nullptr;  // Never destroyed, like all the rest.
};

extern constinit Handles handles;

}  // namespace wick::shim
