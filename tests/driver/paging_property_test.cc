// Races page faults with invalidation, eviction, deregistration and packet loss.

#include <random>

#include "driver/sparse_memory.h"
#include "support/seeds.h"

namespace wick::testing {
namespace {

constexpr size_t kPage = 4096, kRequests = 12, kSlot = 16 * kPage, kSize = kRequests * kSlot;

struct Totals {
  uint64_t faults, evicted, invalidated, dropped, cut_short;
};

struct Side {
  Side(Fabric& fabric, std::mt19937_64& random)
      : budget((16 + random() % 64) * kPage),
        device(fabric.AddDevice({.paging_budget = budget, .track_remapping = false})),
        end(device, {.memory_bytes = kPage}),
        region(random() % 4 == 0 ? Must(Mr::RegisterImplicit(end.pd, Access::kAll))
                                 : memory.Register(end.pd)) {}

  SparseMemory memory{kSize};
  uint64_t budget;
  Device& device;
  Endpoint end;
  std::optional<Mr> region;
};

// Each request has a slot of its own on both sides, so that their order does not matter.
struct Request {
  size_t offset, size;
  std::vector<uint8_t> bytes;
};

Request PostRequest(Side& near, Side& far, size_t slot, std::mt19937_64& random) {
  const size_t size = 1 + random() % (random() % 2 == 0 ? 200 : kSlot / 2);
  Request request = {slot * kSlot + random() % (kSlot - size), size, std::vector<uint8_t>(size)};
  FillRandom(request.bytes, random());
  uint8_t *here = near.memory.at(request.offset), *there = far.memory.at(request.offset);
  const Sge local = near.region->At(here, size);
  const uint64_t kind = random() % 3;
  std::memcpy(kind == 0 ? there : here, request.bytes.data(), size);
  if (kind == 1) Must(far.end.qp.Receive(far.region->At(there, size)));
  Must(kind == 0   ? near.end.qp.Read(local, far.region->RemoteAt(there))
       : kind == 1 ? near.end.qp.Send(local)
                   : near.end.qp.Write(local, far.region->RemoteAt(there)));
  return request;
}

// Lets time pass with these pages inaccessible. The adapter's DMA is this thread's loads and
// stores, so a touch would kill the test.
void RunWithout(Fabric& fabric, const SparseMemory& memory, size_t offset, size_t size) {
  memory.Protect(offset, size, PROT_NONE);
  fabric.RunFor(absl::Milliseconds(2));
  memory.Protect(offset, size, PROT_READ | PROT_WRITE);
}

void RunSeed(uint64_t seed, Totals& totals) {
  std::mt19937_64 random(seed);
  Fabric fabric({.seed = seed});
  Side near(fabric, random), far(fabric, random);
  Connect(near.end, far.end, {.mtu = 1024U << random() % 3});
  const Fabric::Fault dropped =
      fabric.Inject({.action = emu::PacketFault::Action::kDrop, .probability = 0.03});
  std::vector<Request> requests;
  for (size_t i = 0; i < kRequests; ++i) requests.push_back(PostRequest(near, far, i, random));

  const size_t deregister_at = random() % 4 == 0 ? random() % 30 : SIZE_MAX;
  size_t completed = 0, succeeded = 0;
  for (size_t step = 0; completed < kRequests; ++step) {
    RC_ASSERT(step < 200'000U);
    Side& side = random() % 2 == 0 ? near : far;
    Must(side.device.Progress());
    RC_ASSERT(side.device.QueryPaging().pinned_bytes <= side.budget);
    if (step == deregister_at) {
      side.region.reset();
      RunWithout(fabric, side.memory, 0, kSize);
    } else if (step < 100 && random() % 3 == 0) {
      const size_t first = random() % (kSize / kPage),
                   pages = 1 + random() % (kSize / kPage - first);
      Must(side.device.Invalidate(side.memory.at(first * kPage), pages * kPage));
      RunWithout(fabric, side.memory, first * kPage, pages * kPage);
    } else {
      fabric.RunFor(absl::Microseconds(random() % (step < 100 ? 20 : 2000)));
    }
    for (Completion completion; near.end.cq.Poll(completion); ++completed) {
      succeeded += completion.ok() ? 1 : 0;
    }
  }
  for (const emu::Report& report : fabric.reports()) RC_LOG(report.ToString());
  RC_ASSERT(succeeded == kRequests || !near.region || !far.region);
  for (const Request& request : std::span(requests).first(succeeded)) {
    RC_ASSERT(std::memcmp(near.memory.at(request.offset), request.bytes.data(), request.size) == 0);
    RC_ASSERT(std::memcmp(far.memory.at(request.offset), request.bytes.data(), request.size) == 0);
  }
  RC_ASSERT(fabric.Violations() == std::vector<std::string>());
  for (const Side* side : {&near, &far}) {
    const PagingCounters counters = side->device.QueryPaging();
    totals.faults += counters.faults;
    totals.evicted += counters.pages_evicted;
    totals.invalidated += counters.pages_invalidated;
  }
  totals.dropped += dropped.times_fired();
  totals.cut_short += kRequests - succeeded;
}

TEST(PagingProperty, AThousandSeedsNeverTouchAnInvalidatedPage) {
  Totals totals{};
  const uint64_t runs = CheckSeeds([&](uint64_t seed) { RunSeed(seed, totals); });
  std::cout << runs << " seeds: " << totals.faults << " faults, " << totals.evicted
            << " pages evicted, " << totals.invalidated << " invalidated, " << totals.dropped
            << " packets dropped, " << totals.cut_short << " requests cut short\n";
  for (const uint64_t count :
       {totals.faults, totals.evicted, totals.invalidated, totals.dropped, totals.cut_short}) {
    EXPECT_GT(count, runs / 2);
  }
}

}  // namespace
}  // namespace wick::testing
