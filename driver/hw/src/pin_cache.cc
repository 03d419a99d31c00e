#include "wick/internal/hw/pin_cache.h"

#include <sys/mman.h>

#include "absl/strings/str_format.h"
#include "wick/populate.h"

namespace wick::internal {
namespace {

constexpr uint64_t kRights = fw::kMttReadable | fw::kMttWritable;
constexpr std::array<uint64_t, kChunkPages> kAbsentChunk{};

uint16_t PageBits(uint64_t first, uint64_t count) { return ((1U << count) - 1) << first; }

void* PointerTo(uint64_t page) {
  return reinterpret_cast<void*>(page << fw::kPageShift);  // NOLINT(performance-no-int-to-ptr)
}

uint16_t ResidentPages(uint64_t first_page, uint16_t among) {
  uint16_t resident = 0;
  for (uint32_t i = 0; i < kChunkPages; ++i) {
    uint8_t state = 0;
    if ((among >> i & 1) != 0 && mincore(PointerTo(first_page + i), fw::kPageSize, &state) == 0) {
      resident |= (state & 1) << i;
    }
  }
  return resident;
}

}  // namespace

PageTable::PageTable(PinCache& cache, const Shape& shape)
    : cache_(cache),
      shape_(shape),
      first_page_(shape.address >> fw::kPageShift),
      pages_(((shape.address + shape.length - 1) >> fw::kPageShift) - first_page_ + 1) {
  cache_.tables_.push_back(this);
}

absl::StatusOr<std::unique_ptr<PageTable>> PageTable::Create(PinCache& cache, const Shape& shape) {
  std::unique_ptr<PageTable> table(new PageTable(cache, shape));
  const uint64_t words = (table->pages_ + kChunkPages - 1) / kChunkPages * kChunkPages;
  const fw::MkeyContext context = cache.channel.RegionContext(shape.pd, shape.access)
                                      .set_start_addr(shape.start)
                                      .set_len(shape.length)
                                      .set_log_page_size(fw::kPageShift);
  WICK_ASSIGN_OR_RETURN(table->key_,
                        cache.channel.CreateEmptyKey(context, words, {0, 0}, table->object_));
  return table;
}

// The key goes first, so that the adapter has let go of the pages.
PageTable::~PageTable() {
  object_.reset();
  for (const auto& [index, chunk] : chunks_) cache_.Forget(chunk);
  std::erase(cache_.tables_, this);
}

void PinCache::BeginRound(bool is_thrashing) {
  ++round_;
  is_thrashing_ = is_thrashing;
}

absl::Status PinCache::Map(PageTable& table, uint64_t start, uint64_t length,
                           const Intent& intent) {
  if (length == 0) return absl::OkStatus();
  const uint64_t base = table.shape_.start >> fw::kPageShift;
  const uint64_t end = ((start + length - 1) >> fw::kPageShift) - base + 1;
  absl::Status status;
  for (uint64_t page = (start >> fw::kPageShift) - base; page < end && status.ok();) {
    const uint64_t count = std::min(end - page, kChunkPages - page % kChunkPages);
    status = MapChunk(table, page / kChunkPages, PageBits(page % kChunkPages, count), intent);
    page += count;
  }
  WICK_RETURN_IF_ERROR(umr.Flush());
  return status;
}

PinCache::Chunk& PinCache::Touch(PageTable& table, uint64_t index) {
  const auto [entry, is_new] = table.chunks_.try_emplace(index);
  Chunk& chunk = entry->second;
  if (is_new) chunk.age = by_age_.emplace(by_age_.end(), &table, index);
  by_age_.splice(by_age_.end(), by_age_, chunk.age);
  chunk.round = round_;
  return chunk;
}

// Whether pages that are pinned could no longer be.
bool PinCache::IsStale(PageTable& table, uint64_t index, uint16_t needed, bool needs_write) {
  for (uint32_t i = 0; i < kChunkPages; ++i) {
    if ((needed >> i & 1) == 0) continue;
    void* page = PointerTo(table.first_page_ + index * kChunkPages + i);
    if (!Populate(page, fw::kPageSize, needs_write)) return true;
  }
  return false;
}

absl::Status PinCache::MapChunk(PageTable& table, uint64_t index, uint16_t needed,
                                const Intent& intent) {
  const uint64_t first_page = table.first_page_ + index * kChunkPages;
  if (intent.resident_only && (needed = ResidentPages(first_page, needed)) == 0)
    return absl::OkStatus();
  if (const auto old = table.chunks_.find(index); old != table.chunks_.end()) {
    const uint16_t held = old->second.pinned & needed;
    if ((intent.needs_write && (held & ~old->second.pinned_writable) != 0) ||
        (intent.checks_present && IsStale(table, index, held, intent.needs_write))) {
      WICK_RETURN_IF_ERROR(Drop(table, index));
    }
  }

  Chunk& chunk = Touch(table, index);
  const auto before = chunk.entries;
  uint16_t wanted = needed;
  if (intent.whole_chunks) {
    const uint16_t all =
        PageBits(0, std::min<uint64_t>(kChunkPages, table.pages_ - index * kChunkPages));
    // One mapping for all, if that can be had.
    if (chunk.pinned != 0 || !Pin(table, index, 0, std::popcount(all), /*writable=*/true).ok()) {
      wanted |= chunk.pinned;
    } else {
      wanted = all;
    }
  }
  absl::Status pinned = PinPages(table, index, needed & ~chunk.pinned, intent.needs_write);

  const bool may_write = Allows(table.shape_.access, Access::kLocalWrite) && intent.grants_write;
  for (uint32_t i = 0; i < kChunkPages; ++i) {
    if (((wanted & chunk.pinned) >> i & 1) == 0) continue;
    counters.pages_mapped += (chunk.entries[i] & kRights) == 0 ? 1 : 0;
    chunk.entries[i] |= may_write && (chunk.pinned_writable >> i & 1) ? kRights : fw::kMttReadable;
  }
  if (chunk.pinned == 0) {
    pinned.Update(Drop(table, index));
  } else if (chunk.entries != before && !is_suspended_) {
    pinned.Update(umr.Queue(table.key_, index * kChunkPages, chunk.entries));
  }
  return pinned;
}

// Pages are pinned for writing wherever they can be. Pinned for reading, a private page that has
// never been written to would be replaced at the program's first write.
absl::Status PinCache::PinPages(PageTable& table, uint64_t index, uint16_t pages,
                                bool needs_write) {
  while (pages != 0) {
    const uint32_t first = std::countr_zero(pages);
    uint32_t count = std::countr_one(static_cast<uint16_t>(pages >> first));
    absl::Status status = Pin(table, index, first, count, /*writable=*/true);
    if (!status.ok() && count > 1) status = Pin(table, index, first, count = 1, /*writable=*/true);
    if (absl::IsInvalidArgument(status) && !needs_write) {
      status = Pin(table, index, first, 1, /*writable=*/false);
    }
    WICK_RETURN_IF_ERROR(status);
    pages &= ~PageBits(first, count);
  }
  return absl::OkStatus();
}

absl::Status PinCache::Pin(PageTable& table, uint64_t index, uint32_t first, uint32_t count,
                           bool writable) {
  const uint64_t page = table.first_page_ + index * kChunkPages + first;
  const size_t size = size_t{count} * fw::kPageSize;
  while (counters.pinned_bytes + size > budget_bytes()) WICK_RETURN_IF_ERROR(EvictOne());
  on_pin(page << fw::kPageShift, size);
  auto lease = channel.dma().MapAlone(PointerTo(page), size, writable);
  // The host's own limits, on mappings or on locked memory, may come before the budget.
  while (absl::IsResourceExhausted(lease.status()) && EvictOne().ok()) {
    lease = channel.dma().MapAlone(PointerTo(page), size, writable);
  }
  WICK_RETURN_IF_ERROR(lease.status());

  Chunk& chunk = table.chunks_.at(index);
  for (uint32_t i = 0; i < count; ++i)
    chunk.entries[first + i] = (*lease)->IovaOf(PointerTo(page + i));
  chunk.pinned |= PageBits(first, count);
  if (writable) chunk.pinned_writable |= PageBits(first, count);
  chunk.leases.push_back(*std::move(lease));
  counters.pinned_bytes += size;
  return absl::OkStatus();
}

// The adapter does not say what it uses, so the oldest is that which faulted longest ago.
absl::Status PinCache::EvictOne() {
  constexpr size_t kCandidates = 64;
  const auto is_in_use = [this](const std::pair<PageTable*, uint64_t>& place) {
    return place.first->chunks_.at(place.second).round == round_;
  };
  if (by_age_.empty() || is_in_use(by_age_.front())) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "the budget of %d bytes of on-demand pages, or the host's limit, is too small for that",
        budget_bytes()));
  }
  auto victim = std::next(by_age_.begin(),
                          is_thrashing_ ? random_() % std::min(by_age_.size(), kCandidates) : 0);
  if (is_in_use(*victim)) victim = by_age_.begin();
  const auto [table, index] = *victim;
  counters.pages_evicted += std::popcount(table->chunks_.at(index).pinned);
  return Drop(*table, index);
}

absl::Status PinCache::EvictAll() {
  BeginRound(/*is_thrashing=*/false);
  while (!by_age_.empty()) WICK_RETURN_IF_ERROR(EvictOne());
  return absl::OkStatus();
}

// If the entries cannot be made absent, the pages stay pinned.
absl::Status PinCache::Drop(PageTable& table, uint64_t index) {
  const Chunk& chunk = table.chunks_.at(index);
  if (chunk.pinned != 0 && !is_suspended_) {
    WICK_RETURN_IF_ERROR(umr.Apply({table.key_, index * kChunkPages, kAbsentChunk}));
  }
  Forget(chunk);
  table.chunks_.erase(index);
  return absl::OkStatus();
}

void PinCache::Forget(const Chunk& chunk) {
  counters.pinned_bytes -= uint64_t{fw::kPageSize} * std::popcount(chunk.pinned);
  by_age_.erase(chunk.age);
}

absl::Status PinCache::Invalidate(uint64_t address, uint64_t size) {
  if (size == 0) return absl::OkStatus();
  const uint64_t first = address >> fw::kPageShift;
  const uint64_t last = (address + std::min(size - 1, ~address)) >> fw::kPageShift;
  for (PageTable* table : tables_) {
    if (last < table->first_page_) continue;
    const uint64_t from = (first - std::min(first, table->first_page_)) / kChunkPages;
    const uint64_t to = (last - table->first_page_) / kChunkPages;
    const auto begin = table->chunks_.lower_bound(from), end = table->chunks_.upper_bound(to);
    if (!is_suspended_) WICK_RETURN_IF_ERROR(Rewrite(*table, begin, end, /*as_absent=*/true));
    for (auto each = begin; each != end; ++each) {
      counters.pages_invalidated += std::popcount(each->second.pinned);
      Forget(each->second);
    }
    table->chunks_.erase(begin, end);
  }
  return absl::OkStatus();
}

absl::Status PinCache::Rewrite(const PageTable& table, ChunkIterator begin, ChunkIterator end,
                               bool as_absent) {
  // What lies between two chunks is absent, so one request can cover many.
  uint64_t next = 0;
  for (auto each = begin; each != end; ++each) {
    const auto& [index, chunk] = *each;
    const uint64_t absent_before = index - std::exchange(next, index + 1);
    WICK_RETURN_IF_ERROR(umr.Queue(table.key_, index * kChunkPages,
                                   as_absent ? kAbsentChunk : chunk.entries,
                                   absent_before * kChunkPages));
  }
  return umr.Flush();
}

absl::Status PinCache::Suspend(bool suspended) {
  if (std::exchange(is_suspended_, suspended) == suspended) return absl::OkStatus();
  for (const PageTable* table : tables_) {
    WICK_RETURN_IF_ERROR(Rewrite(*table, table->chunks_.begin(), table->chunks_.end(), suspended));
  }
  return absl::OkStatus();
}

}  // namespace wick::internal
