// MTUTC, which sets and steers the real-time clock, and MCAM, which tells a driver that it may.
#pragma once

#include "firmware/firmware.h"
#include "wick/fw/clock.h"

namespace wick::emu::internal {

fw::Mcam ReadMcam(const Firmware& firmware, const fw::Mcam& asked);
fw::Mtutc AccessMtutc(Firmware& firmware, const fw::Mtutc& mtutc, bool write);

}  // namespace wick::emu::internal
