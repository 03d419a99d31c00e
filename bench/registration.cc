// Under `wick run`, prints the microseconds that registering and deregistering 128 KiB take: alone,
// and then beside 16,000 other mappings.
#include <sys/mman.h>

#include <iostream>

#include "shim/verbs.h"

namespace {

double MicrosToRegister(const verbs::Adapter& adapter, const verbs::Memory& memory) {
  constexpr int kTimes = 2000;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kTimes; ++i) adapter.Register(memory);
  const std::chrono::duration<double, std::micro> spent = std::chrono::steady_clock::now() - start;
  return spent.count() / kTimes;
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  constexpr size_t kMappings = 16'000;
  const verbs::Adapter adapter;
  const verbs::Memory memory(128 << 10);
  MicrosToRegister(adapter, memory);
  const double alone = MicrosToRegister(adapter, memory);
  // Neighbours of unlike protection stay apart. They lie below the buffer, so that a walk of the
  // mappings would meet them all first.
  const verbs::Memory crowd(kMappings * verbs::kPage);
  for (size_t i = 0; i < kMappings; i += 2) {
    verbs::Must(mprotect(crowd.at(i * verbs::kPage), verbs::kPage, PROT_READ), "mprotect");
  }
  std::cout << alone << " " << MicrosToRegister(adapter, memory) << "\n";
}
