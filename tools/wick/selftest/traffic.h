// The stages of the self-test that move data. Each end acts on the other, and checks every byte.
#pragma once

#include "selftest/side.h"

namespace wick::tool {

struct TrafficStage {
  const char* name;
  absl::Status (*run)(Pair&);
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

struct Timings {
  double write_8_bytes_ns = 0;  // From post to completion.
  double write_64_kib_gbps = 0;
};

absl::StatusOr<Timings> MeasureTimings(Pair& pair);

}  // namespace wick::tool
