// What tools/fuzz feeds. A target may refuse its input, and must not crash, hang or leak.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include "wick/fw/layout.h"

namespace wick::fuzz {

void Commands(Bytes input);
void Wqes(Bytes input);
void Packets(Bytes input);
void Mads(Bytes input);
void Segments(Bytes input);
// Needs wick run.
void Ioctls(Bytes input);
void Traces(Bytes input);
void Pastes(Bytes input);
void Profiles(Bytes input);
void Faults(Bytes input);
void Topologies(Bytes input);
void VfioUserServer(Bytes input);
void VfioUserClient(Bytes input);

// Turns the fuzzer's input into values. A random number seldom names an object, so it favours
// small numbers and those in `known`.
class Chooser : public FuzzedDataProvider {
 public:
  explicit Chooser(Bytes input) : FuzzedDataProvider(input.data(), input.size()) {}

  uint32_t Below(size_t limit) { return ConsumeIntegralInRange<uint32_t>(0, limit - 1); }
  uint64_t Value() {
    switch (Below(known.empty() ? 4 : 6)) {
      case 0: return 0;
      case 1: return Below(33);
      case 2: return (uint64_t{1} << Below(64)) - Below(2);
      case 3: return ConsumeIntegral<uint64_t>();
      case 4: return known[Below(known.size())];
      default: return known[Below(known.size())] + ConsumeIntegral<int16_t>();
    }
  }

  std::vector<uint64_t> known;
};

}  // namespace wick::fuzz
