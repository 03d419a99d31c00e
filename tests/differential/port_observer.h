// Notes all that a change of the link has brought about on the port.
#pragma once

#include "differential/call.h"
#include "shim/verbs.h"

namespace differential {

// The name of the port's network device.
std::string InterfaceOf(ibv_context* context);

// Waits until the port has come to rest, active or not. Then notes its events in their order, and
// its states and GIDs as verbs and sysfs give them.
void ObservePort(ibv_context* context, Call& call, bool should_be_active);

}  // namespace differential
