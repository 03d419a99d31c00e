// Does the job of an aggregation manager: it joins devices to a tree of the switches.
#pragma once

#include <vector>

#include "wick/emu/switches.h"
#include "wick/reduction.h"

namespace wick::internal {

// Gives a member for each device.
absl::StatusOr<std::vector<Reducer>> ConnectReducers(emu::Switches& switches,
                                                     std::span<const Device* const> devices);

}  // namespace wick::internal
