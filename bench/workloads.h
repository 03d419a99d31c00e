// The work that is timed, and whose instructions are counted. Each Step does one operation.
#pragma once

#include "wick/bond.h"
#include "wick/driver/registration_cache.h"
#include "wick/internal/objects/qp_state.h"
#include "wick/testing.h"

namespace wick::bench {

inline constexpr uint32_t kLargeBytes = 64 << 10;
inline constexpr uint32_t kMtu = 4096;

struct Adapters {
  explicit Adapters(emu::LinkType link = emu::LinkType::kInfiniBand, const QpOptions& qp = {})
      : fabric({.link = link, .strict = false}),
        pair(fabric.ConnectedPair({.qp = qp, .connect = {.mtu = kMtu}})),
        target(pair.second.mr.Remote()) {}

  testing::Fabric fabric;
  std::pair<testing::Endpoint, testing::Endpoint> pair;
  RemoteAddress target;
};

// Posts an 8-byte inline write and polls its completion, through both emulated adapters.
struct SmallWrite : Adapters {
  using Adapters::Adapters;

  WICK_INLINE bool Step() {
    ++value;
    if (pair.first.qp.Write(Inline(&value, 8), target, {.id = value}) != PostResult::kOk)
      return false;
    Completion completion;
    return pair.first.cq.Poll(completion) && completion.ok() && completion.id == value;
  }

  uint64_t value = 0;
};

// SmallWrite from a hashed bond, by the port that is not its function's own.
struct BondedWrite {
  BondedWrite() {
    Connect(near, far, {.mtu = kMtu});
    testing::Must(bond.SetAffinity(near.qp, 2));
  }

  WICK_INLINE bool Step() {
    ++value;
    if (near.qp.Write(Inline(&value, 8), target, {.id = value}) != PostResult::kOk) return false;
    Completion completion;
    return near.cq.Poll(completion) && completion.ok() && completion.id == value;
  }

  testing::Fabric fabric{{.link = emu::LinkType::kRoce, .strict = false, .ports = 2}};
  const Device& first = fabric.AddDevice();
  Bond bond = testing::Must(Bond::Create(first, fabric.OpenFunction(1, 1), BondMode::kHashed));
  testing::Endpoint near{first}, far{fabric.AddDevice()};
  RemoteAddress target = far.mr.Remote();
  uint64_t value = 0;
};

// A burst of 8-byte inline writes under one doorbell. Each has its own completion.
struct SmallBurst : Adapters {
  static constexpr int kWrites = 32;

  WICK_INLINE bool Step() {
    const uint64_t first = value;
    bool ok = true;
    for (uint64_t id = first; id != first + kWrites; ++id) {
      const uint64_t word = id;
      ok &= pair.first.qp.Write(Inline(&word, 8), target, {.id = id, .more = true}) ==
            PostResult::kOk;
    }
    pair.first.qp.Ring();
    for (uint64_t id = first; id != first + kWrites; ++id) {
      Completion completion;
      ok &= pair.first.cq.Poll(completion) && completion.ok() && completion.id == id;
    }
    value += kWrites;
    return ok;
  }

  uint64_t value = 0;
};

// The offset of the first page boundary in an endpoint's memory. The large writes and their
// baseline's copy all start there.
inline size_t PageStart(const testing::Endpoint& endpoint) {
  return -reinterpret_cast<uintptr_t>(endpoint.memory.data()) % kMtu;
}

struct LargeWrite : Adapters {
  using Adapters::Adapters;

  WICK_INLINE bool Step() {
    const Sge source = pair.first.mr.Slice(PageStart(pair.first), kLargeBytes);
    if (pair.first.qp.Write(source, target + PageStart(pair.second)) != PostResult::kOk)
      return false;
    Completion completion;
    return pair.first.cq.Poll(completion) && completion.ok();
  }
};

// LargeWrite from a DC initiator to one target.
struct LargeDcWrite : Adapters {
  WICK_INLINE bool Step() {
    const Sge source = initiator.mr.Slice(PageStart(initiator), kLargeBytes);
    if (initiator.qp.To(handle).Write(source, target + PageStart(pair.second)) != PostResult::kOk)
      return false;
    Completion completion;
    return initiator.cq.Poll(completion) ? completion.ok() : initiator.Wait().ok();
  }

  testing::Endpoint initiator{fabric.device(1), {.qp = {.transport = Transport::kDc}}};
  Srq srq = testing::Must(Srq::Create(pair.second.pd));
  DcTarget server = testing::Must(DcTarget::Create(pair.second.pd, pair.second.cq, srq));
  DcHandle handle =
      testing::Must(DcHandle::Create(fabric.device(1), testing::Must(server.Address()), 0));
};

// LargeWrite between on-demand regions, whose target pages may first be invalidated.
struct PagedWrite : Adapters {
  enum Mode : uint8_t { kResident, kFaulting, kPrefetching };

  explicit PagedWrite(Mode how = kResident)
      : mode(how), from(Register(pair.first)), to(Register(pair.second)) {}

  static Mr Register(const testing::Endpoint& end) {
    return testing::Must(Mr::RegisterOnDemand(end.pd, &end.memory[PageStart(end)],
                                              end.memory.size() - kMtu, Access::kAll));
  }

  WICK_INLINE bool Step() {
    const uint8_t* page = &pair.second.memory[PageStart(pair.second)];
    if (mode != kResident && !fabric.device(2).Invalidate(page, kLargeBytes).ok()) return false;
    if (mode == kPrefetching && !to.Prefetch(page, kLargeBytes).ok()) return false;
    if (pair.first.qp.Write(from.Slice(0, kLargeBytes), to.Remote()) != PostResult::kOk)
      return false;
    Completion completion;
    return pair.first.cq.Poll(completion) ? completion.ok() : fabric.Wait(pair.first.cq).ok();
  }

  Mode mode;
  Mr from, to;
};

// LargeWrite's baseline: the same bytes between the same kind of buffers, in pieces of one MTU.
struct LargeCopy : Adapters {
  WICK_INLINE bool Step() {
    const uint8_t* from = &pair.first.memory[PageStart(pair.first)];
    uint8_t* to = &pair.second.memory[PageStart(pair.second)];
    size_t piece = kMtu;
    asm("" : "+r"(piece));  // So that the C library's memcpy is what runs.
    for (size_t at = 0; at < kLargeBytes; at += kMtu) {
      std::memcpy(to + at, from + at, piece);
      asm volatile("" ::: "memory");
    }
    return true;
  }
};

// Gets a region for each of some buffers in turn, takes its key, and gives it back.
struct CacheHit : Adapters {
  using Unmapping = CacheOptions::Unmapping;
  static constexpr size_t kBuffers = 64, kBufferBytes = 8 << 10;

  explicit CacheHit(Unmapping unmapping)
      : cache(testing::Must(RegistrationCache::Create(pair.first.pd, {.unmapping = unmapping}))) {
    if (!cache.keeps_regions()) throw testing::Error(absl::UnimplementedError(cache.notes()));
  }

  WICK_INLINE bool Step() {
    offset = (offset + kBufferBytes) % (kBuffers * kBufferBytes);
    const absl::StatusOr<CachedMr> region =
        cache.Get(&pair.first.memory[offset], kBufferBytes, Access::kLocalWrite);
    return region.ok() && region->lkey() != 0;
  }

  RegistrationCache cache;
  size_t offset = 0;
};

// CacheHit's baseline, with no cache.
struct RegisterEachTime : Adapters {
  WICK_INLINE bool Step() {
    return Mr::Register(pair.first.pd, buffer.data(), buffer.size(), Access::kLocalWrite).ok();
  }

  std::vector<uint8_t> buffer = std::vector<uint8_t>(CacheHit::kBufferBytes);
};

// The driver's real objects, cut off from their adapter: the UAR is plain memory, and the
// benchmark plants each CQE.
struct IdleDevice : Adapters {
  // One block for each request, and no receive ring before them.
  static constexpr uint32_t kBlocks = 64;

  IdleDevice()
      : Adapters(emu::LinkType::kInfiniBand,
                 {.send_depth = kBlocks, .receive_depth = 0, .max_inline = 28}),
        qp(*StateOf(pair.first.qp)),
        cq(*StateOf(pair.first.cq)),
        entries(std::bit_ceil(qp.options.send_depth + qp.options.receive_depth + 1)),
        cqes(reinterpret_cast<fw::Cqe*>(cq.ring->bytes())),
        qpn(qp.number),
        user_index(*qp.user_index) {
    qp.parents.uar->doorbell.send.observer = nullptr;
  }

  WICK_INLINE void PlantCqe() {
    fw::Cqe& cqe = cqes[count & (entries - 1)];
    const auto planted = fw::Cqe()
                             .set_user_index(user_index)
                             .set_wqe_opcode(fw::WqeOpcode::kWrite)
                             .set_qpn(qpn)
                             .set_wqe_counter(count)
                             .set_owner(count & entries);
    for (const int word : {8, 14, 15}) internal::StoreOnce(&cqe.w[word], planted.w[word]);
  }

  internal::QpState& qp;
  internal::CqState& cq;
  const uint32_t entries;
  fw::Cqe* const cqes;
  const uint32_t qpn, user_index;
  uint64_t count = 0;
};

struct IdlePost : IdleDevice {
  WICK_INLINE bool Step() {
    const uint64_t value = count;
    if (pair.first.qp.Write(Inline(&value, 8), target, {.id = value}) != PostResult::kOk)
      return false;
    PlantCqe();
    ++count;
    Completion completion;
    return pair.first.cq.Poll(completion) && completion.ok() && completion.id == value;
  }
};

// IdlePost's floor: the same stores and both fences in a straight line, with no checks.
struct IdleFloor : IdleDevice {
  WICK_INLINE bool Step() {
    using internal::StoreOnce;
    const auto index = static_cast<uint32_t>(count);
    uint64_t* wqe = ring + size_t{index % kBlocks} * 8;
    wqe[0] = fw::Be64(uint64_t{(index & 0xffff) << 8 | 0x08} << 32 | qpn << 8 | 3);
    wqe[1] = fw::Be32(8);
    wqe[2] = fw::Be64(target.address);
    wqe[3] = fw::Be32(target.rkey);
    wqe[4] = count << 32 | fw::Be32(0x80000008);
    wqe[5] = count >> 32;
    internal::DmaWriteBarrier();
    StoreOnce(record + fw::kSendRecord, fw::Be32((index + 1) & 0xffff));
    internal::MmioWriteBarrier();
    uint8_t* half = doorbell + size_t{index & 1} * 256;
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; ++i) StoreOnce(half + i * 8, wqe[i]);
    internal::MmioFlush();
    PlantCqe();
    const uint32_t last =
        fw::Be32(internal::LoadOnce<uint32_t>(&cqes[index & (entries - 1)].w[15]));
    StoreOnce(cq_record, fw::Be32((index + 1) & 0xffffff));
    ++count;
    return (last & 1) == ((index & entries) != 0) && last >> 16 == (index & 0xffff);
  }

  uint64_t* const ring = reinterpret_cast<uint64_t*>(qp.ring->bytes());
  uint32_t* const record = qp.record->words();
  uint32_t* const cq_record = cq.record->words();
  uint8_t* const doorbell = qp.parents.uar->doorbell.page->send_register;
};

}  // namespace wick::bench
