// Runs one workload under Callgrind, which counts only the steps after the warm-up.
#include <valgrind/callgrind.h>

#include <iostream>

#include "workloads.h"

namespace wick::bench {
namespace {

template <class Workload, auto... kArguments>
bool Count(int steps) {
  Workload work(kArguments...);
  bool ok = true;
  for (int i = 0; i < 2000; ++i) ok &= work.Step();
  CALLGRIND_TOGGLE_COLLECT;
  for (int i = 0; i < steps; ++i) ok &= work.Step();
  CALLGRIND_TOGGLE_COLLECT;
  return ok;
}

const std::map<std::string, bool (*)(int)> kWorkloads = {
    {"bonded_write", Count<BondedWrite>},
    {"idle_floor", Count<IdleFloor>},
    {"idle_post", Count<IdlePost>},
    {"large_write", Count<LargeWrite>},
    {"small_burst", Count<SmallBurst>},
    {"small_write", Count<SmallWrite>},
    {"small_write_roce", Count<SmallWrite, emu::LinkType::kRoce>},
};

}  // namespace
}  // namespace wick::bench

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  using wick::bench::kWorkloads;
  if (argc != 3 || !kWorkloads.contains(argv[1])) {
    std::cerr << "usage: valgrind --tool=callgrind --collect-atstart=no " << argv[0]
              << " WORKLOAD STEPS\n";
    return 2;
  }
  return kWorkloads.at(argv[1])(std::stoi(argv[2])) ? 0 : 1;
}
