// Runs one workload, and counts the instructions of the steps after the warm-up: under Callgrind,
// or with --step by having the processor stop after each. That is slow, but is all that serves for
// a workload which needs userfaultfd. Neither counts the kernel's.
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <valgrind/callgrind.h>

#include <csignal>
#include <iostream>

#include "workloads.h"

namespace wick::bench {
namespace {

bool is_stepped = false;

void ToggleCounting() {
  CALLGRIND_TOGGLE_COLLECT;
  if (is_stepped) raise(SIGUSR1);
}

template <class Workload, auto... kArguments>
bool Count(int steps) {
  Workload work(kArguments...);
  bool ok = true;
  for (int i = 0; i < 2000; ++i) ok &= work.Step();
  ToggleCounting();
  for (int i = 0; i < steps; ++i) ok &= work.Step();
  ToggleCounting();
  return ok;
}

// Single-steps a child through the workload, and prints how many instructions it counted.
bool CountByStepping(bool (*workload)(int), int steps) {
  is_stepped = true;
  const pid_t child = fork();
  if (child == 0)
    _exit(ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0 && workload(steps) ? 0 : 1);
  uint64_t total = 0;
  int status = -1;
  for (bool is_counting = false; waitpid(child, &status, 0) == child && WIFSTOPPED(status);) {
    const long signal = WSTOPSIG(status);
    is_counting ^= signal == SIGUSR1;
    total += signal == SIGTRAP ? 1 : 0;
    ptrace(is_counting ? PTRACE_SINGLESTEP : PTRACE_CONT, child, nullptr,
           signal == SIGUSR1 || signal == SIGTRAP ? 0 : signal);
  }
  std::cout << total << "\n";
  return status == 0;
}

const std::map<std::string, bool (*)(int)> kWorkloads = {
    {"bonded_write", Count<BondedWrite>},
    {"cache_hit", Count<CacheHit, CacheHit::Unmapping::kAnyThread>},
    {"cache_hit_announced", Count<CacheHit, CacheHit::Unmapping::kAnnounced>},
    {"cache_hit_one_thread", Count<CacheHit, CacheHit::Unmapping::kOneThread>},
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
  const bool single_steps = argc == 4 && argv[3] == std::string_view("--step");
  if ((argc != 3 && !single_steps) || !kWorkloads.contains(argv[1])) {
    std::cerr << "usage: valgrind --tool=callgrind --collect-atstart=no " << argv[0]
              << " WORKLOAD STEPS\n       " << argv[0] << " WORKLOAD STEPS --step\n";
    return 2;
  }
  const auto workload = kWorkloads.at(argv[1]);
  const int count = std::stoi(argv[2]);
  return (single_steps ? wick::bench::CountByStepping(workload, count) : workload(count)) ? 0 : 1;
}
