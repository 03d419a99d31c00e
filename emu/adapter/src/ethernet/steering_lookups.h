// Software's steering entries match a frame 16 bytes at a time. A lookup says which fields those
// bytes hold.
#pragma once

#include "ethernet/transit.h"

namespace wick::emu::internal {

using LookupTag = fw::ByteArray<16>;

// Nothing for a lookup that the model lacks.
std::optional<LookupTag> LookUp(u16 lookup, Transit& frame);

}  // namespace wick::emu::internal
