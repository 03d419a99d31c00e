#pragma once

#include <sched.h>

namespace wick::bench {

// `which` counts the cores that the process may use, from zero.
inline void PinToAllowedCore(int which) {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof(cores), &cores);
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &cores) && which-- != 0) CPU_CLR(core, &cores);
  }
  sched_setaffinity(0, sizeof(cores), &cores);
}

}  // namespace wick::bench
