// The built-in subnet manager, which writes the tables directly.
#pragma once

#include "wick/internal/network/subnet.h"

namespace wick::emu::internal {

inline constexpr u32 kLargestLmc = 7;

// Gives node N the LID N, the other ports those that follow, and each subnet a prefix. Then it
// sweeps.
void StartManager(Subnet& subnet);
// Each port of an adapter gets 2^lmc LIDs, and node N's start at N << lmc. CheckLmc must pass.
void StartManager(Subnet& subnet, u32 lmc);
absl::Status CheckLmc(const Topology& topology, u32 lmc);
// Activates the links that are up, and routes over them with no credit loop between adapters.
void Sweep(Subnet& subnet);
// Makes a port a member of a multicast group, or no longer one.
void SetMembership(Subnet& subnet, u32 port, u32 group, bool is_member);

}  // namespace wick::emu::internal
