#pragma once

#include "wick/driver/internal/receive_ring.h"
#include "wick/driver/memory.h"

namespace wick {

struct SrqOptions {
  uint32_t depth = 1024;
  uint32_t max_sges = 1;
};

// A shared receive queue. It belongs to the thread that polls its QPs' receives.
class Srq : public internal::Handle<internal::SrqState> {
 public:
  static absl::StatusOr<Srq> Create(const Pd& pd, const SrqOptions& options = {});

  WICK_INLINE PostResult Receive(const Sge& buffer, uint64_t id = 0) {
    return ring_->Post({&buffer, 1}, id);
  }
  WICK_INLINE PostResult Receive(std::span<const Sge> buffers, uint64_t id = 0) {
    return ring_->Post(buffers, id);
  }

  // Asks for one kSrqLimit event, when fewer receives than this are left.
  absl::Status ArmLimit(uint32_t limit);

  uint32_t number() const;

 private:
  using Handle::Handle;

  internal::SharedRing* ring_ = nullptr;
};

}  // namespace wick
