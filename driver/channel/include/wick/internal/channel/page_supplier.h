// Lends host pages to the firmware, and takes them back.
#pragma once

#include <set>

#include "wick/internal/channel/dma_space.h"

namespace wick::internal {

class PageSupplier {
 public:
  // Runs a command in the slot that is kept for pages.
  struct Commands {
    std::function<absl::Status(Bytes input, MutableBytes output)> Execute;
  };

  PageSupplier(DmaSpace& dma, Commands commands) : dma_(dma), commands_(std::move(commands)) {}

  // Gives what the firmware needs at a stage of start-up.
  absl::Status GiveForStage(uint16_t stage);
  // Answers a page request. A negative count offers pages back.
  absl::Status Serve(uint16_t function, int32_t count);
  // Gives how many came back, which may be fewer than asked for.
  absl::StatusOr<size_t> Take(uint16_t function, size_t count);

  size_t lent() const { return lent_.size(); }

 private:
  absl::Status Give(uint16_t function, size_t count);

  DmaSpace& dma_;
  Commands commands_;
  std::vector<std::unique_ptr<DmaMemory>> chunks_;
  std::vector<uint64_t> spare_;
  std::set<uint64_t> lent_;
};

}  // namespace wick::internal
