#include "core/dma.h"

#include <algorithm>

namespace wick::emu::internal {
namespace {

template <class Copy>
bool ForEachPage(Dma& dma, uint64_t address, size_t size, bool write, Copy copy) {
  for (size_t done = 0; done < size;) {
    uint8_t* host = dma.Map(address + done, write);
    if (host == nullptr) return false;
    const size_t piece = std::min(size - done, fw::kPageSize - (address + done) % fw::kPageSize);
    copy(host, done, piece);
    done += piece;
  }
  return true;
}

}  // namespace

uint8_t* Dma::MapUncached(uint64_t address, bool write) {
  if (!enabled_) return nullptr;
  const uint64_t page = address >> fw::kPageShift;
  const Bus::Page found = bus_.Translate(page << fw::kPageShift);
  if (found.bytes == nullptr || (write && !found.writable)) return nullptr;
  Entry& entry = cache_[page % kCacheEntries];
  if (entry.bytes == nullptr) filled_[filled_count_++] = page % kCacheEntries;
  entry = {page, found.writable ? page : kNoPage, found.bytes};
  return found.bytes + address % fw::kPageSize;
}

bool Dma::Read(uint64_t address, MutableBytes bytes) {
  return ForEachPage(
      *this, address, bytes.size(), false,
      [&](uint8_t* host, size_t at, size_t size) { std::memcpy(&bytes[at], host, size); });
}

bool Dma::Write(uint64_t address, Bytes bytes) {
  return ForEachPage(
      *this, address, bytes.size(), true,
      [&](uint8_t* host, size_t at, size_t size) { std::memcpy(host, &bytes[at], size); });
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
