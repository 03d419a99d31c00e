#include "wick/internal/hw/hardware.h"

#include "wick/internal/channel/adapter_models.h"
#include "wick/internal/channel/port_rules.h"
#include "wick/internal/hw/pager.h"

namespace wick::internal {
namespace {

uint32_t WholeBlocks(uint32_t wqe_bytes) {
  return std::min(wqe_bytes, fw::kMaxWqeBytes) / fw::kBlockBytes * fw::kBlockBytes;
}

// Every adapter on record has far more, and the arithmetic of rings counts on this much.
absl::Status CheckLeastLimits(const fw::GeneralCaps& caps) {
  WICK_CHECK_CAPABILITY(caps, max_wqe_sz_sq, uint64_t{2} * fw::kBlockBytes, "long enough requests");
  WICK_CHECK_CAPABILITY(caps, max_wqe_sz_rq, uint64_t{2} * fw::kSegmentBytes,
                        "long enough receives");
  WICK_CHECK_CAPABILITY(caps, log_max_qp_sz, 2, "long enough rings");
  WICK_CHECK_CAPABILITY(caps, log_max_msg, Log2(kLargestPathMtu), "messages of a whole packet");
  return absl::OkStatus();
}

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
  info.max_dc_wqe_bytes = WholeBlocks(caps.max_wqe_sz_sq_dc());
  info.max_send_wqe_bytes = WholeBlocks(caps.max_wqe_sz_sq());
  info.max_receive_wqe_bytes = std::bit_floor(caps.max_wqe_sz_rq());
  info.max_read_depth = 1U << std::min(caps.log_max_ra_req_qp(), caps.log_max_ra_res_qp());
  info.max_message_bytes = 1U << std::min<int>(caps.log_max_msg(), 30);
  info.clock_khz = caps.device_frequency_khz();
  info.rc = caps.rc();
  info.uc = caps.uc();
  info.ud = caps.ud();
  info.indirect_keys = !caps.umr_indirect_mkey_disabled();
  info.dc = caps.dct() && info.max_dc_wqe_bytes >= 2 * fw::kBlockBytes;
  info.xrc = caps.xrc();
  info.null_region = caps.dump_fill_mkey();
  info.counted_rules = fw::MostFlowCounters(caps) != 0;
  info.signatures = info.indirect_keys && caps.sho() && caps.sigerr_domain_and_sig_type();
  info.encryption = info.indirect_keys && caps.crypto() && caps.aes_xts_single_block_le_tweak() &&
                    caps.aes_xts_multi_block_be_tweak();
  info.max_tags = caps.tag_matching() ? (1U << caps.log_tag_matching_list_sz()) - 1 : 0;
  info.max_dc_streams = info.dc ? 1U << caps.log_max_dci_stream_channels() : 0;
  info.out_of_order = caps.multi_path_rc_rdma() && caps.dp_ordering_ooo_all_rc();
  if (caps.dma_mmo_sq() || caps.dma_mmo_qp()) {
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
  WICK_RETURN_IF_ERROR(CheckLeastLimits(caps));
  if (caps.roce()) {
    WICK_ASSIGN_OR_RETURN(roce_caps, QueryCaps<fw::RoceCaps>(*channel, fw::CapabilityType::kRoce));
  }
  WICK_RETURN_IF_ERROR(Describe(*channel, caps, info));
  WICK_ASSIGN_OR_RETURN(stamps, QueryTimestampFormats(*channel, caps, options.real_time_stamps));
  info.real_time_stamps = stamps.is_real_time;
  WICK_RETURN_IF_ERROR(Pager::Describe(*this));
  WICK_ASSIGN_OR_RETURN(NewObject counters, AllocateCounterSet());
  counter_set = std::move(counters.object);
  counter_set_id = counters.number;
  return absl::OkStatus();
}

absl::StatusOr<NewObject> Hardware::AllocateCounterSet() const {
  if (caps.max_qp_cnt() == 0) return NewObject{};
  fw::AllocQCounter::Reply reply;
  auto set = channel->Create(fw::AsBytes(fw::AllocQCounter()), fw::AsMutableBytes(reply));
  if (set.ok()) return NewObject{*std::move(set), reply.counter_set_id()};
  if (!absl::IsResourceExhausted(set.status())) return set.status();
  Warn(options, std::string(set.status().message()) + "; going on without queue counters");
  return NewObject{};
}

absl::Status Hardware::Progress() {
  const Lock lock(mutex);
  WICK_RETURN_IF_ERROR(channel->Progress());
  if (on_progress) WICK_RETURN_IF_ERROR(on_progress());
  return pager_ ? pager_->Serve() : absl::OkStatus();
}

bool Hardware::has_prefetch_waiting() const { return pager_ && pager_->has_advice(); }

void Hardware::StopPaging() { pager_.reset(); }

}  // namespace wick::internal
