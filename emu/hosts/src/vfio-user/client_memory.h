// The memory that a vfio-user client has mapped for DMA.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <tuple>

#include "absl/status/statusor.h"
#include "vfio-user/protocol.h"
#include "wick/emu/adapter.h"

namespace wick::emu::internal::vfio_user {

class ClientMemory {
 public:
  // With no file (-1), the range can be reached only by messages.
  absl::Status Map(const DmaMap& request, int file);
  // Removes every mapping in the range, as VFIO does. The range may not cut one in two.
  absl::Status Unmap(uint64_t address, uint64_t size);
  void Clear();

  // Nothing if it is not mapped. The page has no bytes if it came with no file.
  std::optional<Bus::Page> Translate(uint64_t page_address) const;

 private:
  // The whole of a file in this process. A guest's IOMMU maps single pages, which all share it.
  struct File {
    uint8_t* bytes;
    uint64_t size;
  };

  struct Mapping {
    uint64_t last_address;
    bool writable;
    std::shared_ptr<const File> file;
    uint64_t file_offset;
  };
  using Mappings = std::map<uint64_t, Mapping>;

  absl::StatusOr<std::shared_ptr<const File>> MapFile(int file, bool writable);
  // The first mapping that ends at or after the address.
  Mappings::const_iterator From(uint64_t address) const;

  Mappings mappings_;
  // By device, inode, size and whether it is writable.
  std::map<std::tuple<dev_t, ino_t, off_t, bool>, std::weak_ptr<const File>> files_;
};

}  // namespace wick::emu::internal::vfio_user
