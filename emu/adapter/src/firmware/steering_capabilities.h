// What the flow tables offer beyond matching outer headers and delivering frames.
#pragma once

#include "wick/internal/adapter/capabilities.h"

namespace wick::emu::internal {

// Adds all of it to the plain receive tables.
void AddSteeringCapabilities(Capabilities& caps);
// A profile names one capability of each feature. This turns the rest off with it.
void SettleSteeringCapabilities(Capabilities& caps);

}  // namespace wick::emu::internal
