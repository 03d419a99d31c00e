// What 100,000 connected QPs and as many keys cost one adapter. Prints the heap's bytes for each QP
// and its key, in the emulator and in the driver, the seconds to make a tenth of the QPs and all of
// them, and a busy QP's nanoseconds alone and among them.
#include <malloc.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>

#include "workloads.h"

namespace wick::bench {
namespace {

using testing::Must;

constexpr size_t kCount = 100'000;

template <class Work>
double SecondsFor(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double HeapBytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd);
}

// Idle QPs and keys on a workload's first adapter. Each QP is connected to itself.
struct Crowd {
  explicit Crowd(SmallWrite& work)
      : end(work.pair.first), uar(Must(Uar::Create(work.fabric.device(1)))) {
    qps.reserve(kCount);
    keys.reserve(kCount);
  }

  void AddQps(size_t count) {
    for (size_t i = 0; i < count; ++i) {
      Qp& qp = qps.emplace_back(Must(
          Qp::Create(end.pd, end.cq, end.cq, {.send_depth = 1, .receive_depth = 0, .uar = &uar})));
      Must(qp.Connect(Must(qp.Address())));
    }
  }

  void AddKeys() {
    while (keys.size() < kCount)
      keys.push_back(Must(Mr::Register(end.pd, end.memory.data(), 64, Access::kAll)));
  }

  testing::Endpoint& end;
  Uar uar;
  std::vector<Qp> qps;
  std::vector<Mr> keys;
};

double NanosFor(SmallWrite& work) {
  constexpr int kSteps = 50'000;
  return 1e9 / kSteps * SecondsFor([&] {
           for (int i = 0; i < kSteps; ++i)
             Must(work.Step() ? absl::OkStatus() : absl::InternalError("a write failed"));
         });
}

void Measure() {
  constexpr size_t kRounds = 15;
  SmallWrite alone, crowded;
  Crowd crowd(crowded);
  const double empty = HeapBytes();
  const double tenth = SecondsFor([&] { crowd.AddQps(kCount / 10); });
  const double all = tenth + SecondsFor([&] { crowd.AddQps(kCount - kCount / 10); });
  crowd.AddKeys();
  std::array<double, kRounds> nanos[2]{};
  for (size_t round = 0; round < kRounds; ++round) {
    nanos[0][round] = NanosFor(alone);
    nanos[1][round] = NanosFor(crowded);
  }
  for (auto& each : nanos) std::ranges::sort(each);
  // What a reset frees was the emulator's.
  const double full = HeapBytes();
  crowded.fabric.adapter(1).Reset();
  printf("%f %f %f %f %f %f\n", (full - HeapBytes()) / kCount, (HeapBytes() - empty) / kCount,
         tenth, all, nanos[0][kRounds / 2], nanos[1][kRounds / 2]);
  fflush(stdout);
  _exit(0);  // The driver's objects have lost their adapter.
}

}  // namespace
}  // namespace wick::bench

int main() { wick::bench::Measure(); }  // NOLINT(bugprone-exception-escape)
