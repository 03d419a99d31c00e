// Requests that copy between two local keys.
#pragma once

#include "memory/keys.h"

namespace wick::emu::internal {

inline constexpr u32 kLogMaxMoveBytes = 21;

KeyFault MoveMemory(Keys& keys, const fw::DataSegment& from, const fw::DataSegment& to,
                    const Pd* pd, u32 qpn, SpanList& source, SpanList& target);

}  // namespace wick::emu::internal
