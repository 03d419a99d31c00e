#include "write_combining.h"

#include "wick/fw/ethernet.h"
#include "wick/internal/objects/qp_state.h"

namespace wick::internal {
namespace {

constexpr uint32_t kNops = 256;
constexpr absl::Duration kCombiningPatience = absl::Seconds(2);

// Posts a NOP that is signalled in its BlueFlame copy, and in the ring only if it is the last.
void PostNop(Queue& queue, DoorbellRegister& doorbell, uint32_t index) {
  std::array<uint64_t, fw::kBlockBytes / 8> copy{};
  auto control = fw::ControlSegment().set_index(index).set_qpn(queue.number).set_ds(1);
  fw::Store(queue.ring->bytes() + size_t{index} * fw::kBlockBytes,
            control.set_signaled(index == kNops - 1));
  fw::Store(copy.data(), control.set_signaled(true));
  DmaWriteBarrier();
  StoreOnce(queue.record->words() + fw::kSendRecord, fw::Be32(index + 1));
  MmioWriteBarrier();
  uint8_t* target = doorbell.half();
  doorbell.TurnFrom(target);
  CopyBlockToRegister(target, copy.data());
  MmioFlush();
  doorbell.Announce(target, sizeof(copy));
}

// A raw send queue with no TIS takes only NOPs. It needs neither RoCE nor an active port.
absl::Status StartNopQueue(const PdState& pd, const CqState& cq, const UarState& uar,
                           Queue& queue) {
  const DeviceState& device = *queue.device;
  WICK_CHECK_CAPABILITY(device.caps, log_max_sq, 1, "a send queue");
  WICK_CHECK_CAPABILITY(device.caps, log_max_wq_sz, Log2(kNops), "a long enough send queue");
  WICK_RETURN_IF_ERROR(queue.Allocate(size_t{kNops} * fw::kBlockBytes));
  const auto ring =
      queue.RingContext(fw::WorkQueueType::kCyclic, pd.domain->number, kNops, fw::kBlockBytes)
          .set_uar_page(uar.doorbell.page->index);
  const auto context = fw::SqContext()
                           .set_flush_in_error_en(true)
                           .set_ts_format(device.stamps.send_queue)
                           .set_cqn(cq.number)
                           .set_wq(ring);
  WICK_ASSIGN_OR_RETURN(const auto reply, queue.Create(fw::CreateSq().set_ctx(context), {}));
  queue.number = reply.sqn();
  return queue.Modify(fw::ModifySq()
                          .set_sqn(queue.number)
                          .set_ctx(fw::SqContext().set_state(fw::QueueState::kReady)));
}

// Linux's method: if a NOP before the last completes, the adapter ran a copy that arrived whole.
absl::StatusOr<bool> CopiesArriveWhole(const std::shared_ptr<DeviceState>& device,
                                       const std::shared_ptr<UarState>& uar) {
  WICK_ASSIGN_OR_RETURN(const auto pd, CreatePd(device));
  WICK_CHECK_CAPABILITY(device->caps, log_max_cq_sz, Log2(kNops + 1), "a long enough CQ");
  WICK_ASSIGN_OR_RETURN(const auto cq, CreateCq(device, kNops));
  const auto queue = MakeState<Queue>(device);
  WICK_RETURN_IF_ERROR(StartNopQueue(*pd, *cq, *uar, *queue));
  ControlChannel& channel = *device->channel;
  for (uint32_t index = 0; index < kNops && !cq->completions.IsReady(0); ++index) {
    PostNop(*queue, uar->doorbell.send, index);
    if (channel.observer() != nullptr) channel.observer()->OnEmptyPoll();
  }
  for (const absl::Time deadline = channel.Now() + kCombiningPatience;
       !cq->completions.IsReady(0);) {
    if (channel.Now() >= deadline) {
      return absl::DeadlineExceededError(
          "the adapter did not complete a NOP: doorbells or DMA fail");
    }
    WICK_RETURN_IF_ERROR(channel.Progress());
    channel.WaitUntil(channel.Now() + absl::Microseconds(100), -1);
  }
  DmaReadBarrier();
  const auto first = fw::Load<fw::Cqe>(cq->ring->bytes());
  if (first.opcode() != fw::CqeOpcode::kRequest) {
    return Completion{.qpn = queue->number,
                      .syndrome = first.syndrome(),
                      .vendor_syndrome = first.vendor_syndrome()}
        .status();
  }
  return first.wqe_counter() != kNops - 1;
}

}  // namespace

absl::Status ChooseDoorbells(const std::shared_ptr<DeviceState>& device) {
  DeviceInfo& info = device->info;
  const auto plain = [&](const char* reason, std::string_view cause = {}) {
    info.blueflame = false;
    info.doorbells =
        std::string("plain: ") + reason + (cause.empty() ? "" : ": ") + std::string(cause);
    return absl::OkStatus();
  };
  if (!device->options.blueflame) return plain("BlueFlame was turned off");
  if (!device->caps.bf()) return plain("the adapter has no BlueFlame");
  info.blueflame = true;
  WICK_ASSIGN_OR_RETURN(const auto uar, CreateUar(device));
  if (!uar->doorbell.page->write_combining)
    return plain("the host gave no write-combining mapping", uar->doorbell.page->why_uncached);
  if (device->channel->write_combining_is_tested()) {
    info.doorbells = "BlueFlame: the kernel tested write combining";
    return absl::OkStatus();
  }
  const absl::StatusOr<bool> whole = CopiesArriveWhole(device, uar);
  if (absl::IsUnimplemented(whole.status())) {
    return plain("write combining cannot be tested", std::string(whole.status().message()));
  }
  WICK_RETURN_IF_ERROR(whole.status());
  if (!*whole) {
    return plain("the write-combining test failed",
                 "the mapping is uncached after all, as on newer kernels, whose VFIO maps the BAR "
                 "when it is opened; a devx: device keeps BlueFlame");
  }
  info.doorbells = "BlueFlame: the write-combining test passed";
  return absl::OkStatus();
}

}  // namespace wick::internal
