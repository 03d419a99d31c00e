// The counters in sysfs, whose text is made each time that one is opened.
#pragma once

#include "kernel/kernel.h"

namespace wick::shim {

// Leaves the descriptor alone unless it is of a counter in the tree.
void ReplaceWithCounter(Kernel& kernel, int fd);

}  // namespace wick::shim
