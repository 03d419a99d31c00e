// RoCE through a router, on a port that no kernel looks after.
#pragma once

#include "wick/internal/objects/state.h"

namespace wick::internal {

// Gives the device its Gateway, and has Progress answer ARP, by which the router finds the port.
absl::Status StartGateway(DeviceState& device);

}  // namespace wick::internal
