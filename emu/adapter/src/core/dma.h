// The only way in which the model touches its host's memory.
#pragma once

#include <array>
#include <vector>

#include "wick/emu/adapter.h"
#include "wick/fw/bar.h"

namespace wick::emu::internal {

class Dma {
 public:
  explicit Dma(Bus& bus) : bus_(bus) {}

  // Host memory that is good to the end of the address's 4 KiB page, or null for a DMA fault.
  WICK_INLINE uint8_t* Map(uint64_t address, bool write) {
    const uint64_t page = address >> fw::kPageShift;
    const Entry& entry = cache_[page % kCacheEntries];
    if ((write ? entry.writable_page : entry.readable_page) != page) [[unlikely]] {
      return MapUncached(address, write);
    }
    uint8_t* const bytes = entry.bytes + address % fw::kPageSize;
    if (bytes == nullptr) __builtin_unreachable();  // Spares the caller its own test.
    return bytes;
  }

  // Prefetches the next page's translation, which a stream of payload will have pushed out of the
  // processor's cache.
  WICK_INLINE void ExpectPageAfter(uint64_t address) const {
    __builtin_prefetch(&cache_[((address >> fw::kPageShift) + 1) % kCacheEntries]);
  }

  [[nodiscard]] bool Read(uint64_t address, MutableBytes bytes);
  [[nodiscard]] bool Write(uint64_t address, Bytes bytes);

  // Reads a doorbell record, before anything that it announces. The address must be aligned.
  [[nodiscard]] WICK_INLINE bool ReadRecord(uint64_t address, uint32_t& value) {
    const uint8_t* record = Map(address, false);
    if (record == nullptr) [[unlikely]]
      return false;
    value = fw::Be32(__atomic_load_n(reinterpret_cast<const uint32_t*>(record), __ATOMIC_ACQUIRE));
    return true;
  }

  // Stores an entry with its last dword, which holds the owner bit, after all the rest.
  template <class T>
  WICK_INLINE static void Publish(uint8_t* to, const T& entry) {
    constexpr size_t kLast = sizeof(T) / 4 - 1;
    // By pairs of dwords: a wider copy would stall on the narrow stores that built the entry.
#pragma GCC unroll 8
    for (size_t i = 0; i < kLast - 1; i += 2)
      fw::Store(to + i * 4, uint64_t{entry.w[i + 1]} << 32 | entry.w[i]);
    fw::Store(to + (kLast - 1) * 4, entry.w[kLast - 1]);
    __atomic_store_n(reinterpret_cast<uint32_t*>(to) + kLast, entry.w[kLast], __ATOMIC_RELEASE);
  }

  bool HasVanished(uint64_t address) {
    return bus_.Translate(address & -uint64_t{fw::kPageSize}).has_vanished;
  }

  void Forget();
  // Off without bus mastering.
  void set_enabled(bool enabled);
  bool enabled() const { return enabled_; }

 private:
  static constexpr size_t kCacheEntries = 1024;
  static constexpr uint64_t kNoPage = ~uint64_t{0};
  struct alignas(32) Entry {
    uint64_t readable_page = kNoPage;
    uint64_t writable_page = kNoPage;
    uint8_t* bytes = nullptr;
  };

  [[gnu::noinline]] uint8_t* MapUncached(uint64_t address, bool write);

  Bus& bus_;
  bool enabled_ = false;
  std::array<Entry, kCacheEntries> cache_;
  // The entries in use, so that Forget need not clear the whole cache.
  std::array<uint16_t, kCacheEntries> filled_{};
  size_t filled_count_ = 0;
};

// A buffer that the driver described by a list of page addresses.
class PagedBuffer {
 public:
  PagedBuffer() = default;
  // The buffer starts `offset` bytes into the first page.
  PagedBuffer(std::vector<uint64_t> pages, uint32_t page_shift, uint64_t offset);

  WICK_INLINE uint64_t AddressOf(uint64_t offset) const {
    offset += start_;
    if (pages_.empty()) return offset;
    return pages_[offset >> page_shift_] + (offset & ((uint64_t{1} << page_shift_) - 1));
  }

 private:
  std::vector<uint64_t> pages_;  // Empty if they are contiguous.
  uint64_t start_ = 0;           // The first address, if the pages are contiguous.
  uint32_t page_shift_ = 0;
};

}  // namespace wick::emu::internal
