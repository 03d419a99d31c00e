// Limits what groups of QPs send, and shares a port's rate out among them.
#pragma once

#include "wick/driver/qp.h"

namespace wick {
namespace internal {
struct RateGroupState;
}

struct RateGroupLimits {
  uint32_t max_mbps = 0;  // Headers included. Zero is no limit.
  // Groups that compete get their parent's rate in proportion. The QPs that are in that parent
  // itself have a share of 1 among them.
  uint32_t share = 1;
};

// Any thread may use it. It lasts while it has QPs or children.
class RateGroup : public internal::Handle<internal::RateGroupState> {
 public:
  // The root of a tree. It has no siblings, so no share.
  static absl::StatusOr<RateGroup> Create(const Device& device, uint32_t max_mbps = 0);
  static absl::StatusOr<RateGroup> Create(const RateGroup& parent, const RateGroupLimits& limits);

  absl::Status Change(const RateGroupLimits& limits);

  // Moves the QP's requests and its answers to reads here, until it is reset.
  absl::Status Add(const Qp& qp);
  static absl::Status Remove(const Qp& qp);

 private:
  using Handle::Handle;
};

}  // namespace wick
