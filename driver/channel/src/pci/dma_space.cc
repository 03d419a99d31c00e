#include "wick/internal/channel/dma_space.h"

#include "absl/strings/str_format.h"
#include "wick/fw/bar.h"

namespace wick::internal {
namespace {

// Addresses start above 4 GiB, so that a truncated one faults.
constexpr uint64_t kFirstIova = uint64_t{1} << 32;
// A freed address rests until this much more has been freed, so that a stale one faults too. It
// must then be used again, since the kernel keeps the IOMMU's tables for all that was ever mapped.
constexpr uint64_t kQuarantineBytes = 64 << 20;
constexpr size_t kLargestAlignment = 1 << 30;
constexpr int kMappingsToTry = 8;

}  // namespace

struct DmaSpace::BusMapping {
  BusMapping(DmaSpace& owner, uintptr_t host, size_t bytes, uint64_t bus, bool can_write)
      : space(owner), start(host), size(bytes), iova(bus), writable(can_write) {}
  BusMapping(const BusMapping&) = delete;
  BusMapping& operator=(const BusMapping&) = delete;

  ~BusMapping() {
    if (space.is_safe_() && space.function_.UnmapDma(iova, size).ok()) {
      space.Quarantine(iova);
    } else if (owned.bytes() != nullptr) {
      space.parked_.push_back(std::move(owned));
    }
  }

  DmaSpace& space;
  uintptr_t start;
  size_t size;
  uint64_t iova;
  bool writable;
  Mapping owned;  // Empty for the caller's memory.
};

DmaSpace::Lease::~Lease() {
  if (offer_) mapping_->space.shareable_.erase(*offer_);
}

uint64_t DmaSpace::Lease::IovaOf(const void* address) const {
  return mapping_->iova + (reinterpret_cast<uintptr_t>(address) - mapping_->start);
}

DmaSpace::DmaSpace(PciFunction& function, std::function<bool()> is_safe,
                   std::vector<Mapping>& parked)
    : function_(function),
      is_safe_(std::move(is_safe)),
      parked_(parked),
      ranges_(function.IovaRanges()),
      first_(kFirstIova),
      cursor_(kFirstIova) {}

void DmaSpace::Quarantine(uint64_t iova) {
  Use& use = used_.at(iova);
  use.start = 0;
  quarantine_.push_back(iova);
  quarantined_bytes_ += use.size;
  while (quarantined_bytes_ - used_.at(quarantine_.front()).size >= kQuarantineBytes) {
    ReleaseOldest();
  }
}

void DmaSpace::ReleaseOldest() {
  const size_t size = used_.extract(quarantine_.front()).mapped().size;
  quarantine_.pop_front();
  quarantined_bytes_ -= size;
  released_bytes_ += size;
  // The search starts afresh only now and then, so that it seldom walks over all mappings.
  if (released_bytes_ < kQuarantineBytes) return;
  released_bytes_ = 0;
  cursor_ = first_;
}

// Finds a free bus address that agrees with the host's in as many low bits as the size warrants, so
// that a key can describe the memory with a few large pages.
std::optional<uint64_t> DmaSpace::FindRoom(uint64_t from, uintptr_t start, size_t size) const {
  const uint64_t mask = std::min(std::bit_floor(size), kLargestAlignment) - 1;
  for (const IovaRange& range : ranges_) {
    for (uint64_t iova = std::max(from, range.first); iova <= range.last;) {
      iova += (start - iova) & mask;
      if (iova > range.last || size - 1 > range.last - iova) break;
      const auto after = used_.lower_bound(iova + size);
      if (after == used_.begin()) return iova;
      const uint64_t end = std::prev(after)->first + std::prev(after)->second.size;
      if (end <= iova) return iova;
      iova = end;
    }
  }
  return std::nullopt;
}

absl::StatusOr<std::shared_ptr<DmaSpace::BusMapping>> DmaSpace::MapPages(uintptr_t start,
                                                                         size_t size,
                                                                         bool writable) {
  std::optional<uint64_t> iova = FindRoom(cursor_, start, size);
  if (!iova) iova = FindRoom(fw::kPageSize, start, size);
  if (!iova) {
    while (!quarantine_.empty()) ReleaseOldest();
    iova = FindRoom(fw::kPageSize, start, size);
  }
  if (!iova) {
    return absl::ResourceExhaustedError(
        absl::StrFormat("the IOMMU has no room for %d bytes", size));
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  WICK_RETURN_IF_ERROR(function_.MapDma(reinterpret_cast<void*>(start), size, *iova, writable));
  used_.emplace(*iova, Use{size, start});
  cursor_ = *iova + size;
  return std::make_shared<BusMapping>(*this, start, size, *iova, writable);
}

absl::StatusOr<std::unique_ptr<DmaSpace::Lease>> DmaSpace::Map(const void* address, size_t size,
                                                               bool writable) {
  const auto [start, end] = PagesAround(address, size);
  auto candidate = shareable_.upper_bound(start);
  for (int tries = 0; tries < kMappingsToTry && candidate != shareable_.begin(); ++tries) {
    const std::shared_ptr<BusMapping>& mapping = (--candidate)->second;
    if (mapping->start + mapping->size >= end && (mapping->writable || !writable)) {
      return std::make_unique<Lease>(mapping, std::nullopt);
    }
  }
  return MapAnew(address, size, writable);
}

absl::StatusOr<std::unique_ptr<DmaSpace::Lease>> DmaSpace::MapAnew(const void* address, size_t size,
                                                                   bool writable) {
  const auto [start, end] = PagesAround(address, size);
  WICK_ASSIGN_OR_RETURN(const auto mapping, MapPages(start, end - start, writable));
  return std::make_unique<Lease>(mapping, shareable_.emplace(start, mapping));
}

absl::StatusOr<std::unique_ptr<DmaSpace::Lease>> DmaSpace::Adopt(Mapping pages, const void* address,
                                                                 size_t size, bool writable) {
  const auto [start, end] = PagesAround(address, size);
  WICK_ASSIGN_OR_RETURN(const auto mapping, MapPages(start, end - start, writable));
  mapping->owned = std::move(pages);
  return std::make_unique<Lease>(mapping, std::nullopt);
}

absl::StatusOr<std::unique_ptr<DmaSpace::Lease>> DmaSpace::MapAlone(const void* address,
                                                                    size_t size, bool writable) {
  return Adopt({}, address, size, writable);
}

uintptr_t DmaSpace::HostAddressOf(uint64_t iova) const {
  const auto after = used_.upper_bound(iova);
  if (after == used_.begin()) return 0;
  const auto& [first, use] = *std::prev(after);
  return iova - first < use.size && use.start != 0 ? use.start + (iova - first) : 0;
}

absl::StatusOr<std::unique_ptr<DmaMemory>> DmaSpace::Allocate(size_t size,
                                                              std::optional<int> numa_node) {
  struct Owned : DmaMemory {
    std::shared_ptr<BusMapping> mapping;
  };
  auto memory = std::make_unique<Owned>();
  memory->size = RoundUpToPage(size);
  WICK_ASSIGN_OR_RETURN(Mapping pages, Mapping::ForDevice(memory->size, numa_node));
  memory->bytes = pages.bytes();
  WICK_ASSIGN_OR_RETURN(memory->mapping,
                        MapPages(reinterpret_cast<uintptr_t>(memory->bytes), memory->size, true));
  memory->iova = memory->mapping->iova;
  memory->mapping->owned = std::move(pages);
  return memory;
}

}  // namespace wick::internal
