// Counts a function's objects, so that none is asked for that its capabilities rule out.
#pragma once

#include <map>

#include "absl/status/status.h"
#include "wick/fw/capabilities.h"

namespace wick::internal {

// A kind of object goes by the opcode that creates it.
class ObjectQuotas {
 public:
  // The capabilities must outlive it.
  explicit ObjectQuotas(const fw::GeneralCaps& caps) : caps_(caps) {}

  absl::Status CheckRoom(uint16_t creator);
  void OnCreated(uint16_t creator) { ++CountOf(creator); }
  void OnDestroyed(uint16_t creator) { --CountOf(creator); }

 private:
  uint64_t& CountOf(uint16_t creator);

  const fw::GeneralCaps& caps_;
  std::map<uint16_t, uint64_t> counts_;
};

}  // namespace wick::internal
