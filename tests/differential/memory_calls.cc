// PDs, regions, windows and device memory.
#include "differential/world.h"

namespace differential {
namespace {

using verbs::kAllAccess;

struct Range {
  void* address;
  size_t length;
  unsigned access;
};

Range DrawRange(World& world, Call& call) {
  constexpr int64_t kUnmapped = -1;
  const int64_t offset =
      call.OneOf("offset", {0, 0, 8, 4099}, {World::kWritable, World::kReadable, kUnmapped});
  const int64_t length =
      call.OneOf("length", {24'576, 27'000}, {0, 1, 4096, World::kReadable, int64_t{1} << 50, -1});
  const int64_t access = call.OneOf(
      "access", {kAllAccess, kAllAccess | IBV_ACCESS_MW_BIND, kAllAccess | IBV_ACCESS_MW_BIND},
      {0, IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_REMOTE_READ, IBV_ACCESS_REMOTE_WRITE,
       IBV_ACCESS_REMOTE_ATOMIC, IBV_ACCESS_MW_BIND, kAllAccess | IBV_ACCESS_ZERO_BASED,
       kAllAccess | IBV_ACCESS_RELAXED_ORDERING, kAllAccess | IBV_ACCESS_HUGETLB, 1 << 12});
  // NOLINTNEXTLINE(performance-no-int-to-ptr): nothing is mapped so low.
  void* address = offset == kUnmapped ? reinterpret_cast<void*>(0x2000) : world.memory.at(offset);
  return {address, static_cast<size_t>(length), static_cast<unsigned>(access)};
}

void Remember(World& world, ibv_mr* mr, const Range& range, uint64_t iova) {
  const uint64_t origin = iova - (reinterpret_cast<uintptr_t>(range.address) -
                                  reinterpret_cast<uintptr_t>(world.memory.at()));
  world.regions[world.mrs.IndexOf(mr)] = {iova, static_cast<uint32_t>(range.length), mr->lkey,
                                          mr->rkey, origin};
}

// Linux gives a freed key to the next region of its size. One that no call uses takes it, so that
// the stale key stays wrong.
void UseUpFreedKey(const World& world, const ibv_mr& freed) {
  if (freed.addr != nullptr) ibv_reg_mr(world.adapter.pd.get(), freed.addr, freed.length, 0);
}

int Deregister(const World& world, ibv_mr* mr) {
  const ibv_mr freed = *mr;
  const int result = ibv_dereg_mr(mr);
  if (result == 0) UseUpFreedKey(world, freed);
  return result;
}

void Register(World& world, Call& call) {
  ibv_mr*& mr = world.mrs.Vacant(call);
  ibv_pd* pd = world.pds.Any(call);
  const Range range = DrawRange(world, call);
  const uint64_t iova =
      reinterpret_cast<uintptr_t>(range.address) + call.OneOf("shift", {0}, {1, 4096});
  mr = call.Check(ibv_reg_mr_iova2(pd, range.address, range.length, iova, range.access));
  if (mr != nullptr) Remember(world, mr, range, iova);
}

// Its key is not used, since the number of retries that a page fault takes depends on timing.
void RegisterOnDemand(World& world, Call& call) {
  ibv_pd* pd = world.pds.Any(call);
  Range range = DrawRange(world, call);
  if (call.OneOf("implicit", {0, 1}) != 0) range = {nullptr, SIZE_MAX, range.access};
  ibv_mr* mr =
      call.Check(ibv_reg_mr(pd, range.address, range.length, range.access | IBV_ACCESS_ON_DEMAND));
  if (mr == nullptr) return;
  ibv_sge piece =
      verbs::Piece(*mr, world.memory.at(call.OneOf("at", {4100}, {World::kReadable})), 100);
  const auto advice = static_cast<ibv_advise_mr_advice>(call.OneOf("advice", {0, 1, 2}, {9}));
  call.Check(ibv_advise_mr(pd, advice, call.OneOf("flags", {0, 1}, {2}), &piece, 1));
  call.Check(ibv_dereg_mr(mr));
}

void Reregister(World& world, Call& call) {
  ibv_mr*& mr = world.mrs.Any(call);
  ibv_pd* pd = world.pds.Any(call);
  const int flags = static_cast<int>(call.OneOf("flags", {1, 2, 3, 4, 5, 6, 7}, {0, 8}));
  const Range range = DrawRange(world, call);
  const int access = flags & IBV_REREG_MR_CHANGE_ACCESS ? static_cast<int>(range.access) : 0;
  const ibv_mr before = *mr;
  // Whether a new range keeps the old key depends on where its pages happen to lie.
  const std::optional<Keyed>& used = world.regions[world.mrs.IndexOf(mr)];
  if (flags & IBV_REREG_MR_CHANGE_TRANSLATION && used && used->is_a_target) throw Skipped{};
  if (!call.Check(ibv_rereg_mr(mr, flags, pd, range.address, range.length, access))) {
    // The manual allows nothing else with it now.
    if (call.Check(Deregister(world, mr))) mr = nullptr;
    return;
  }
  UseUpFreedKey(world, before);
  if (flags & IBV_REREG_MR_CHANGE_TRANSLATION) {
    Remember(world, mr, range, reinterpret_cast<uintptr_t>(range.address));
  } else if (std::optional<Keyed>& region = world.regions[world.mrs.IndexOf(mr)]) {
    region->lkey = mr->lkey;
    region->rkey = mr->rkey;
  }
}

void AllocateWindow(World& world, Call& call) {
  ibv_mw*& mw = world.mws.Vacant(call);
  ibv_pd* pd = world.pds.Any(call);
  mw = call.Check(ibv_alloc_mw(pd, static_cast<ibv_mw_type>(call.OneOf("type", {1, 2}, {0, 3}))));
}

void AllocateDeviceMemory(World& world, Call& call) {
  ibv_dm*& dm = world.dms.Vacant(call);
  ibv_alloc_dm_attr wanted{};
  call.Set(wanted.length, "length", {64, 4096}, {0, 1, 1 << 30});
  call.Set(wanted.log_align_req, "alignment", {0, 6}, {12, 40});
  dm = call.Check(ibv_alloc_dm(world.context(), &wanted));
  if (dm != nullptr) call.Check(ibv_memcpy_to_dm(dm, 0, world.memory.at(), wanted.length));
}

void RegisterDeviceMemory(World& world, Call& call) {
  ibv_mr*& mr = world.mrs.Vacant(call);
  ibv_pd* pd = world.pds.Any(call);
  ibv_dm* dm = world.dms.Any(call);
  const uint64_t offset = call.OneOf("offset", {0}, {8, 8192});
  const size_t length = call.OneOf("length", {56}, {0, 8192});
  const unsigned access =
      call.OneOf("access", {kAllAccess | IBV_ACCESS_ZERO_BASED},
                 {kAllAccess, IBV_ACCESS_ZERO_BASED, IBV_ACCESS_ZERO_BASED | IBV_ACCESS_MW_BIND});
  mr = call.Check(ibv_reg_dm_mr(pd, dm, offset, length, access));
  if (mr != nullptr)
    world.regions[world.mrs.IndexOf(mr)] = {
        0, static_cast<uint32_t>(length), mr->lkey, mr->rkey, {}};
}

void AllocatePd(World& world, Call& call) {
  ibv_pd*& pd = world.pds.Vacant(call);
  pd = call.Check(ibv_alloc_pd(world.context()));
}

}  // namespace

std::vector<Kind> MemoryCalls() {
  return {
      {"alloc_pd", 1, AllocatePd},
      {"dealloc_pd", 1,
       [](World& world, Call& call) { world.pds.DestroyAny(call, ibv_dealloc_pd); }},
      {"reg_mr", 5, Register},
      {"reg_odp_mr", 1, RegisterOnDemand},
      {"rereg_mr", 2, Reregister},
      {"dereg_mr", 2,
       [](World& world, Call& call) {
         world.mrs.DestroyAny(call, [&](ibv_mr* mr) { return Deregister(world, mr); });
       }},
      {"alloc_mw", 3, AllocateWindow},
      {"dealloc_mw", 1,
       [](World& world, Call& call) { world.mws.DestroyAny(call, ibv_dealloc_mw); }},
      {"alloc_dm", 2, AllocateDeviceMemory},
      {"reg_dm_mr", 2, RegisterDeviceMemory},
      {"free_dm", 1, [](World& world, Call& call) { world.dms.DestroyAny(call, ibv_free_dm); }},
  };
}

}  // namespace differential
