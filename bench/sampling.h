// Measures single steps of work on an idle device, and prints the results as JSON. Under Callgrind
// it marks the steps to be counted, and otherwise it times each.
#pragma once

#include <valgrind/callgrind.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <vector>

#include "allocations.h"

namespace sampling {

inline constexpr uint32_t kFrameBytes = 64, kFieldOffset = 48;
inline constexpr uint32_t kDepth = 256;
// Before each batch, the workload's PlayAdapter writes the completions that the batch will find.
inline constexpr uint32_t kBatch = 64;

// Not inlined, so that no step borrows from the one before, as none could in a real program.
template <class Workload>
[[gnu::noinline]] bool RunStep(Workload& work) {
  return work.Step();
}

template <class Workload>
bool Measure(Workload& work) {
  using Clock = std::chrono::steady_clock;
  const bool counts = RUNNING_ON_VALGRIND != 0;
  const size_t steps = size_t{kBatch} * (counts ? 200 : 16'000);
  std::vector<int64_t> nanos(steps), timer_nanos(steps);
  bool ok = true;
  for (uint32_t i = 0; i < 8 * kDepth; ++i) {
    if (i % kBatch == 0) work.PlayAdapter();
    ok &= RunStep(work);
  }
  const uint64_t allocations = AllocationCount();
  for (size_t done = 0; done < steps; done += kBatch) {
    work.PlayAdapter();
    if (counts) {
      CALLGRIND_TOGGLE_COLLECT;
#pragma GCC unroll 16
      for (uint32_t i = 0; i < kBatch; ++i) ok &= RunStep(work);
      CALLGRIND_TOGGLE_COLLECT;
      continue;
    }
    for (size_t i = done; i < done + kBatch; ++i) {
      const auto before = Clock::now(), start = Clock::now();
      ok &= RunStep(work);
      nanos[i] = (Clock::now() - start).count();
      timer_nanos[i] = (start - before).count();
    }
  }
  const uint64_t allocated = AllocationCount() - allocations;
  std::ranges::sort(nanos);
  std::ranges::sort(timer_nanos);
  const auto at = [&](size_t per_mille) {
    return nanos[steps * per_mille / 1000] - timer_nanos[steps / 2];
  };
  std::cout << R"({"steps": )" << steps << R"(, "allocations": )" << allocated << R"(, "nanos": [)"
            << at(500) << ", " << at(990) << ", " << at(999) << "]}" << std::endl;
  if (!ok) std::cerr << "a step failed\n";
  return ok;
}

}  // namespace sampling
