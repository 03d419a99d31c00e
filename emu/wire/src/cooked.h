// Linux's cooked captures, as `tcpdump -i any` makes them, have a header of their own in place of
// Ethernet's.
#pragma once

#include <vector>

#include "wick/emu/capture.h"

namespace wick::emu::internal {

// Makes `frame` an Ethernet one, which lives in `room`. False if its header is cut short.
bool Uncook(bool is_version_2, CapturedFrame& frame, std::vector<uint8_t>& room);

}  // namespace wick::emu::internal
