// Verbs for protection domains, regions and windows.
#include "uverbs/request.h"

namespace wick::shim {
namespace {

void NewPd(Request& request, const ib_uverbs_alloc_pd&, ib_uverbs_alloc_pd_resp& out) {
  const auto pd = std::make_shared<Pd>(request.hca);
  pd->domain = Check(request.hca.channel.AllocateDomain());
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

void CheckAccess(uint32_t access) {
  constexpr uint32_t kKnown = (IB_UVERBS_ACCESS_HUGETLB << 1) - 1;
  constexpr uint32_t kChanges = IB_UVERBS_ACCESS_REMOTE_WRITE | IB_UVERBS_ACCESS_REMOTE_ATOMIC;
  Require((access & ~(kKnown | IB_UVERBS_ACCESS_OPTIONAL_RANGE)) == 0);
  Require((access & kChanges) == 0 || (access & IB_UVERBS_ACCESS_LOCAL_WRITE) != 0);
  Require((access & IB_UVERBS_ACCESS_ON_DEMAND) == 0, EOPNOTSUPP);
}

// Gives the region its key, from what else is set in it.
void Register(Mr& mr) {
  CheckAccess(mr.access);
  Require(mr.length != 0 && mr.address + mr.length > mr.address &&
          mr.address + mr.length <= UINT64_MAX - fw::kPageSize);
  Require((mr.address ^ mr.start) % fw::kPageSize == 0);
  Require(mr.address + mr.length <= uint64_t{1} << 47, EFAULT);
  const auto access = static_cast<Access>(mr.access & static_cast<uint32_t>(Access::kAll));
  auto region = mr.hca.channel.RegisterAs(*mr.pd->domain, PointerAt<void>(mr.address), mr.length,
                                          access, mr.start);
  Require(!absl::IsInvalidArgument(region.status()), EFAULT);
  mr.region = Check(std::move(region));
}

void NewMr(Request& request, const ib_uverbs_reg_mr& in, ib_uverbs_reg_mr_resp& out) {
  const auto mr = std::make_shared<Mr>(request.hca);
  mr->pd = request.Find<Pd>(in.pd_handle);
  mr->address = in.start;
  mr->length = in.length;
  mr->start = in.hca_va;
  mr->access = in.access_flags;
  Register(*mr);
  out.mr_handle = request.Add(mr);
  out.lkey = mr->region->lkey;
  out.rkey = mr->region->rkey;
}

// The keys change, as Linux's do when it cannot change a region in place. A failure changes
// nothing.
void ChangeMr(Request& request, const ib_uverbs_rereg_mr& in, ib_uverbs_rereg_mr_resp& out) {
  Require(in.flags != 0);
  Require((in.flags & ~IBV_REREG_MR_FLAGS_SUPPORTED) == 0, EOPNOTSUPP);
  const std::shared_ptr<Mr> mr = request.Find<Mr>(in.mr_handle, ENOENT);
  const bool moves = (in.flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0;
  Mr changed(request.hca);
  changed.pd = in.flags & IBV_REREG_MR_CHANGE_PD ? request.Find<Pd>(in.pd_handle) : mr->pd;
  changed.access = in.flags & IBV_REREG_MR_CHANGE_ACCESS ? in.access_flags : mr->access;
  changed.address = moves ? in.start : mr->address;
  changed.length = moves ? in.length : mr->length;
  changed.start = moves ? in.hca_va : mr->start;
  Register(changed);
  std::swap(mr->region, changed.region);
  std::swap(mr->pd, changed.pd);
  std::tie(mr->access, mr->address, mr->length, mr->start) =
      std::tie(changed.access, changed.address, changed.length, changed.start);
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
  request.Out(UVERBS_ATTR_QUERY_MR_RESP_LENGTH, mr->length);
  request.OutPart(UVERBS_ATTR_QUERY_MR_RESP_IOVA, fw::AsBytes(mr->start));
}

// A free indirect key, which the program binds by UMR.
void NewMw(Request& request, const ib_uverbs_alloc_mw& in, ib_uverbs_alloc_mw_resp& out) {
  constexpr uint32_t kEntriesPerUnit = 4;
  const auto wanted = request.DriverIn<mlx5_ib_alloc_mw>();
  const auto mw = std::make_shared<Mw>(request.hca);
  mw->pd = request.Find<Pd>(in.pd_handle);
  Require(in.mw_type == IBV_MW_TYPE_1 || in.mw_type == IBV_MW_TYPE_2);
  Require(wanted.comp_mask == 0, EOPNOTSUPP);
  const uint32_t units = (std::max<uint32_t>(wanted.num_klms, 1) - 1) / kEntriesPerUnit + 1;
  const auto context = fw::MkeyContext()
                           .set_free(true)
                           .set_umr_en(true)
                           .set_lr(true)
                           .set_access_mode_1_0(fw::AccessMode::kKlm)
                           .set_en_rinval(in.mw_type == IBV_MW_TYPE_2)
                           .set_qpn(fw::kNoQpn)
                           .set_pd(mw->pd->domain->number)
                           .set_translations_octword_size(units * kEntriesPerUnit);
  out.rkey = request.hca.Create(fw::CreateMkey().set_mkc(context), mw->key).mkey_index() << 8;
  out.mw_handle = request.Add(mw);
}

void FreeMw(Request& request, const ib_uverbs_dealloc_mw& in, NoReply&) {
  request.Remove<Mw>(in.mw_handle);
}

constexpr Method kMethods[] = {
    {UVERBS_OBJECT_PD, MLX5_IB_METHOD_PD_QUERY, 0, 2, QueryPd},
    {UVERBS_OBJECT_MR, UVERBS_METHOD_QUERY_MR, 5, 0, QueryMr},
};

constexpr Command kCommands[] = {
    Handle<NewPd>(IB_USER_VERBS_CMD_ALLOC_PD),
    Handle<FreePd>(IB_USER_VERBS_CMD_DEALLOC_PD, Needs::kContext),
    Handle<NewMr>(IB_USER_VERBS_CMD_REG_MR),
    Handle<ChangeMr>(IB_USER_VERBS_CMD_REREG_MR),
    Handle<FreeMr>(IB_USER_VERBS_CMD_DEREG_MR, Needs::kContext),
    Handle<NewMw>(IB_USER_VERBS_CMD_ALLOC_MW),
    Handle<FreeMw>(IB_USER_VERBS_CMD_DEALLOC_MW, Needs::kContext),
};

}  // namespace

Verbs MemoryVerbs() { return {kMethods, kCommands}; }

}  // namespace wick::shim
