// Times the data path beside its baselines. bench/run turns the output into ratios.
#include <benchmark/benchmark.h>

#include "allocations.h"
#include "protection_workloads.h"
#include "workloads.h"

namespace wick::bench {
namespace {

template <class Workload, auto... kArguments>
void Measure(benchmark::State& state) {
  Workload work(kArguments...);
  bool ok = true;
  for (int i = 0; i < 500; ++i) ok &= work.Step();
  const uint64_t before = AllocationCount();
  for ([[maybe_unused]] auto _ : state) ok &= work.Step();
  const uint64_t allocations = AllocationCount() - before;
  state.counters["allocations"] = static_cast<double>(allocations);
  if (!ok) state.SkipWithError("an operation failed");
}

BENCHMARK(Measure<CacheHit, CacheHit::Unmapping::kAnyThread>)->Name("cache_hit");
BENCHMARK(Measure<CacheHit, CacheHit::Unmapping::kOneThread>)->Name("cache_hit_one_thread");
BENCHMARK(Measure<RegisterEachTime>)->Name("cold_register");
BENCHMARK(Measure<IdleFloor>)->Name("idle_floor");
BENCHMARK(Measure<IdlePost>)->Name("idle_post");
BENCHMARK(Measure<LargeCopy>)->Name("large_copy");
BENCHMARK(Measure<LargeWrite>)->Name("large_write");
BENCHMARK(Measure<LargeDcWrite>)->Name("dc_write");
BENCHMARK(Measure<PagedWrite>)->Name("paged_write");
BENCHMARK(Measure<PagedWrite, PagedWrite::kFaulting>)->Name("cold_faulting");
BENCHMARK(Measure<PagedWrite, PagedWrite::kPrefetching>)->Name("cold_prefetching");
BENCHMARK(Measure<LargeWrite, emu::LinkType::kRoce>)->Name("large_write_roce");
BENCHMARK(Measure<ProtectedWrite, ProtectedWrite::kT10Dif, 512>)->Name("dif_write_512");
BENCHMARK(Measure<GuardsAlone, 512>)->Name("dif_alone_512");
BENCHMARK(Measure<ProtectedWrite, ProtectedWrite::kXts, 512>)->Name("xts_write_512");
BENCHMARK(Measure<XtsAlone, 512>)->Name("xts_alone_512");
BENCHMARK(Measure<ProtectedWrite, ProtectedWrite::kT10Dif, 4096>)->Name("dif_write_4096");
BENCHMARK(Measure<GuardsAlone, 4096>)->Name("dif_alone_4096");
BENCHMARK(Measure<ProtectedWrite, ProtectedWrite::kXts, 4096>)->Name("xts_write_4096");
BENCHMARK(Measure<XtsAlone, 4096>)->Name("xts_alone_4096");
BENCHMARK(Measure<SmallBurst>)->Name("small_burst");
BENCHMARK(Measure<SmallWrite>)->Name("small_write");
BENCHMARK(Measure<SmallWrite, emu::LinkType::kRoce>)->Name("small_write_roce");

}  // namespace
}  // namespace wick::bench

BENCHMARK_MAIN();
