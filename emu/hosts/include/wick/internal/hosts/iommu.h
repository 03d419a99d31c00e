// The DMA mappings of one function in this process, under the rules of VFIO.
#pragma once

#include <map>

#include "absl/status/status.h"
#include "wick/emu/adapter.h"
#include "wick/pci_function.h"

namespace wick::emu::internal {

class Iommu {
 public:
  Iommu(uint32_t max_mappings, uint64_t memlock_bytes)
      : max_mappings_(max_mappings), memlock_bytes_(memlock_bytes) {}

  static std::vector<IovaRange> Ranges();

  absl::Status Map(void* address, size_t size, uint64_t iova, bool writable);
  absl::Status Unmap(uint64_t iova, size_t size);
  void Clear();
  Bus::Page Translate(uint64_t iova) const;

  // Whether some mapping leads to this host address. A signal handler may ask.
  bool Covers(const void* address) const;
  // Takes the host's page out of every mapping for a while.
  void Withhold(const void* address);
  void RestoreWithheld() { withheld_.clear(); }

 private:
  struct Mapping {
    uint8_t* bytes;
    size_t size;
    bool writable;
  };

  uint32_t max_mappings_;
  uint64_t memlock_bytes_;
  uint64_t locked_ = 0;
  std::map<uint64_t, Mapping> mappings_;
  mutable std::pair<uint64_t, Mapping> latest_{};  // A transfer asks for page after page of it.
  std::vector<const uint8_t*> withheld_;
};

}  // namespace wick::emu::internal
