// Under `wick run`, prints what an open device with a connected QP costs while nothing moves:
// its share of a core in percent, and its resident memory in MiB.
#include <ctime>
#include <fstream>
#include <iostream>
#include <thread>

#include "shim/verbs.h"

namespace {

double ResidentMebibytes() {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return static_cast<double>(pages * verbs::kPage) / (1 << 20);
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  constexpr int kSeconds = 5;
  const double before = ResidentMebibytes();
  const verbs::Pair pair;
  if (!pair.CarriesData()) return 1;
  const std::clock_t start = std::clock();
  std::this_thread::sleep_for(std::chrono::seconds(kSeconds));
  std::cout << 100.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / kSeconds << " "
            << ResidentMebibytes() - before << "\n";
}
