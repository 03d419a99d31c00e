#include "wick/driver/device_memory.h"

#include "absl/strings/str_format.h"
#include "wick/internal/objects/state.h"

namespace wick {
namespace {

absl::Status CheckDwords(size_t offset, size_t count, size_t size) {
  if (offset <= size && count <= size - offset && (offset | count) % 4 == 0)
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "%d bytes at %d are not whole dwords within %d bytes of device memory", count, offset, size));
}

}  // namespace

absl::StatusOr<DeviceMemory> DeviceMemory::Allocate(const Device& device, size_t size) {
  const auto& owner = StateOf(device);
  const uint32_t most = owner->info.device_memory_bytes;
  WICK_RETURN_IF_ERROR(internal::CheckOffered(most != 0, "device memory"));
  WICK_RETURN_IF_ERROR(internal::CheckRange("the size of device memory", size, 1, most));
  const internal::Lock lock(owner->mutex);
  DeviceMemory memory(internal::MakeState<internal::DeviceMemoryState>(owner));
  WICK_ASSIGN_OR_RETURN(memory.state_->block, owner->channel->AllocateDeviceMemory(size));
  return memory;
}

absl::Status DeviceMemory::Write(size_t offset, Bytes bytes) {
  WICK_RETURN_IF_ERROR(CheckDwords(offset, bytes.size(), size()));
  for (size_t at = 0; at < bytes.size(); at += 4) {
    internal::StoreOnce(state_->block->bytes + offset + at, fw::Load<uint32_t>(&bytes[at]));
  }
  internal::MmioFlush();  // It may be mapped write-combining.
  return absl::OkStatus();
}

absl::Status DeviceMemory::Read(size_t offset, MutableBytes bytes) const {
  WICK_RETURN_IF_ERROR(CheckDwords(offset, bytes.size(), size()));
  for (size_t at = 0; at < bytes.size(); at += 4) {
    fw::Store(&bytes[at], internal::LoadOnce<uint32_t>(state_->block->bytes + offset + at));
  }
  return absl::OkStatus();
}

size_t DeviceMemory::size() const { return state_->block->size; }

}  // namespace wick
