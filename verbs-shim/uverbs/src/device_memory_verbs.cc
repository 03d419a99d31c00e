// Verbs for the adapter's own memory. A program maps it from its context's file, so the emulator
// is told to keep it there.
#include "steering_memory.h"
#include "wick/internal/uverbs/atomic_windows.h"
#include "wick/internal/uverbs/request.h"

namespace wick::shim {
namespace {

void NewDm(Request& request) {
  Hca& hca = request.hca;
  const auto length = request.In<uint64_t>(UVERBS_ATTR_ALLOC_DM_LENGTH);
  const auto type =
      request.InOr<uint64_t>(MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE, MLX5_IB_UAPI_DM_TYPE_MEMIC);
  if (type != MLX5_IB_UAPI_DM_TYPE_MEMIC) return NewSteeringMemory(request, type);
  Require(hca.device_memory_bytes() != 0, EOPNOTSUPP,
          "the adapter has no device memory of that type");
  // Every block starts a page.
  Require(length != 0 && length <= hca.device_memory_bytes() &&
              request.In<uint32_t>(UVERBS_ATTR_ALLOC_DM_ALIGNMENT) <= fw::kPageShift,
          "the length must be from 1 to %d, and the alignment at most a page",
          hca.device_memory_bytes());

  const auto dm = std::make_shared<Dm>(hca);
  auto block = hca.channel.AllocateDeviceMemory(length);
  Require(!absl::IsResourceExhausted(block.status()), ENOMEM, "too little device memory is free");
  dm->block = Check(std::move(block));
  dm->bytes = request.context.TakePagesFor(*dm);
  hca.backend().PlaceDeviceMemory(dm->block->bar_offset, dm->bytes);
  request.SetValue(UVERBS_ATTR_ALLOC_DM_HANDLE, request.Add(dm));
  request.Out(MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET, uint64_t{0});
  request.Out(MLX5_IB_ATTR_ALLOC_DM_RESP_PAGE_INDEX, dm->first_page);
}

void FreeDm(Request& request) { request.Remove<Dm>(request.Value(UVERBS_ATTR_FREE_DM_HANDLE)); }

void QueryDm(Request& request) {
  const auto dm = request.ObjectIn<Dm>(MLX5_IB_ATTR_QUERY_DM_REQ_HANDLE);
  Require(dm->block->mode == fw::AccessMode::kDeviceMemory, EOPNOTSUPP,
          "steering memory cannot be mapped");
  request.Out(MLX5_IB_ATTR_QUERY_DM_RESP_START_OFFSET, uint64_t{0});
  request.Out(MLX5_IB_ATTR_QUERY_DM_RESP_PAGE_INDEX, dm->first_page);
  request.Out(MLX5_IB_ATTR_QUERY_DM_RESP_LENGTH, uint64_t{dm->block->size});
}

void MapWindow(Request& request) {
  const auto dm = request.ObjectIn<Dm>(MLX5_IB_ATTR_DM_MAP_OP_ADDR_REQ_HANDLE);
  const auto bit = request.In<uint8_t>(MLX5_IB_ATTR_DM_MAP_OP_ADDR_REQ_OP);
  const auto caps = Check(internal::QueryCaps<fw::DeviceMemoryCaps>(
      request.hca.channel, fw::CapabilityType::kDeviceMemory));
  Require(bit < 32 && (caps.memic_operations() >> bit & 1) != 0, EOPNOTSUPP,
          "device memory has no operation %d", bit);
  const auto operation = static_cast<fw::MemicOperation>(bit);
  std::shared_ptr<AtomicWindow>& window = dm->windows[operation];
  if (!window) window = AtomicWindow::Open(*dm, operation, request.fd);
  request.Out(MLX5_IB_ATTR_DM_MAP_OP_ADDR_RESP_START_OFFSET, uint64_t{0});
  request.Out(MLX5_IB_ATTR_DM_MAP_OP_ADDR_RESP_PAGE_INDEX, window->page_index());
}

void NewDmMr(Request& request) {
  constexpr auto kRights = static_cast<uint32_t>(Access::kAll);
  const auto mr = std::make_shared<Mr>(request.hca);
  const auto offset = request.In<uint64_t>(UVERBS_ATTR_REG_DM_MR_OFFSET);
  const auto length = request.In<uint64_t>(UVERBS_ATTR_REG_DM_MR_LENGTH);
  const auto access = static_cast<uint32_t>(
      request.Flags(UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS, kRights | IB_UVERBS_ACCESS_ZERO_BASED));
  Require((access & IB_UVERBS_ACCESS_ZERO_BASED) != 0,
          "a region of device memory needs IBV_ACCESS_ZERO_BASED");
  CheckAccess(request.hca, access);
  mr->device_memory = request.ObjectIn<Dm>(UVERBS_ATTR_REG_DM_MR_DM_HANDLE);
  const internal::DeviceBlock& block = *mr->device_memory->block;
  Require(offset <= block.size && length <= block.size - offset,
          "the region reaches outside the device memory");
  mr->shape = {request.ObjectIn<Pd>(UVERBS_ATTR_REG_DM_MR_PD_HANDLE), 0, length, 0, access};
  mr->region = Check(request.hca.channel.RegisterDeviceMemory(
      *mr->shape.pd->domain, block, offset, length, static_cast<Access>(access & kRights)));
  request.SetValue(UVERBS_ATTR_REG_DM_MR_HANDLE, request.Add(mr));
  request.Out(UVERBS_ATTR_REG_DM_MR_RESP_LKEY, mr->region->lkey);
  request.Out(UVERBS_ATTR_REG_DM_MR_RESP_RKEY, mr->region->rkey);
}

constexpr Method kDeviceMemoryMethods[] = {
    {UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC, {.core = 3, .driver = 3}, NewDm},
    {UVERBS_OBJECT_DM, UVERBS_METHOD_DM_FREE, {.core = 1}, FreeDm, Needs::kContext},
    {UVERBS_OBJECT_DM, MLX5_IB_METHOD_DM_QUERY, {.driver = 4}, QueryDm},
    {UVERBS_OBJECT_DM, MLX5_IB_METHOD_DM_MAP_OP_ADDR, {.driver = 4}, MapWindow},
    {UVERBS_OBJECT_MR, UVERBS_METHOD_DM_MR_REG, {.core = 8}, NewDmMr},
};

}  // namespace

Verbs DeviceMemoryVerbs() { return {kDeviceMemoryMethods, {}}; }

}  // namespace wick::shim
