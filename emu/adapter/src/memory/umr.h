// UMR requests, which change a key from a send queue.
#pragma once

#include <string>

#include "memory/keys.h"
#include "wick/fw/capabilities.h"

namespace wick::emu::internal {

struct UmrRequest {
  u32 key;
  Bytes body;  // The WQE after its control segment.
  const Pd* pd;
  u32 qpn;
  bool privileged;  // The QP may give physical addresses and move keys between PDs.
};

// Empty on success. Otherwise it gives the rule that the request breaks, and has changed nothing.
std::string ExecuteUmr(const UmrRequest& request, Keys& keys, const ObjectTable<Pd>& pds,
                       const ProtectionObjects& protections, const fw::GeneralCaps& caps,
                       bool strict);

}  // namespace wick::emu::internal
