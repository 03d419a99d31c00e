#pragma once

#include "wick/driver/device.h"

namespace wick {

// A doorbell page. A QP takes one of its own unless it is given one. QPs that share one must be
// posted to from one thread.
class Uar : public internal::Handle<internal::UarState> {
 public:
  static absl::StatusOr<Uar> Create(const Device& device);

  uint32_t index() const;
  // Whether single requests are copied through it. If not, it rings plain doorbells.
  bool blueflame() const;

 private:
  using Handle::Handle;
};

}  // namespace wick
