#pragma once

#include <string>

#include "memory/keys.h"
#include "wick/fw/codes.h"

namespace wick::emu::internal {

// Why work failed: what silicon says in the CQE, and what only the model can add.
struct Failure {
  fw::Syndrome syndrome;
  fw::VendorSyndrome vendor;
  std::string rule;
};

[[gnu::cold]] Failure RequesterKeyFailure(const Keys& keys, KeyFault fault);
[[gnu::cold]] Failure ReceiveKeyFailure(const Keys& keys, KeyFault fault);

}  // namespace wick::emu::internal
