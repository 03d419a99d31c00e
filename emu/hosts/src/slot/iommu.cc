#include "wick/internal/hosts/iommu.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "slot/mapped_memory.h"
#include "wick/fw/bar.h"

namespace wick::emu::internal {

// As on x86, with the hole for interrupt messages.
std::vector<IovaRange> Iommu::Ranges() {
  return {{0, 0xfedfffff}, {0xfef00000, (uint64_t{1} << 48) - 1}};
}

absl::Status Iommu::Map(void* address, size_t size, uint64_t iova, bool writable) {
  if (size == 0 || (reinterpret_cast<uintptr_t>(address) | size | iova) % fw::kPageSize != 0) {
    return absl::InvalidArgumentError("a DMA mapping must be of whole pages");
  }
  if (std::ranges::none_of(Ranges(), [&](const IovaRange& range) {
        return iova >= range.first && iova <= range.last && size - 1 <= range.last - iova;
      })) {
    return absl::InvalidArgumentError(
        absl::StrFormat("IOVA %#x is outside the usable ranges", iova));
  }
  if (const auto after = mappings_.lower_bound(iova + size); after != mappings_.begin()) {
    const auto& [start, before] = *std::prev(after);
    if (start + before.size > iova) {
      return absl::AlreadyExistsError(absl::StrFormat("IOVA %#x is mapped already", iova));
    }
  }
  if (max_mappings_ != 0 && mappings_.size() >= max_mappings_) {
    return absl::ResourceExhaustedError(
        absl::StrFormat("all %d DMA mappings are in use", max_mappings_));
  }
  if (memlock_bytes_ != 0 && locked_ + size > memlock_bytes_) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "pinning %d more bytes would exceed the memlock limit of %d", size, memlock_bytes_));
  }
  if (absl::Status status = CheckMapped(address, size, writable); !status.ok()) return status;
  mappings_.emplace(iova, Mapping{static_cast<uint8_t*>(address), size, writable});
  locked_ += size;
  return absl::OkStatus();
}

absl::Status Iommu::Unmap(uint64_t iova, size_t size) {
  const auto found = mappings_.find(iova);
  if (found == mappings_.end() || found->second.size != size) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%d bytes at IOVA %#x are not one whole mapping", size, iova));
  }
  locked_ -= size;
  mappings_.erase(found);
  latest_ = {};
  return absl::OkStatus();
}

void Iommu::Clear() {
  mappings_.clear();
  latest_ = {};
  locked_ = 0;
}

Bus::Page Iommu::Translate(uint64_t iova) const {
  const auto& [start, mapping] = latest_;
  if (iova - start >= mapping.size) {
    const auto after = mappings_.upper_bound(iova);
    if (after == mappings_.begin()) return {};
    latest_ = *std::prev(after);
  }
  if (iova - start >= mapping.size) return {};
  uint8_t* page = mapping.bytes + (iova - start);
  if (std::ranges::count(withheld_, page) != 0) return {.has_vanished = true};
  return {page, mapping.writable};
}

bool Iommu::Covers(const void* address) const {
  return std::ranges::any_of(mappings_, [&](const auto& each) {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(each.second.bytes) <
           each.second.size;
  });
}

void Iommu::Withhold(const void* address) {
  withheld_.push_back(static_cast<const uint8_t*>(address) -
                      reinterpret_cast<uintptr_t>(address) % fw::kPageSize);
}

}  // namespace wick::emu::internal
