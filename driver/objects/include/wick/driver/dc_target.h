#pragma once

#include "wick/driver/address.h"
#include "wick/driver/cq.h"
#include "wick/driver/srq.h"

namespace wick {

struct DcTargetOptions {
  uint64_t access_key = 0;  // An initiator that gives another key gets no answer.
  Access remote_access = Access::kAll;
  uint32_t mtu = 0;  // Initiators must have the same. The default is the port's.
  uint32_t min_rnr_timer = 12;
  PathOptions path{};  // The path of the target's answers.
};

// Takes requests from any number of DC initiators. Destroying it lets the messages that have begun
// come to their end, and then raises kDctDrained. Only the thread that polls its CQ may do so.
class DcTarget : public internal::Handle<internal::DcTargetState> {
 public:
  static absl::StatusOr<DcTarget> Create(const Pd& pd, const Cq& cq, const Srq& srq,
                                         const DcTargetOptions& options = {});

  // Ask for it once the port is active.
  absl::StatusOr<QpAddress> Address() const;
  // How many connects have come with a wrong key.
  absl::StatusOr<uint32_t> QueryKeyViolations() const;
  // Asks for one kDctKeyViolation event.
  absl::Status ArmForKeyViolation();
  uint32_t number() const;

 private:
  using Handle::Handle;
};

}  // namespace wick
