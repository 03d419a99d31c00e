#include "wick/internal/channel/ring_pool.h"

#include "wick/fw/bar.h"

namespace wick::internal {
namespace {

constexpr size_t kRecordBytes = 64;
constexpr size_t kLargestShared = 2 << 20;  // A ring this large gets a mapping to itself.

}  // namespace

std::vector<uint64_t> PageList(uint64_t iova, size_t size) {
  std::vector<uint64_t> pages;
  for (size_t at = 0; at < size; at += fw::kPageSize) pages.push_back(fw::Be64(iova + at));
  return pages;
}

RingPool::Block::~Block() {
  if (pool_ != nullptr) pool_->Free(piece_, size_);
}

std::vector<uint64_t> RingPool::Block::PageList() const {
  return internal::PageList(address(), in_umem() ? 0 : size_);
}

absl::StatusOr<std::unique_ptr<RingPool::Block>> RingPool::AllocateRing(size_t size) {
  // Three quarters of a power of two is a size too, as a QP's two rings often add up to it.
  const size_t power = std::bit_ceil(std::max<size_t>(size, fw::kPageSize));
  const size_t smaller = power / 4 * 3;
  return Allocate(size <= smaller && smaller % fw::kPageSize == 0 ? smaller : power);
}

absl::StatusOr<std::unique_ptr<RingPool::Block>> RingPool::AllocateRecord() {
  return Allocate(kRecordBytes);
}

absl::StatusOr<std::unique_ptr<RingPool::Block>> RingPool::Allocate(size_t size) {
  std::vector<Piece>& free = free_[size];
  if (free.empty()) {
    // Chunks double, so a small program pins little and a large one maps seldom.
    const size_t wanted = std::clamp<size_t>(carved_[size], fw::kPageSize, kLargestShared);
    const size_t count = std::max<size_t>(1, wanted / size);
    WICK_ASSIGN_OR_RETURN(auto chunk, channel_.AllocateDma(count * size));
    for (size_t i = count; i-- > 0;) free.push_back({chunk.get(), i * size});
    carved_[size] += count * size;
    chunks_.push_back(std::move(chunk));
  }
  auto block = std::make_unique<Block>(*this, free.back(), size);
  free.pop_back();
  return block;
}

void RingPool::Free(Piece piece, size_t size) {
  if (!channel_.MayReuseMemory()) return;
  if (size >= kLargestShared) {
    std::erase_if(chunks_, [&](const auto& chunk) { return chunk.get() == piece.chunk; });
  } else {
    std::memset(piece.chunk->bytes + piece.offset, 0, size);
    free_[size].push_back(piece);
  }
}

}  // namespace wick::internal
