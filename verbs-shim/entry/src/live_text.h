// Makes the text of a port's counter, or of another live file of sysfs, when it is opened.
#pragma once

#include "wick/internal/core/kernel.h"

namespace wick::shim {

// Leaves the descriptor alone unless it is of such a file in the tree.
void ReplaceWithLiveText(Kernel& kernel, int fd);

}  // namespace wick::shim
