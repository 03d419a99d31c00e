// Verbs for protection domains, regions and windows.
#include "dma_buf_verbs.h"
#include "wick/internal/hw/pager.h"
#include "wick/internal/uverbs/request.h"
#include "wick/internal/uverbs/verbs_adapter.h"

namespace wick::shim {
namespace {

void NewPd(Request& request, const ib_uverbs_alloc_pd&, ib_uverbs_alloc_pd_resp& out) {
  const auto pd = std::make_shared<Pd>(request.hca);
  pd->domain = Check(request.hca.channel.AllocateDomainFor(request.context.uid));
  out.pd_handle = request.Add(pd);
  request.DriverOut(mlx5_ib_alloc_pd_resp{pd->domain->number});
}

void FreePd(Request& request, const ib_uverbs_dealloc_pd& in, NoReply&) {
  request.Remove<Pd>(in.pd_handle);
}

void QueryPd(Request& request) {
  request.Out(MLX5_IB_ATTR_QUERY_PD_RESP_PDN,
              request.ObjectIn<Pd>(MLX5_IB_ATTR_QUERY_PD_HANDLE)->domain->number);
}

// Makes the region, or changes the one that there is. A failure changes nothing.
void Register(Mr& mr, const Mr::Shape& shape) {
  Hca& hca = mr.hca;
  CheckAccess(hca, shape.access);
  const Access access = AccessOf(shape.access);
  const bool is_paged = (shape.access & IB_UVERBS_ACCESS_ON_DEMAND) != 0;
  const internal::Domain& domain = *shape.pd->domain;
  if (is_paged && shape.address == 0 && shape.length == UINT64_MAX) {
    Require(shape.start == 0, "an implicit region must start at address 0");
    Require((shape.access & IB_UVERBS_ACCESS_HUGETLB) == 0, "an implicit region has no huge pages");
    mr.region =
        Check(Check(internal::Pager::Of(hca.hardware))->RegisterImplicit(domain.number, access));
    mr.shape = shape;
    return;
  }
  const uint64_t end = shape.address + shape.length;
  Require(end > shape.address && end <= UINT64_MAX - fw::kPageSize,
          "the range is empty, or wraps around");
  Require((shape.address ^ shape.start) % fw::kPageSize == 0,
          "the address and the IOVA must have the same offset in their page");
  Require(shape.length / fw::kPageSize <= UINT32_MAX, is_paged ? ENOMEM : EINVAL,
          "a region has fewer than 2^32 pages");
  Require(end <= uint64_t{1} << 47, EFAULT, "the range is not in user memory");
  if (is_paged) {
    mr.region =
        Check(Check(internal::Pager::Of(hca.hardware))
                  ->Register({domain.number, shape.address, shape.start, shape.length, access}));
  } else {
    const absl::Status pinned = hca.channel.Reregister(
        mr.region, domain, PointerAt<void>(shape.address), shape.length, access, shape.start);
    Require(!absl::IsInvalidArgument(pinned), EFAULT, "%s", pinned.message());
    Check(pinned);
  }
  mr.shape = shape;
}

void NewMr(Request& request, const ib_uverbs_reg_mr& in, ib_uverbs_reg_mr_resp& out) {
  const auto mr = std::make_shared<Mr>(request.hca);
  Register(*mr, {request.Find<Pd>(in.pd_handle), in.start, in.length, in.hca_va, in.access_flags});
  out.mr_handle = request.Add(mr);
  out.lkey = mr->region->lkey;
  out.rkey = mr->region->rkey;
}

void ChangeMr(Request& request, const ib_uverbs_rereg_mr& in, ib_uverbs_rereg_mr_resp& out) {
  Require(in.flags != 0, "no flag says what to change");
  Require((in.flags & ~IBV_REREG_MR_FLAGS_SUPPORTED) == 0, EOPNOTSUPP, "the flags %#x are unknown",
          in.flags);
  const std::shared_ptr<Mr> mr = request.Find<Mr>(in.mr_handle, ENOENT);
  Require(!mr->device_memory, "a region of device memory cannot be changed");
  // libibverbs itself refuses to change a region on a dma-buf, so only a direct call gets this far.
  Require(!mr->region->is_dma_buf || (in.flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0, EOPNOTSUPP,
          "a region on a dma-buf can only be moved to ordinary memory");
  Mr::Shape shape = mr->shape;
  if (in.flags & IBV_REREG_MR_CHANGE_PD) shape.pd = request.Find<Pd>(in.pd_handle);
  if (in.flags & IBV_REREG_MR_CHANGE_ACCESS) shape.access = in.access_flags;
  if (in.flags & IBV_REREG_MR_CHANGE_TRANSLATION)
    shape = {shape.pd, in.start, in.length, in.hca_va, shape.access};
  constexpr uint32_t kChangedInPlace =
      IB_UVERBS_ACCESS_LOCAL_WRITE | IB_UVERBS_ACCESS_REMOTE_WRITE | IB_UVERBS_ACCESS_REMOTE_READ |
      IB_UVERBS_ACCESS_REMOTE_ATOMIC;
  const bool gets_new_key = ((shape.access ^ mr->shape.access) & ~kChangedInPlace) != 0;
  try {
    // The region is changed in place first, since that is the step that a bound window makes fail.
    Register(*mr, shape);
    // The region gets a new key where it would in Linux, so that a program which keeps the old key
    // fails here too.
    if (gets_new_key) {
      Mr anew(request.hca);
      Register(anew, shape);
      std::swap(anew.region, mr->region);
    }
  } catch (Errno& refusal) {
    // A window is bound to it. Linux learns that from a failed work request, and says only this.
    if (refusal.value == EBUSY) refusal.value = EFAULT;
    throw;
  }
  out.lkey = mr->region->lkey;
  out.rkey = mr->region->rkey;
}

void FreeMr(Request& request, const ib_uverbs_dereg_mr& in, NoReply&) {
  request.Remove<Mr>(in.mr_handle);
}

void QueryMr(Request& request) {
  const std::shared_ptr<Mr> mr = request.ObjectIn<Mr>(UVERBS_ATTR_QUERY_MR_HANDLE);
  request.Out(UVERBS_ATTR_QUERY_MR_RESP_LKEY, mr->region->lkey);
  request.Out(UVERBS_ATTR_QUERY_MR_RESP_RKEY, mr->region->rkey);
  request.Out(UVERBS_ATTR_QUERY_MR_RESP_LENGTH, mr->shape.length);
  request.OutPart(UVERBS_ATTR_QUERY_MR_RESP_IOVA, fw::AsBytes(mr->shape.start));
}

void Advise(Request& request) {
  using Advice = PrefetchOptions::Advice;
  const std::shared_ptr<Pd> pd = request.ObjectIn<Pd>(UVERBS_ATTR_ADVISE_MR_PD_HANDLE);
  const auto advice = request.In<uint64_t>(UVERBS_ATTR_ADVISE_MR_ADVICE);
  const bool waits =
      request.Flags(UVERBS_ATTR_ADVISE_MR_FLAGS, IB_UVERBS_ADVISE_MR_FLAG_FLUSH) != 0;
  const size_t size = request.SizeOf(UVERBS_ATTR_ADVISE_MR_SGE_LIST);
  Require(size != 0 && size % sizeof(ib_uverbs_sge) == 0,
          "the list of ranges is empty or cut short");
  Require(request.hca.has_paging() && advice <= IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT,
          EOPNOTSUPP, "the advice is unknown, or on-demand paging is off");
  static_assert(static_cast<int>(Advice::kWrite) == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE);
  std::vector<ib_uverbs_sge> ranges(size / sizeof(ib_uverbs_sge));
  request.Read(UVERBS_ATTR_ADVISE_MR_SGE_LIST, {reinterpret_cast<uint8_t*>(ranges.data()), size});
  internal::Pager* pager = Check(internal::Pager::Of(request.hca.hardware));
  for (const ib_uverbs_sge& range : ranges) {
    const absl::Status status =
        pager->Prefetch(pd->domain->number, {range.lkey, range.addr, range.length},
                        {static_cast<Advice>(advice), waits});
    // A dma-buf's pages are all there already.
    if (const Mr* mr =
            absl::IsNotFound(status) ? FindDmaBufMr(request.context, range.lkey) : nullptr) {
      Require(mr->shape.pd == pd && (advice != IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE ||
                                     (mr->shape.access & IB_UVERBS_ACCESS_LOCAL_WRITE) != 0),
              EPERM, "the region is of another PD, or is not writable");
      Require(!waits || range.addr >= mr->shape.start, EFAULT,
              "the range starts before the region");
      continue;
    }
    Require(!absl::IsNotFound(status), ENOENT, "%s", status.message());
    Require(!absl::IsPermissionDenied(status), EPERM, "%s", status.message());
    // Without a wait, Linux checks only the keys before it returns.
    if (!waits && absl::IsInvalidArgument(status)) continue;
    Require(!absl::IsInvalidArgument(status), EFAULT, "%s", status.message());
    Check(status);
  }
  if (!waits) request.hca.backend().Wake();
}

// A free indirect key, which the program binds by UMR.
void NewMw(Request& request, const ib_uverbs_alloc_mw& in, ib_uverbs_alloc_mw_resp& out) {
  const auto wanted = request.DriverIn<mlx5_ib_alloc_mw>();
  const auto mw = std::make_shared<Mw>(request.hca);
  mw->pd = request.Find<Pd>(in.pd_handle);
  Require(in.mw_type == IBV_MW_TYPE_1 || in.mw_type == IBV_MW_TYPE_2, "a window is of type 1 or 2");
  Require(wanted.comp_mask == 0, EOPNOTSUPP, "Wick lacks a feature that the window asks for");
  fw::CreateMkey command = internal::FreeIndirectKey(mw->pd->domain->number, wanted.num_klms,
                                                     in.mw_type == IBV_MW_TYPE_2);
  // As in Linux, each gets the next key byte.
  const uint8_t key_byte = ++VerbsOf(request.hca).last_window_key;
  command.set_mkc(command.mkc().set_mkey_7_0(key_byte));
  out.rkey = request.hca.Create(command, mw->key).mkey_index() << 8 | key_byte;
  out.mw_handle = request.Add(mw);
}

void FreeMw(Request& request, const ib_uverbs_dealloc_mw& in, NoReply&) {
  request.Remove<Mw>(in.mw_handle);
}

constexpr Method kMemoryMethods[] = {
    {UVERBS_OBJECT_PD, MLX5_IB_METHOD_PD_QUERY, {.driver = 2}, QueryPd},
    {UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR, {.core = 4}, Advise},
    {UVERBS_OBJECT_MR, UVERBS_METHOD_QUERY_MR, {.core = 5}, QueryMr},
    {UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR, {.core = 9, .driver = 1}, NewDmaBufMr},
};

constexpr Command kMemoryCommands[] = {
    Handle<NewPd>(IB_USER_VERBS_CMD_ALLOC_PD),
    Handle<FreePd>(IB_USER_VERBS_CMD_DEALLOC_PD, Needs::kContext),
    Handle<NewMr>(IB_USER_VERBS_CMD_REG_MR),
    Handle<ChangeMr>(IB_USER_VERBS_CMD_REREG_MR),
    Handle<FreeMr>(IB_USER_VERBS_CMD_DEREG_MR, Needs::kContext),
    Handle<NewMw>(IB_USER_VERBS_CMD_ALLOC_MW),
    Handle<FreeMw>(IB_USER_VERBS_CMD_DEALLOC_MW, Needs::kContext),
};

}  // namespace

Access AccessOf(uint32_t flags) {
  const auto rights = static_cast<Access>(flags & static_cast<uint32_t>(Access::kAll));
  return flags & IB_UVERBS_ACCESS_RELAXED_ORDERING ? rights | Access::kRelaxedOrdering : rights;
}

void CheckAccess(const Hca& hca, uint32_t access) {
  constexpr uint32_t kKnown = (IB_UVERBS_ACCESS_HUGETLB << 1) - 1;
  constexpr uint32_t kChanges = IB_UVERBS_ACCESS_REMOTE_WRITE | IB_UVERBS_ACCESS_REMOTE_ATOMIC;
  constexpr uint32_t kFlushes = 3 << 8;  // Newer than the headers of Debian 12.
  Require((access & kFlushes) == 0, EOPNOTSUPP, "the adapter lacks RDMA FLUSH");
  Require((access & ~(kKnown | IB_UVERBS_ACCESS_OPTIONAL_RANGE)) == 0,
          "the access flags %#x have unknown bits", access);
  Require((access & kChanges) == 0 || (access & IB_UVERBS_ACCESS_LOCAL_WRITE) != 0,
          "remote writes and atomics need IBV_ACCESS_LOCAL_WRITE too");
  if ((access & IB_UVERBS_ACCESS_ON_DEMAND) != 0 && !hca.has_paging()) {
    Fail(EOPNOTSUPP, "on-demand paging is off; " + hca.info().paging_notes);
  }
}

Verbs MemoryVerbs() { return {kMemoryMethods, kMemoryCommands}; }

}  // namespace wick::shim
