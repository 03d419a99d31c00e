// What every command that runs the emulator says of its checker and its faults.
#pragma once

#include <map>
#include <string>

#include "absl/status/status.h"
#include "wick/emu/faults.h"

namespace wick::tool {

// kErrors explains each failure, and watches for nothing else.
enum class Checking : uint8_t { kOff, kErrors, kWarn, kFatal };

// How often each fired, by its text.
using FaultCounts = std::map<std::string, uint64_t>;

FaultCounts CountFaults(const emu::FaultSet& faults);
// "seed 1; drop=0.01 fired 12 times; flap fired 1 time"
std::string DescribeFaults(uint64_t seed, const FaultCounts& counts);
// Fails if there were any, and they are fatal.
absl::Status JudgeViolations(Checking check, uint64_t count);

}  // namespace wick::tool
