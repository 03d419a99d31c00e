// The only way in which the model touches its host's memory.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "wick/emu/adapter.h"
#include "wick/fw/bar.h"

namespace wick::emu::internal {

using Purpose = Transaction::Purpose;

// Translates bus addresses, and caches the translations. While its accesses are observed, by a sink
// of transactions or a bus that copies, it caches nothing. So all observing happens on a cache
// miss, and costs nothing while it is off.
class Dma {
 public:
  // While one exists, reads are those of the model's checks. Silicon would not make them, so they
  // are no transactions.
  class Peeking {
   public:
    explicit Peeking(Dma& dma) : dma_(dma), was_peeking_(std::exchange(dma.is_peeking_, true)) {}
    Peeking(const Peeking&) = delete;
    ~Peeking() { dma_.is_peeking_ = was_peeking_; }

   private:
    Dma& dma_;
    const bool was_peeking_;
  };

  Dma(Bus& bus, const AdapterConfig& config, const Time& now);

  // Each of these three gives host memory that is good to the end of the address's 4 KiB page, or
  // null for a DMA fault.
  WICK_INLINE const uint8_t* MapToRead(uint64_t address, uint32_t size, Purpose purpose) {
    return Map(address, false, [&] { return ReadUncached(address, size, purpose); });
  }
  // The caller must call Wrote after each store.
  WICK_INLINE uint8_t* MapToWrite(uint64_t address) {
    return Map(address, true, [&] { return MapUncached(address, true); });
  }
  // Also null if accesses are observed, since its caller would not tell of them.
  WICK_INLINE uint8_t* MapUnobserved(uint64_t address, bool write) {
    return Map(address, write, [&] { return MapUncachedUnobserved(address, write); });
  }

  bool is_observed() const { return is_observed_; }
  bool is_peeking() const { return is_peeking_; }
  // A read of bytes that have been mapped. False for a DMA fault.
  [[nodiscard]] bool WillRead(uint64_t address, MutableBytes bytes, Purpose purpose,
                              uint32_t queue = 0);
  void Wrote(uint64_t address, Bytes bytes, Purpose purpose, uint32_t queue = 0) {
    if (is_observed_) [[unlikely]]
      ObserveWrite(address, bytes, purpose, queue);
  }
  // Passes a transaction to the options' sink, if there is one.
  void Report(Transaction transaction) const;
  [[gnu::noinline]] uint8_t* MapUncached(uint64_t address, bool write);

  // Prefetches the next page's translation, which a stream of payload will have pushed out of the
  // processor's cache.
  WICK_INLINE void ExpectPageAfter(uint64_t address) const {
    __builtin_prefetch(&cache_[((address >> fw::kPageShift) + 1) % kCacheEntries]);
  }

  // Reads a doorbell record, before anything that it announces. The address must be aligned.
  [[nodiscard]] WICK_INLINE bool ReadRecord(uint64_t address, uint32_t& value) {
    const uint8_t* record = MapToRead(address, sizeof(value), Purpose::kDoorbellRecord);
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

  // Drops the cached translations.
  void Forget();
  // For a host whose handler of memory faults has jumped past a Peeking's destructor.
  void EndPeeking() { is_peeking_ = false; }
  // DMA is off without bus mastering, and then every access faults.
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

  template <class OnMiss>
  WICK_INLINE uint8_t* Map(uint64_t address, bool write, OnMiss on_miss) {
    const uint64_t page = address >> fw::kPageShift;
    const Entry& entry = cache_[page % kCacheEntries];
    if ((write ? entry.writable_page : entry.readable_page) != page) [[unlikely]]
      return on_miss();
    uint8_t* const bytes = entry.bytes + address % fw::kPageSize;
    if (bytes == nullptr) __builtin_unreachable();  // Spares the caller its own test.
    return bytes;
  }
  [[gnu::noinline]] uint8_t* ReadUncached(uint64_t address, uint32_t size, Purpose purpose);
  [[gnu::noinline]] uint8_t* MapUncachedUnobserved(uint64_t address, bool write);
  void ObserveWrite(uint64_t address, Bytes bytes, Purpose purpose, uint32_t queue);

  Bus& bus_;
  const AdapterConfig& config_;
  const Time& now_;
  const bool is_observed_;
  bool enabled_ = false;
  bool is_peeking_ = false;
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
