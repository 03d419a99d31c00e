// wick decode, given a capture: its RDMA packets, with the NAKs and retransmissions pointed out.
#pragma once

#include "json_list.h"
#include "wick/emu/capture.h"

namespace wick::tool {

// It prints for people if `json` is null.
absl::Status ListPackets(emu::CaptureReader& capture, const DecodeOptions& options, JsonList* json);

}  // namespace wick::tool
