// The pages that on-demand regions have pinned, within a budget, and the keys' tables that name
// them. A page is taken out of its table before it is unpinned.
#pragma once

#include <list>
#include <map>
#include <random>

#include "wick/internal/channel/pci_channel.h"

namespace wick::internal {

class PinCache;

// What is pinned, mapped and evicted together, where the memory allows.
inline constexpr uint32_t kChunkPages = 16;
inline constexpr uint64_t kChunkBytes = uint64_t{kChunkPages} * fw::kPageSize;

// One key with an entry for each 4 KiB page of a range. All start absent.
class PageTable {
 public:
  // The key calls the first byte `start`, and `address` is where that is in this process.
  struct Shape {
    uint32_t pd;
    uint64_t address, start, length;
    Access access;
  };
  static absl::StatusOr<std::unique_ptr<PageTable>> Create(PinCache& cache, const Shape& shape);
  PageTable(const PageTable&) = delete;
  ~PageTable();

  uint32_t key() const { return key_; }
  const Shape& shape() const { return shape_; }

 private:
  friend class PinCache;
  struct Chunk {
    std::array<uint64_t, kChunkPages> entries{};  // As the adapter has them.
    uint16_t pinned = 0, pinned_writable = 0;     // A bit for each page.
    uint64_t round = 0;                           // The round in which it was last used.
    std::vector<std::unique_ptr<DmaSpace::Lease>> leases;
    std::list<std::pair<PageTable*, uint64_t>>::iterator age;
  };

  PageTable(PinCache& cache, const Shape& shape);

  PinCache& cache_;
  const Shape shape_;
  const uint64_t first_page_, pages_;  // In this process.
  uint32_t key_ = 0;
  std::map<uint64_t, Chunk> chunks_;
  std::unique_ptr<FirmwareObject> object_;
};

class PinCache {
 public:
  struct Intent {
    bool needs_write = false;
    bool grants_write = true;     // If the region and the memory allow it.
    bool resident_only = false;   // Passes over pages that the host would have to fault in.
    bool whole_chunks = false;    // Also maps what it can around the range.
    bool checks_present = false;  // The adapter faulted, so what seems present may have gone.
  };

  PinCache(PciChannel& on, UmrQueue& queue, uint64_t budget_bytes)
      : channel(on), umr(queue), budget_pages_(budget_bytes / fw::kPageSize) {}

  // What is mapped in one round is not evicted in it. When faults repeat, victims are chosen at
  // random, since in a fixed order queues could take each other's pages for ever.
  void BeginRound(bool is_thrashing);
  // The range is in the key's terms, and within it. Fails as kResourceExhausted when the round has
  // used the budget up, and as kInvalidArgument at a hole or a page without the right.
  absl::Status Map(PageTable& table, uint64_t start, uint64_t length, const Intent& intent);
  // Drops every chunk that has a page in this range of the process.
  absl::Status Invalidate(uint64_t address, uint64_t size);
  absl::Status EvictAll();
  // Makes all entries absent while the pages stay pinned, or present again.
  absl::Status Suspend(bool suspended);

  uint64_t budget_bytes() const { return budget_pages_ * fw::kPageSize; }

  PciChannel& channel;
  UmrQueue& umr;
  PagingCounters counters;
  // Called before pages are pinned.
  std::function<void(uint64_t address, uint64_t size)> on_pin = [](uint64_t, uint64_t) {};

 private:
  friend class PageTable;
  using Chunk = PageTable::Chunk;
  using ChunkIterator = std::map<uint64_t, Chunk>::const_iterator;

  absl::Status MapChunk(PageTable& table, uint64_t index, uint16_t needed, const Intent& intent);
  bool IsStale(PageTable& table, uint64_t index, uint16_t needed, bool needs_write);
  absl::Status PinPages(PageTable& table, uint64_t index, uint16_t pages, bool needs_write);
  absl::Status Pin(PageTable& table, uint64_t index, uint32_t first, uint32_t count, bool writable);
  Chunk& Touch(PageTable& table, uint64_t index);
  absl::Status EvictOne();
  absl::Status Drop(PageTable& table, uint64_t index);
  // Writes the entries of these chunks to the key's table, and waits for that.
  absl::Status Rewrite(const PageTable& table, ChunkIterator begin, ChunkIterator end,
                       bool as_absent);
  void Forget(const Chunk& chunk);

  const uint64_t budget_pages_;
  uint64_t round_ = 0;
  bool is_thrashing_ = false, is_suspended_ = false;
  std::minstd_rand random_;  // NOLINT(cert-msc32-c): a seed must repeat a run.
  std::vector<PageTable*> tables_;
  std::list<std::pair<PageTable*, uint64_t>> by_age_;
};

}  // namespace wick::internal
