#include "wick/internal/hw/hardware.h"

#include "wick/internal/channel/adapter_models.h"
#include "wick/internal/hw/pager.h"

namespace wick::internal {
namespace {

absl::Status Describe(ControlChannel& channel, const fw::GeneralCaps& caps, DeviceInfo& info) {
  channel.Identify(info);
  const AdapterModel model = FindModel(info.device_id);
  info.model = model.name;
  info.virtual_function = model.virtual_function;
  WICK_ASSIGN_OR_RETURN(const auto adapter, Call(channel, fw::QueryAdapter()));
  const auto vendor_data = adapter.vsd();
  info.emulated =
      std::equal(fw::kEmulatorMark.begin(), fw::kEmulatorMark.end(), vendor_data.begin());
  const auto board = adapter.vsd_contd_psid();
  info.board_id.assign(board.begin(), std::ranges::find(board, 0));

  info.max_qps = 1U << caps.log_max_qp();
  info.max_send_blocks = info.max_receive_depth = 1U << std::min<int>(caps.log_max_qp_sz(), 15);
  info.max_srq_depth = (1U << std::min<int>(caps.log_max_srq_sz(), 15)) - 1;
  info.max_cq_depth = (1U << caps.log_max_cq_sz()) - 1;
  info.max_send_wqe_bytes = std::min<uint32_t>(caps.max_wqe_sz_sq(), fw::kMaxWqeBytes);
  info.max_receive_wqe_bytes = caps.max_wqe_sz_rq();
  info.max_read_depth = 1U << std::min(caps.log_max_ra_req_qp(), caps.log_max_ra_res_qp());
  info.max_message_bytes = 1U << std::min<int>(caps.log_max_msg(), 30);
  info.clock_khz = caps.device_frequency_khz();
  info.dc = caps.dct();
  info.xrc = caps.xrc();
  if (caps.dma_mmo_sq()) {
    // A logarithm of zero stands for 2 GiB, which is more than a buffer's length can say.
    const uint32_t log_size = caps.log_dma_mmo_max_size();
    info.max_copy_bytes = log_size != 0 ? 1U << log_size : INT32_MAX;
  }
  if (caps.device_memory()) {
    WICK_ASSIGN_OR_RETURN(const auto memory, QueryCaps<fw::DeviceMemoryCaps>(
                                                 channel, fw::CapabilityType::kDeviceMemory));
    info.device_memory_bytes = memory.memic() ? memory.max_memic_size() : 0;
  }
  if (caps.atomic()) {
    WICK_ASSIGN_OR_RETURN(const auto atomic,
                          QueryCaps<fw::AtomicCaps>(channel, fw::CapabilityType::kAtomic));
    constexpr uint16_t kBoth = fw::kAtomicCompareSwap | fw::kAtomicFetchAdd;
    info.atomics = (atomic.atomic_operations() & kBoth) == kBoth &&
                   (atomic.atomic_size_qp() & fw::kAtomicSize8) != 0;
    constexpr uint16_t kMasked = fw::kAtomicMaskedCompareSwap | fw::kAtomicMaskedFetchAdd;
    info.masked_atomics = info.atomics && (atomic.atomic_operations() & kMasked) == kMasked &&
                          (atomic.atomic_size_qp() & fw::kAtomicSize4) != 0;
    info.atomic_results_big_endian = atomic.result_in_host_order() == 0;
  }
  return absl::OkStatus();
}

}  // namespace

Hardware::Hardware(std::unique_ptr<ControlChannel> opened, PciChannel* same_as_pci,
                   DeviceOptions device_options)
    : options(std::move(device_options)), channel(std::move(opened)), pci(same_as_pci) {}

Hardware::~Hardware() = default;

absl::Status Hardware::Examine() {
  WICK_ASSIGN_OR_RETURN(caps, QueryCaps<fw::GeneralCaps>(*channel, fw::CapabilityType::kGeneral));
  if (caps.cqe_version() != 1) {
    return absl::UnimplementedError("the adapter lacks version 1 CQEs; update its firmware");
  }
  if (caps.roce()) {
    WICK_ASSIGN_OR_RETURN(roce_caps, QueryCaps<fw::RoceCaps>(*channel, fw::CapabilityType::kRoce));
  }
  WICK_RETURN_IF_ERROR(Describe(*channel, caps, info));
  WICK_RETURN_IF_ERROR(Pager::Describe(*this));
  if (caps.max_qp_cnt() != 0) {
    fw::AllocQCounter::Reply reply;
    WICK_ASSIGN_OR_RETURN(
        counter_set, channel->Create(fw::AsBytes(fw::AllocQCounter()), fw::AsMutableBytes(reply)));
    counter_set_id = reply.counter_set_id();
  }
  return absl::OkStatus();
}

absl::Status Hardware::Progress() {
  const Lock lock(mutex);
  WICK_RETURN_IF_ERROR(channel->Progress());
  return pager_ ? pager_->Serve() : absl::OkStatus();
}

bool Hardware::has_prefetch_waiting() const { return pager_ && pager_->has_advice(); }

void Hardware::StopPaging() { pager_.reset(); }

}  // namespace wick::internal
