// The congestion control agent of every switch and adapter.
#pragma once

#include "wick/internal/net/congestion_mads.h"
#include "wick/internal/network/subnet.h"

namespace wick::emu::internal {

inline bool IsForCongestionAgent(const mad::Mad& request) {
  return request.management_class() == mad::cc::kClass &&
         (request.method() == mad::kGet || request.method() == mad::kSet);
}

// `port` is the one by which the request came. Nothing if its CC_Key is refused.
std::optional<mad::Mad> AskCongestionAgent(const Subnet& subnet, u32 port, const mad::Mad& request,
                                           Time now);

}  // namespace wick::emu::internal
