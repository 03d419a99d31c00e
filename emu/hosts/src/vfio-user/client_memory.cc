#include "vfio-user/client_memory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "absl/strings/str_format.h"
#include "wick/fw/bar.h"
#include "wick/status_macros.h"

namespace wick::emu::internal::vfio_user {
namespace {

// These keep a client from using up this process's heap, memory areas and address space.
constexpr size_t kMaxMappings = 1 << 20, kMaxFiles = 64;
constexpr off_t kMaxFileBytes = off_t{1} << 40;

absl::Status CheckRange(uint64_t address, uint64_t size) {
  if (size != 0 && (address | size) % fw::kPageSize == 0 && size - 1 <= ~address) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrFormat("%#x bytes at %#x are not a range of whole 4 KiB pages", size, address));
}

// DMA to a page that the file has lost would raise SIGBUS. Any file may be cut short unless it is
// sealed, and a file of huge pages may find none free.
bool KeepsItsPages(int file) {
  const int seals = fcntl(file, F_GET_SEALS);
  struct statfs system;
  return seals >= 0 && (seals & F_SEAL_SHRINK) != 0 && fstatfs(file, &system) == 0 &&
         system.f_type == TMPFS_MAGIC;
}

}  // namespace

absl::Status ClientMemory::Map(const DmaMap& request, int file) {
  WICK_RETURN_IF_ERROR(CheckRange(request.address, request.size));
  Mapping mapping = {request.address + (request.size - 1), (request.flags & DmaMap::kWritable) != 0,
                     nullptr, request.file_offset};
  const auto next = From(request.address);
  if (next != mappings_.end() && next->first <= mapping.last_address) {
    return absl::AlreadyExistsError(absl::StrFormat("the range at %#x overlaps the mapping at %#x",
                                                    request.address, next->first));
  }
  if (mappings_.size() == kMaxMappings) {
    return absl::ResourceExhaustedError(absl::StrFormat("%d mappings are the most", kMaxMappings));
  }
  if (file >= 0) {
    WICK_ASSIGN_OR_RETURN(mapping.file, MapFile(file, mapping.writable));
    const uint64_t size = mapping.file->size, offset = request.file_offset;
    if (offset % fw::kPageSize != 0 || offset > size || request.size > size - offset) {
      return absl::InvalidArgumentError(
          absl::StrFormat("%#x bytes at offset %#x are not whole pages within the file's %#x bytes",
                          request.size, offset, size));
    }
  }
  mappings_.emplace_hint(next, request.address, std::move(mapping));
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const ClientMemory::File>> ClientMemory::MapFile(int file,
                                                                                bool writable) {
  struct stat status;
  // In this order, so that the size is read once it can no longer shrink.
  if (!KeepsItsPages(file) || fstat(file, &status) != 0) {
    return absl::InvalidArgumentError(
        "memory must be a memfd of ordinary pages with F_SEAL_SHRINK, such as QEMU's "
        "memory-backend-memfd");
  }
  const std::tuple identity(status.st_dev, status.st_ino, status.st_size, writable);
  if (const auto known = files_.find(identity); known != files_.end()) {
    if (std::shared_ptr<const File> mapped = known->second.lock()) return mapped;
  }
  std::erase_if(files_, [](const auto& entry) { return entry.second.expired(); });
  if (files_.size() == kMaxFiles || status.st_size > kMaxFileBytes) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "memory may come in at most %d files of %d GiB", kMaxFiles, kMaxFileBytes >> 30));
  }
  const auto size = static_cast<uint64_t>(status.st_size);
  void* bytes = mmap(nullptr, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, file, 0);
  if (bytes == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot map the client's memory");
  std::shared_ptr<const File> mapped(new File{static_cast<uint8_t*>(bytes), size},
                                     [](const File* unused) {
                                       munmap(unused->bytes, unused->size);
                                       delete unused;
                                     });
  files_[identity] = mapped;
  return mapped;
}

absl::Status ClientMemory::Unmap(uint64_t address, uint64_t size) {
  WICK_RETURN_IF_ERROR(CheckRange(address, size));
  const uint64_t last_address = address + (size - 1);
  const auto first = From(address);
  const Mappings::const_iterator end = mappings_.upper_bound(last_address);
  if (first != end &&
      (first->first < address || std::prev(end)->second.last_address > last_address)) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%#x bytes at %#x take only a part of a mapping", size, address));
  }
  mappings_.erase(first, end);
  return absl::OkStatus();
}

void ClientMemory::Clear() {
  mappings_.clear();
  files_.clear();
}

std::optional<Bus::Page> ClientMemory::Translate(uint64_t page_address) const {
  const auto found = From(page_address);
  if (found == mappings_.end() || found->first > page_address) return std::nullopt;
  const auto& [start, mapping] = *found;
  if (!mapping.file) return Bus::Page{nullptr, mapping.writable};
  return Bus::Page{mapping.file->bytes + mapping.file_offset + (page_address - start),
                   mapping.writable};
}

ClientMemory::Mappings::const_iterator ClientMemory::From(uint64_t address) const {
  const auto after = mappings_.upper_bound(address);
  if (after == mappings_.begin() || std::prev(after)->second.last_address < address) return after;
  return std::prev(after);
}

}  // namespace wick::emu::internal::vfio_user
