// VARs: the doorbell pages of virtio queues. The model has no such queues, so nothing is relayed.
#include "wick/internal/uverbs/request.h"

namespace wick::shim {
namespace {

struct Var final : Object {
  using Object::Object;
};

// By their ids.
using Vars = std::vector<std::weak_ptr<Var>>;

void NewVar(Request& request) {
  Hca& hca = request.hca;
  Require((hca.caps().general_obj_types() & fw::kVirtioQueueObjects) != 0, EOPNOTSUPP,
          "the adapter has no VARs");
  const auto caps =
      Check(internal::QueryCaps<fw::VirtioCaps>(hca.channel, fw::CapabilityType::kVirtio));
  Vars& vars = hca.layers.Get<Vars>();
  vars.resize(std::min<size_t>(
      size_t{fw::kPageSize} << caps.log_doorbell_bar_size() >> caps.log_doorbell_stride(),
      Context::kMaxVars));
  const auto vacant = std::ranges::find_if(vars, &std::weak_ptr<Var>::expired);
  Require(vacant != vars.end(), ENOSPC, "all %d VARs are in use", vars.size());
  const auto var = std::make_shared<Var>(hca);
  const auto id = static_cast<uint32_t>(vacant - vars.begin());
  *vacant = var;
  request.SetValue(MLX5_IB_ATTR_VAR_OBJ_ALLOC_HANDLE, request.Add(var));
  request.Out(MLX5_IB_ATTR_VAR_OBJ_ALLOC_MMAP_OFFSET, Context::OffsetOfVar(id));
  request.Out(MLX5_IB_ATTR_VAR_OBJ_ALLOC_MMAP_LENGTH, fw::kPageSize);
  request.Out(MLX5_IB_ATTR_VAR_OBJ_ALLOC_PAGE_ID, id);
}

void FreeVar(Request& request) {
  request.Remove<Var>(request.Value(MLX5_IB_ATTR_VAR_OBJ_DESTROY_HANDLE));
}

constexpr Method kVarMethods[] = {
    {MLX5_IB_OBJECT_VAR, MLX5_IB_METHOD_VAR_OBJ_ALLOC, {.driver = 4}, NewVar},
    {MLX5_IB_OBJECT_VAR, MLX5_IB_METHOD_VAR_OBJ_DESTROY, {.driver = 1}, FreeVar, Needs::kContext},
};

}  // namespace

Verbs VarVerbs() { return {kVarMethods, {}}; }

}  // namespace wick::shim
