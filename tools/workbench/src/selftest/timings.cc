// The only part of the self-test that reads the real clock.
#include <chrono>

#include "selftest/traffic.h"

namespace wick::tool {
namespace {

constexpr int kSmallWrites = 500, kLargeWrites = 64, kInFlight = 8;
constexpr uint32_t kLargeBytes = 64 << 10;

// Spins for a while before it sleeps, so that an interrupt's delay is not what gets measured.
absl::Status Spin(Lane& lane) {
  for (int polls = 0; polls < 100'000; ++polls) {
    if (const auto completion = lane.cq.Poll()) return completion->status();
  }
  return AwaitAll(lane, 1);
}

// Gives the nanoseconds that one write takes, with this many in flight.
template <class Data>
absl::StatusOr<double> TimeWrites(Side& side, const Data& data, int count, int in_flight) {
  const auto start = std::chrono::steady_clock::now();
  for (int posted = 0, done = 0; done < count; ++done) {
    for (; posted < count && posted - done < in_flight; ++posted) {
      WICK_RETURN_IF_ERROR(ToStatus(side.rc.qp.Write(data, side.peer_memory + Side::kIn)));
    }
    WICK_RETURN_IF_ERROR(Spin(side.rc));
  }
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start)
             .count() /
         count;
}

}  // namespace

absl::StatusOr<Timings> MeasureTimings(Pair& pair) {
  Timings timings;
  // One end at a time, so that neither slows the other.
  for (const int role : {0, 1}) {
    WICK_RETURN_IF_ERROR(pair.Run([&](Side& side) {
      if (side.role != role || &side != pair.sides.front().get()) return absl::OkStatus();
      WICK_ASSIGN_OR_RETURN(timings.write_8_bytes_ns,
                            TimeWrites(side, Inline(side.memory.data(), 8), kSmallWrites, 1));
      WICK_ASSIGN_OR_RETURN(
          const double nanos,
          TimeWrites(side, side.mr.Slice(Side::kOut, kLargeBytes), kLargeWrites, kInFlight));
      timings.write_64_kib_gbps = kLargeBytes * 8 / nanos;
      return absl::OkStatus();
    }));
  }
  return timings;
}

}  // namespace wick::tool
