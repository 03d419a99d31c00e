// Prints the mean microseconds that a futex wake-up takes from one busy core to another: a thread
// spins on each core, and wakes a sleeper on the other.
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <iostream>
#include <thread>
#include <vector>

namespace {

constexpr uint32_t kRounds = 5000;

struct Core {
  alignas(64) std::atomic<uint32_t> bell = 0;
  alignas(64) std::atomic<uint32_t> mail = 0;
  int number = 0;
};

void MoveTo(const Core& core) {
  cpu_set_t set{};
  CPU_SET(core.number, &set);
  sched_setaffinity(0, sizeof(set), &set);
}

void Sleeper(Core* core) {
  MoveTo(*core);
  for (uint32_t seen = 0; seen < kRounds; core->mail = ++seen) {
    while (core->bell == seen) syscall(SYS_futex, &core->bell, FUTEX_WAIT, seen, nullptr);
  }
}

void Spinner(Core* own, Core* other, bool starts) {
  MoveTo(*own);
  for (uint32_t round = 1; round <= kRounds; ++round) {
    while (own->mail < round - (starts ? 1 : 0)) continue;
    other->bell = round;
    syscall(SYS_futex, &other->bell, FUTEX_WAKE, 1);
  }
}

}  // namespace

int main() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof(allowed), &allowed);
  Core cores[2];
  for (int number = 0, found = 0; number < CPU_SETSIZE && found < 2; ++number) {
    if (CPU_ISSET(number, &allowed)) cores[found++].number = number;
  }
  const auto start = std::chrono::steady_clock::now();
  {
    const std::jthread first(Sleeper, &cores[0]), second(Sleeper, &cores[1]);
    const std::jthread third(Spinner, &cores[0], &cores[1], true);
    Spinner(&cores[1], &cores[0], false);
  }
  const std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
  std::cout << taken.count() / kRounds / 2 << "\n";
}
