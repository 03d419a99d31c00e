// Carves rings and doorbell records from a few large mappings, since VFIO allows only 65,535.
#pragma once

#include <map>

#include "wick/internal/channel/control_channel.h"

namespace wick::internal {

class RingPool {
  struct Piece {
    const DmaMemory* chunk;
    size_t offset;
  };

 public:
  // Zeroed memory, which returns to its pool. Destroy the object that uses it first.
  class Block {
   public:
    Block(RingPool& pool, Piece piece, size_t size) : pool_(&pool), piece_(piece), size_(size) {}
    // A part of memory that is not the pool's, and that outlives this.
    Block(const DmaMemory& memory, size_t offset, size_t size)
        : piece_{&memory, offset}, size_(size) {}
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    ~Block();

    uint8_t* bytes() const { return piece_.chunk->bytes + piece_.offset; }
    size_t size() const { return size_; }
    uint32_t* words() const { return reinterpret_cast<uint32_t*>(bytes()); }

    // With a umem, `address` is an offset in it and the page list is empty.
    bool in_umem() const { return piece_.chunk->umem.has_value(); }
    uint32_t umem() const { return piece_.chunk->umem.value_or(0); }
    uint64_t address() const { return piece_.chunk->iova + piece_.offset; }
    uint64_t umem_offset() const { return in_umem() ? address() : 0; }
    std::vector<uint64_t> PageList() const;

   private:
    RingPool* pool_ = nullptr;
    Piece piece_;
    size_t size_;
  };

  explicit RingPool(ControlChannel& channel) : channel_(channel) {}

  absl::StatusOr<std::unique_ptr<Block>> AllocateRing(size_t size);
  // On a cache line of its own, as the adapter reads it often.
  absl::StatusOr<std::unique_ptr<Block>> AllocateRecord();

 private:
  absl::StatusOr<std::unique_ptr<Block>> Allocate(size_t size);
  void Free(Piece piece, size_t size);

  ControlChannel& channel_;
  std::vector<std::unique_ptr<DmaMemory>> chunks_;
  std::map<size_t, std::vector<Piece>> free_;  // By size.
  std::map<size_t, size_t> carved_;            // How many bytes have been cut to each size.
};

// The addresses of consecutive 4 KiB pages, as commands list them.
std::vector<uint64_t> PageList(uint64_t iova, size_t size);

}  // namespace wick::internal
