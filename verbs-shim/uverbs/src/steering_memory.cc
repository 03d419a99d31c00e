#include "steering_memory.h"

#include "wick/fw/flow_actions.h"

namespace wick::shim {
namespace {

// The starts and ends of an adapter's blocks. The driver places them, and not the firmware.
struct TakenSteeringMemory {
  std::map<uint64_t, uint64_t> ranges;
};

struct PlacedSteeringBlock final : internal::DeviceBlock {
  PlacedSteeringBlock(TakenSteeringMemory& all, uint64_t start, uint64_t length) : taken(all) {
    bar_offset = start;
    size = length;
    mode = fw::AccessMode::kSteeringMemory;
    taken.ranges[start] = start + length;
  }
  ~PlacedSteeringBlock() override { taken.ranges.erase(bar_offset); }

  TakenSteeringMemory& taken;
  std::unique_ptr<FirmwareObject> object;
};

// The start of the steering memory of one type, and the log of its size. Both are zero if the
// adapter lacks it.
std::pair<uint64_t, uint8_t> RangeOfType(const fw::DeviceMemoryCaps& caps, uint64_t type) {
  switch (type) {
    case MLX5_IB_UAPI_DM_TYPE_STEERING_SW_ICM:
      return {caps.steering_sw_icm_start_address(), caps.log_steering_sw_icm_size()};
    case MLX5_IB_UAPI_DM_TYPE_HEADER_MODIFY_SW_ICM:
      return {caps.header_modify_sw_icm_start_address(), caps.log_header_modify_sw_icm_size()};
    case MLX5_IB_UAPI_DM_TYPE_HEADER_MODIFY_PATTERN_SW_ICM:
      return {caps.header_modify_pattern_sw_icm_start_address(),
              caps.log_header_modify_pattern_sw_icm_size()};
    default: return {};
  }
}

}  // namespace

void NewSteeringMemory(Request& request, uint64_t type) {
  Hca& hca = request.hca;
  const auto caps = hca.caps().device_memory()
                        ? Check(internal::QueryCaps<fw::DeviceMemoryCaps>(
                              hca.channel, fw::CapabilityType::kDeviceMemory))
                        : fw::DeviceMemoryCaps();
  const auto [first, log_range] = RangeOfType(caps, type);
  Require(first != 0, EOPNOTSUPP, "the adapter has no device memory of that type");
  const auto length = request.In<uint64_t>(UVERBS_ATTR_ALLOC_DM_LENGTH);
  const auto log_alignment = request.In<uint32_t>(UVERBS_ATTR_ALLOC_DM_ALIGNMENT);
  const uint64_t range = uint64_t{1} << log_range;
  Require(length != 0, "the length is zero");
  Require(length <= range && log_alignment <= log_range, ENOMEM,
          "all the memory of that type has %d bytes", range);
  const uint64_t unit = uint64_t{1} << caps.log_sw_icm_alloc_granularity();
  const uint64_t size = std::bit_ceil(std::max(length, unit));
  const uint64_t alignment = std::max(uint64_t{1} << log_alignment, unit);

  auto& taken = hca.layers.Get<TakenSteeringMemory>();
  uint64_t start = first;
  for (const auto& [from, to] : taken.ranges) {
    if (to > start && from < start + size) start = (to + alignment - 1) & -alignment;
  }
  Require(start + size <= first + range, ENOMEM, "too little steering memory is free");
  auto block = std::make_unique<PlacedSteeringBlock>(taken, start, size);
  hca.Create(fw::CreateSwIcm()
                 .set_uid(request.context.uid)
                 .set_log_sw_icm_size(std::countr_zero(size))
                 .set_sw_icm_start_addr(start),
             block->object);
  const auto dm = std::make_shared<Dm>(hca);
  dm->block = std::move(block);
  request.SetValue(UVERBS_ATTR_ALLOC_DM_HANDLE, request.Add(dm));
  request.Out(MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET, start);
}

}  // namespace wick::shim
