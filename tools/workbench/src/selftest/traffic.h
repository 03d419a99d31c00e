// The stages of the self-test that move data. Each end acts on the other, and checks every byte.
#pragma once

#include "selftest/side.h"

namespace wick::tool {

struct TrafficStage {
  const char* name;
  absl::Status (*run)(Pair&);
  bool (*is_offered)(const Side&) = [](const Side&) { return true; };
};

std::span<const TrafficStage> TrafficStages();

struct PayloadResult {
  uint64_t bytes = 0;
  uint32_t crc32 = 0;
};

// Streams what `fd` gives from the first end here. It is -1 if only the peer may have a payload.
// The result counts what arrived here, or with a distant peer, what it confirmed as well.
absl::StatusOr<PayloadResult> StreamPayload(Pair& pair, int fd,
                                            const std::function<void(uint64_t)>& on_progress);

inline constexpr uint64_t kSelftestPagingBudget = 1 << 20;
struct PagingResult {
  PagingCounters counters;
  uint64_t locked_bytes;  // By the kernel's count, with the budget used up.
};
// The device must have that budget.
absl::StatusOr<PagingResult> TestPaging(const Device& device);

// Sends frames from one Ethernet port to another, or to itself, and checks their timestamps.
absl::Status TestFrames(const Device& sender, const Device& receiver);

struct Timings {
  double write_8_bytes_ns = 0;  // From post to completion.
  double write_64_kib_gbps = 0;
};

absl::StatusOr<Timings> MeasureTimings(Pair& pair);

}  // namespace wick::tool
