// The subnet management agent of a port, as MAD_IFC reaches it.
#pragma once

#include "transport/port.h"

namespace wick::emu::internal {

using Mad = fw::ByteArray<256>;

// The link, which the model always gives as 2X HDR, as on the recorded ConnectX-6.
inline constexpr u16 kPtysWidth2x = 1 << 1;
inline constexpr u16 kSpeedHdr = 1 << 6;
inline constexpr u8 kFourDataLanes = 3;
inline constexpr u8 kSubnetTimeout = 18;
inline constexpr u8 kPhysicalLinkUp = 5, kPhysicalDisabled = 3;

// A request that the agent does not know gets the management status that says so.
Mad AnswerManagement(const Mad& request, Port& port, const Profile& profile);

}  // namespace wick::emu::internal
