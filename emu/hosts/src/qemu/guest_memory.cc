#include "qemu/guest_memory.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "wick/status_macros.h"

namespace wick::emu::internal {

GuestMemory::~GuestMemory() {
  for (const auto& [identity, bytes] : files_) munmap(bytes.data(), bytes.size());
}

absl::Status GuestMemory::SetMap(std::span<const RamRegion> regions) {
  windows_.clear();
  for (const RamRegion& region : regions) {
    WICK_ASSIGN_OR_RETURN(const std::span<uint8_t> file, MapFile(region.file.get()));
    if (region.file_offset > file.size() || region.size > file.size() - region.file_offset) {
      return absl::InternalError("QEMU described RAM that lies outside its memory file");
    }
    windows_.push_back({region.address, file.subspan(region.file_offset, region.size)});
  }
  return absl::OkStatus();
}

absl::StatusOr<std::span<uint8_t>> GuestMemory::MapFile(int file) {
  struct stat status;
  if (fstat(file, &status) != 0) return absl::ErrnoToStatus(errno, "cannot size the guest's RAM");
  const std::pair identity(status.st_dev, status.st_ino);
  if (const auto known = files_.find(identity); known != files_.end()) return known->second;
  const auto size = static_cast<size_t>(status.st_size);
  void* bytes = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (bytes == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot map the guest's RAM");
  return files_[identity] = {static_cast<uint8_t*>(bytes), size};
}

uint8_t* GuestMemory::Find(uint64_t address, uint64_t size) const {
  for (const auto& [start, bytes] : windows_) {
    const uint64_t offset = address - start;
    if (offset < bytes.size() && size <= bytes.size() - offset) return &bytes[offset];
  }
  return nullptr;
}

std::optional<uint64_t> GuestMemory::ReadEntry(uint64_t address) const {
  const uint8_t* entry = Find(address, sizeof(uint64_t));
  if (entry == nullptr) return std::nullopt;
  return __atomic_load_n(reinterpret_cast<const uint64_t*>(entry), __ATOMIC_ACQUIRE);
}

}  // namespace wick::emu::internal
