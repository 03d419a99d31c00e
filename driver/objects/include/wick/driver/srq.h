#pragma once

#include "wick/driver/cq.h"
#include "wick/driver/memory.h"

namespace wick {

// Joins XRC targets to the SRQs that their peers may name.
class XrcDomain : public internal::Handle<internal::XrcDomainState> {
 public:
  static absl::StatusOr<XrcDomain> Create(const Device& device);

  uint32_t number() const;

 private:
  using Handle::Handle;
};

struct SrqOptions {
  uint32_t depth = 1024;
  uint32_t max_sges = 1;
};

// A shared receive queue. It belongs to the thread that polls its QPs' receives.
class Srq : public internal::Handle<internal::SrqState> {
 public:
  static absl::StatusOr<Srq> Create(const Pd& pd, const SrqOptions& options = {});
  // For XRC. Its receives complete on `cq`, and its PD checks the requests that name it.
  static absl::StatusOr<Srq> Create(const Pd& pd, const XrcDomain& domain, const Cq& cq,
                                    const SrqOptions& options = {});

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
  explicit Srq(std::shared_ptr<internal::SrqState> state);

  internal::SharedRing* ring_ = nullptr;
};

}  // namespace wick
