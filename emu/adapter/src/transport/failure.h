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

WICK_COLD Failure RequesterKeyFailure(const Keys& keys, KeyFault fault);
WICK_COLD Failure ReceiveKeyFailure(const Keys& keys, KeyFault fault);

}  // namespace wick::emu::internal
