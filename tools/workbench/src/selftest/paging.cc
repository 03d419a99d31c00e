// The self-test's stage for on-demand paging. It runs between two QPs of one adapter.
#include <sys/mman.h>

#include <fstream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "selftest/traffic.h"

namespace wick::tool {
namespace {

// Each message is larger than the budget, and the region is far larger than they are.
constexpr size_t kRegionBytes = size_t{1} << 30, kMessageBytes = kSelftestPagingBudget * 3 / 2;
constexpr size_t kFarOffset = kRegionBytes - 2 * kMessageBytes - 1234, kPage = 4096,
                 kChunk = 64 << 10;

// How much of this process's memory is locked, as the kernel counts it.
uint64_t LockedBytes() {
  std::ifstream status("/proc/self/status");
  uint64_t kib = 0;
  for (std::string word; status >> word;) {
    if (word == "VmLck:") status >> kib;
  }
  return kib * 1024;
}

class Loop {
 public:
  static absl::StatusOr<Loop> Create(const Device& device, const Pd& pd) {
    WICK_ASSIGN_OR_RETURN(Cq cq, Cq::Create(device, {.depth = 8}));
    const QpOptions options = {.send_depth = 2, .receive_depth = 2};
    WICK_ASSIGN_OR_RETURN(Qp near, Qp::Create(pd, cq, cq, options));
    WICK_ASSIGN_OR_RETURN(Qp far, Qp::Create(pd, cq, cq, options));
    WICK_ASSIGN_OR_RETURN(const QpAddress near_address, near.Address());
    WICK_ASSIGN_OR_RETURN(const QpAddress far_address, far.Address());
    WICK_RETURN_IF_ERROR(near.Connect(far_address, {.loopback = true}));
    WICK_RETURN_IF_ERROR(far.Connect(near_address, {.loopback = true}));
    return Loop{{std::move(cq), std::move(near)}, std::move(far)};
  }

  absl::Status Finish(PostResult posted, int completions = 1) {
    WICK_RETURN_IF_ERROR(ToStatus(posted));
    return AwaitAll(lane, completions);
  }

  Lane lane;
  Qp far;
};

void Fill(uint8_t* bytes, size_t size, uint8_t salt) {
  for (size_t i = 0; i < size; ++i) bytes[i] = static_cast<uint8_t>(i * 131 + i / kPage + salt);
}

absl::Status Same(const uint8_t* a, const uint8_t* b, size_t size, const char* what) {
  return Check(std::equal(a, a + size, b), std::string(what) + " moved the wrong bytes");
}

absl::Status MoveData(Loop& loop, const Mr& region, const Mr& all, uint8_t* memory) {
  Qp& qp = loop.lane.qp;
  uint8_t* far = memory + kFarOffset;
  Fill(memory, kMessageBytes, 1);
  WICK_RETURN_IF_ERROR(
      loop.Finish(qp.Write(region.Slice(0, kMessageBytes), region.Remote(kFarOffset))));
  WICK_RETURN_IF_ERROR(Same(memory, far, kMessageBytes, "a write"));

  Fill(far, kMessageBytes, 2);
  WICK_RETURN_IF_ERROR(
      loop.Finish(qp.Read(all.At(memory, kMessageBytes), region.Remote(kFarOffset))));
  WICK_RETURN_IF_ERROR(Same(memory, far, kMessageBytes, "a read into an implicit region"));

  uint8_t* middle = memory + kRegionBytes / 2;
  WICK_RETURN_IF_ERROR(region.Prefetch(middle, kPage));
  WICK_RETURN_IF_ERROR(ToStatus(loop.far.Receive(region.At(middle, 3 * kChunk))));
  WICK_RETURN_IF_ERROR(loop.Finish(qp.Send(all.At(far, 3 * kChunk)), 2));
  return Same(middle, far, 3 * kChunk, "a send");
}

// The adapter must find the page that takes the place of one that it has used.
absl::Status Remap(const Device& device, Loop& loop, const Mr& region, uint8_t* memory) {
  Qp& qp = loop.lane.qp;
  uint8_t* page = memory + kRegionBytes / 2;
  const auto forget = [&] {
    return device.info().tracks_remapping ? absl::OkStatus() : device.Invalidate(page, kPage);
  };
  WICK_RETURN_IF_ERROR(forget());
  if (mmap(page, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
      MAP_FAILED) {
    return absl::ErrnoToStatus(errno, "cannot replace a page");
  }
  WICK_RETURN_IF_ERROR(loop.Finish(qp.Write(region.Slice(0, kPage), region.RemoteAt(page))));
  return Same(memory, page, kPage, "a write after a remapping");
}

}  // namespace

absl::StatusOr<PagingResult> TestPaging(const Device& device) {
  // A fixed place, so that a seed repeats a run.
  void* mapped = mmap(reinterpret_cast<void*>(0x2002'0000'0000), kRegionBytes,
                      PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot reserve the test's region");
  const absl::Cleanup unmap = [mapped] { munmap(mapped, kRegionBytes); };
  auto* memory = static_cast<uint8_t*>(mapped);

  WICK_ASSIGN_OR_RETURN(const Pd pd, Pd::Create(device));
  WICK_ASSIGN_OR_RETURN(const Mr region,
                        Mr::RegisterOnDemand(pd, memory, kRegionBytes, Access::kAll));
  WICK_ASSIGN_OR_RETURN(const Mr all,
                        device.info().implicit_paging
                            ? Mr::RegisterImplicit(pd, Access::kAll)
                            : Mr::RegisterOnDemand(pd, memory, kRegionBytes, Access::kAll));
  WICK_ASSIGN_OR_RETURN(Loop loop, Loop::Create(device, pd));
  const uint64_t locked_before = LockedBytes();
  WICK_RETURN_IF_ERROR(MoveData(loop, region, all, memory));
  const uint64_t locked = std::max(LockedBytes(), locked_before) - locked_before;
  WICK_RETURN_IF_ERROR(Remap(device, loop, region, memory));

  const PagingResult result = {device.QueryPaging(), locked};
  WICK_RETURN_IF_ERROR(Check(result.counters.faults != 0 && result.counters.pages_evicted != 0,
                             "the adapter moved the data without the page faults that it needed"));
  WICK_RETURN_IF_ERROR(
      Check(locked <= kSelftestPagingBudget,
            absl::StrFormat("the kernel reports %d more bytes locked, above the budget of %d",
                            locked, kSelftestPagingBudget)));
  return result;
}

}  // namespace wick::tool
