#include "core/dma.h"

#include <algorithm>

namespace wick::emu::internal {

Dma::Dma(Bus& bus, const AdapterConfig& config, const Time& now)
    : bus_(bus),
      config_(config),
      now_(now),
      is_observed_(config.options.transactions || bus.copies_dma()) {}

uint8_t* Dma::MapUncached(uint64_t address, bool write) {
  if (!enabled_) return nullptr;
  const uint64_t page = address >> fw::kPageShift;
  const Bus::Page found = bus_.Translate(page << fw::kPageShift);
  if (found.bytes == nullptr || (write && !found.writable)) return nullptr;
  if (!is_observed_) {
    Entry& entry = cache_[page % kCacheEntries];
    if (entry.bytes == nullptr) filled_[filled_count_++] = page % kCacheEntries;
    entry = {page, found.writable ? page : kNoPage, found.bytes};
  }
  return found.bytes + address % fw::kPageSize;
}

uint8_t* Dma::MapUncachedUnobserved(uint64_t address, bool write) {
  return is_observed_ ? nullptr : MapUncached(address, write);
}

uint8_t* Dma::ReadUncached(uint64_t address, uint32_t size, Purpose purpose) {
  uint8_t* const bytes = MapUncached(address, false);
  return bytes != nullptr && WillRead(address, {bytes, size}, purpose) ? bytes : nullptr;
}

bool Dma::WillRead(uint64_t address, MutableBytes bytes, Purpose purpose, uint32_t queue) {
  if (!is_observed_) return true;
  if (!bus_.BeforeDmaRead(address, bytes)) return false;
  if (!is_peeking_) Report({Transaction::Kind::kRead, address, bytes, purpose, queue});
  return true;
}

void Dma::ObserveWrite(uint64_t address, Bytes bytes, Purpose purpose, uint32_t queue) {
  bus_.AfterDmaWrite(address, bytes);
  Report({Transaction::Kind::kWrite, address, bytes, purpose, queue});
}

void Dma::Report(Transaction transaction) const {
  if (!config_.options.transactions) return;
  transaction.node = config_.node;
  transaction.time = now_;
  config_.options.transactions(transaction);
}

void Dma::Forget() {
  while (filled_count_ > 0) cache_[filled_[--filled_count_]] = {};
}

void Dma::set_enabled(bool enabled) {
  enabled_ = enabled;
  Forget();
}

PagedBuffer::PagedBuffer(std::vector<uint64_t> pages, uint32_t page_shift, uint64_t offset)
    : start_(offset), page_shift_(page_shift) {
  const auto gap = std::ranges::adjacent_find(
      pages, [&](uint64_t a, uint64_t b) { return b != a + (uint64_t{1} << page_shift); });
  if (gap != pages.end()) {
    pages_ = std::move(pages);
  } else if (!pages.empty()) {
    start_ += pages[0];
  }
}

}  // namespace wick::emu::internal
