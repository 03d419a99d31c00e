// Receive-side scaling: the hash that picks a queue from a table.
#pragma once

#include "wick/fw/ethernet.h"
#include "wick/internal/wire/frame_headers.h"

namespace wick::emu::internal {

// All zero if the frame has none of the fields that the TIR hashes.
struct RssHash {
  u32 value = 0;
  u8 network_type = 0, transport_type = 0;  // As a CQE gives them.
};

RssHash HashOf(const fw::TirContext& tir, const FrameHeaders& headers);

}  // namespace wick::emu::internal
