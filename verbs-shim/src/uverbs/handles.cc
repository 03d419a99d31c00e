#include "uverbs/handles.h"

#include "kernel/errors.h"

namespace wick::shim {

constinit Handles handles;

uint32_t Handles::Add(Object& object) {
  if (free_ == nullptr) free_ = new std::vector<uint32_t>;
  if (free_->empty()) {
    Require(next_ < kChunks * kChunkSize, ENOMEM, "the process has too many objects");
    if (next_ % kChunkSize == 0) chunks_[next_ / kChunkSize] = new Chunk{};
    free_->push_back(next_++);
  }
  const uint32_t handle = free_->back();
  free_->pop_back();
  (*chunks_[handle / kChunkSize])[handle % kChunkSize] = &object;
  return handle;
}

void Handles::Remove(uint32_t handle) {
  (*chunks_[handle / kChunkSize])[handle % kChunkSize] = nullptr;
  free_->push_back(handle);
}

}  // namespace wick::shim
