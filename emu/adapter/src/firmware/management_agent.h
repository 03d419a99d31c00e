// The subnet management agent of a port that is in no subnet, as MAD_IFC reaches it.
#pragma once

#include "card/port.h"

namespace wick::emu::internal {

inline constexpr u8 kFourDataLanes = 3;
inline constexpr u8 kSubnetTimeout = 18;

// A request that the agent does not know gets the management status that says so.
mad::Mad AnswerManagement(mad::Mad request, const Card& card, Port& port);

}  // namespace wick::emu::internal
