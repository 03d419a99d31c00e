// The socket ioctls on an adapter's network device, ethtool's among them.
#pragma once

#include "wick/internal/core/user_memory.h"
#include "wick/internal/view/adapter_view.h"

namespace wick::shim {

// `argument` is the address of the program's ifreq.
void ControlInterface(const AdapterView& view, const UserMemory& user, unsigned long request,
                      uint64_t argument);
// `argument` is the address of the program's command.
void ControlByEthtool(const AdapterView& view, const UserMemory& user, uint64_t argument);

}  // namespace wick::shim
