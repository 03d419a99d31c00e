#pragma once

#include "wick/internal/network/subnet.h"

namespace wick::emu::internal {

// Writes the switches' linear tables and lane maps, for the LIDs that the ports have.
void RouteUnicast(const Subnet& subnet);

}  // namespace wick::emu::internal
