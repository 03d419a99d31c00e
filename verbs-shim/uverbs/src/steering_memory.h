// The adapter's memory in which libmlx5 keeps every flow table but the root. Unlike Linux, the shim
// asks no privilege for it.
#pragma once

#include "wick/internal/uverbs/request.h"

namespace wick::shim {

// ibv_alloc_dm, for any type but MEMIC.
void NewSteeringMemory(Request& request, uint64_t type);

}  // namespace wick::shim
