// The bus addresses of one function: which are in use, and for what memory.
#pragma once

#include <deque>
#include <map>

#include "wick/internal/channel/control_channel.h"
#include "wick/internal/os/mapping.h"
#include "wick/pci_function.h"

namespace wick::internal {

class DmaSpace {
  struct BusMapping;
  // The mappings that other leases may share, by their first address. A mapping is listed only
  // while the lease that made it exists, since the program may afterwards replace some of its
  // pages.
  using Shareable = std::multimap<uintptr_t, std::shared_ptr<BusMapping>>;

 public:
  // The caller's memory, mapped for as long as this exists.
  class Lease {
   public:
    Lease(std::shared_ptr<BusMapping> mapping, std::optional<Shareable::iterator> offer)
        : mapping_(std::move(mapping)), offer_(offer) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    uint64_t IovaOf(const void* address) const;

   private:
    std::shared_ptr<BusMapping> mapping_;
    std::optional<Shareable::iterator> offer_;
  };

  // `is_safe` says whether the device is known to have let go of what is being released. If not,
  // the memory stays mapped and goes to `parked`, which must outlive the function.
  DmaSpace(PciFunction& function, std::function<bool()> is_safe, std::vector<Mapping>& parked);

  // Shares a mapping with another lease on the same pages, where it can.
  absl::StatusOr<std::unique_ptr<Lease>> Map(const void* address, size_t size, bool writable);
  // Takes no other lease's mapping, but lets later ones share its own.
  absl::StatusOr<std::unique_ptr<Lease>> MapAnew(const void* address, size_t size, bool writable);
  // Maps a part of `pages`, and keeps them for as long as the device may use them.
  absl::StatusOr<std::unique_ptr<Lease>> Adopt(Mapping pages, const void* address, size_t size,
                                               bool writable);
  // Pins the range's pages as they are now, in a mapping of their own.
  absl::StatusOr<std::unique_ptr<Lease>> MapAlone(const void* address, size_t size, bool writable);
  absl::StatusOr<std::unique_ptr<DmaMemory>> Allocate(size_t size,
                                                      std::optional<int> numa_node = {});

  // Zero if nothing is mapped there.
  uintptr_t HostAddressOf(uint64_t iova) const;
  // Allocates from `iova` up for as long as there is room there, and leaves lower addresses to
  // others.
  void StartAt(uint64_t iova) { cursor_ = first_ = iova; }

 private:
  absl::StatusOr<std::shared_ptr<BusMapping>> MapPages(uintptr_t start, size_t size, bool writable);
  std::optional<uint64_t> FindRoom(uint64_t from, uintptr_t start, size_t size) const;
  void Quarantine(uint64_t iova);
  void ReleaseOldest();

  PciFunction& function_;
  std::function<bool()> is_safe_;
  std::vector<Mapping>& parked_;
  std::vector<IovaRange> ranges_;
  struct Use {
    size_t size;
    uintptr_t start;  // Zero in quarantine.
  };
  std::map<uint64_t, Use> used_;
  std::deque<uint64_t> quarantine_;
  uint64_t quarantined_bytes_ = 0, released_bytes_ = 0;
  uint64_t first_, cursor_;
  Shareable shareable_;
};

}  // namespace wick::internal
