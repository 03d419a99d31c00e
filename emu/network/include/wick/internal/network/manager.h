// The built-in subnet manager, which writes the tables directly.
#pragma once

#include "wick/internal/network/subnet.h"

namespace wick::emu::internal {

// Gives node N the LID N, and the other ports those that follow. Then it sweeps.
void StartManager(Subnet& subnet);
// Activates the links that are up, and routes over them by shortest paths.
void Sweep(Subnet& subnet);
// Makes a port a member of a multicast group, or no longer one.
void SetMembership(Subnet& subnet, u32 port, u32 group, bool is_member);

}  // namespace wick::emu::internal
