// What makes a thread of the shim's a good guest among the program's.
#pragma once

#include <functional>

#include "wick/internal/contract/contract.h"

namespace wick::shim {

// The thread takes none of the program's signals, and can run even if its creator spins at a
// real-time priority on one core. It never ends.
void StartHelperThread(const Run& run, std::function<void()> work);

// A process whose main thread has called pthread_exit ends with its last thread, which a helper
// would prevent. So helpers call this now and then.
void ExitIfOnlyHelpersAreLeft();

}  // namespace wick::shim
